"""Finds the entries of an Application's ignoreDifferences that match no rendered object."""

from collections.abc import Iterator

from postrender.hosts.argocd import globs
from postrender.kube import kinds
from postrender.kube.resource import Field, Resource

_KEYS = ("group", "kind", "name", "namespace")


def warnings(spec: Field, rendered: list[Resource]) -> Iterator[str]:
    """One line for each ignoreDifferences entry that matches no rendered object.

    It gives the correction if one key is all that is wrong.
    """
    destination = spec.as_str("destination", "namespace")
    identities = [_identity(resource, destination) for resource in rendered]
    for entry in (spec / "ignoreDifferences").items():
        selector = {key: entry.as_str(key) for key in _KEYS}
        # An ApplicationSet fills these in for each of its Applications.
        if any("{{" in value for value in selector.values()):
            continue
        misses = [(_wrong_keys(selector, identity), identity) for identity in identities]
        if any(not wrong for wrong, _ in misses):
            continue
        subject = ", ".join(f"{key}: {value}" for key, value in selector.items() if value)
        problem = f"({subject}) matches no rendered object, so it ignores nothing."
        near_misses = [(wrong[0], identity) for wrong, identity in misses if len(wrong) == 1]
        yield f"{entry.error(problem)} {_correction(near_misses)}"


def _identity(resource: Resource, destination: str) -> dict[str, str]:
    """The object's group, kind, name and namespace, as Argo CD will apply it."""
    is_cluster_scoped = kinds.is_cluster_scoped(resource.group, resource.kind)
    return {
        "group": resource.group,
        "kind": resource.kind,
        "name": resource.name,
        "namespace": "" if is_cluster_scoped else resource.namespace or destination,
    }


def _wrong_keys(entry: dict[str, str], identity: dict[str, str]) -> list[str]:
    """The keys in which an ignoreDifferences entry fails to match an object.

    Group and kind are globs, and no group means the core group. Name and namespace are optional.
    """
    wrong = [
        key
        for key in ("group", "kind")
        # The library's globs never match an empty name, which the core group has.
        if entry[key] not in ("*", identity[key]) and not globs.matches(entry[key], identity[key])
    ]
    for key in ("name", "namespace"):
        if entry[key] not in ("", identity[key]) and "{{" not in identity[key]:
            wrong.append(key)
    return wrong


def _correction(near_misses: list[tuple[str, dict[str, str]]]) -> str:
    """Advice for an entry. `near_misses` has each object that differs in one key, and that key."""
    for wanted in ("group", "namespace", "name", "kind"):
        values = sorted({identity[key] for key, identity in near_misses if key == wanted})
        if values == [""]:
            return f"Remove its {wanted}."
        if len(values) == 1:
            return f"Did you mean {wanted}: {values[0]}?"
    return "Correct it or remove it, unless it is for another source of the app."
