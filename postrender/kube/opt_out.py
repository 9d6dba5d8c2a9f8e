"""The annotations by which a resource opts out of rules and findings."""

from collections.abc import Collection

from postrender.errors import suggestion
from postrender.kube.resource import SKIP, Field, Resource
from postrender.kube.workloads import TEMPLATE_PATHS, template_of


def _annotations(resource: Resource, key: str) -> list[Field]:
    """The annotation `key` on a resource and on its pod template.

    The template counts because many charts let users annotate only the pod.
    """
    found = [resource.annotation(key)]
    if resource.kind in TEMPLATE_PATHS and resource.kind != "Pod":
        found.append(template_of(resource) / "metadata" / "annotations" / key)
    return found


def lists_id(resource: Resource, key: str, listed_id: str) -> bool:
    """Whether the annotation `key` lists this id, or `all`."""
    return any(
        not {listed_id, "all"}.isdisjoint(field.as_comma_list())
        for field in _annotations(resource, key)
    )


def skips(resource: Resource, rule: str) -> bool:
    """Whether a resource opts out of a rule, by the annotation postrender/skip."""
    return lists_id(resource, SKIP, rule)


def require_known(resource: Resource, key: str, valid: Collection[str]) -> None:
    """Raises an error if the annotation `key` lists an unknown id.

    A misspelt opt-out would let through the very edit that it was meant to stop.
    """
    for field in _annotations(resource, key):
        for word in field.as_comma_list():
            if word != "all" and word not in valid:
                raise field.error(f"names the unknown id '{word}'; {suggestion(word, valid)}")
