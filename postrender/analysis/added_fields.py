"""Compares a pod with its application, by the profile's list of what the webhook adds.

The admission policy makes the same comparison in CEL. Results name things, and hold no value.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from postrender.manifests import scalars
from postrender.profiles.facts import AddedField, Pods

Object = Mapping[str, Any]
# In the admission policy's denial, this comes before the list.
LACKS = ", which lacks: "
_EMPTY: tuple[object, ...] = ("", [], {})


def missing(pods: Pods, pod: Object, application: Object) -> list[str]:
    """What the pod lacks, as in `env LOG_LEVEL`."""
    return [
        title
        for field, asked, got in _comparisons(pods, pod, application)
        for title in _lacking(field, asked, got)
    ]


def repeated(pods: Pods, pod: Object, application: Object) -> list[str]:
    """The list items that the pod has more often than one call of the webhook adds them."""
    found = []
    for field, asked, got in _comparisons(pods, pod, application):
        if field.compare == "items":
            identities = [_identity(item, field.by) for item in asked]
            had = [_identity(item, field.by.values()) for item in got or ()]
            for item, identity in zip(asked, identities, strict=True):
                if had.count(identity) > identities.count(identity):
                    found.append(_item_title(field, item))
        elif field.compare == "item" and len(_fitting_items(field, got)) > 1:
            found.append(field.title)
    return list(dict.fromkeys(found))


def bare_pod(pods: Pods, application: Object, role: str) -> dict[str, Any]:
    """A pod of the application as it is before the webhook, with no more than a pod needs."""
    labels = {
        **(application["metadata"].get("labels") or {}),
        **(_get(application, f"spec.{role}.labels") or {}),
        **pods.labels,
        pods.application_label: application["metadata"]["name"],
        pods.role_label: role,
    }
    container = {"name": pods.roles[role][0], "image": "postrender-probe"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "postrender-probe", "labels": labels},
        "spec": {"containers": [container]},
    }


def asked_for(pods: Pods, application: Object) -> list[str]:
    """What the application's spec asks for that only the webhook can give to its pods."""
    wishes = tuple(field for field in pods.fields if field.source.startswith("spec."))
    found = (
        title
        for role in pods.roles
        for title in missing(
            pods._replace(fields=wishes), bare_pod(pods, application, role), application
        )
    )
    return list(dict.fromkeys(found))


def _comparisons(
    pods: Pods, pod: Object, application: Object
) -> Iterator[tuple[AddedField, Any, Any]]:
    """Each field that the webhook adds to this pod, with what is asked and what the pod has."""
    role = pod["metadata"].get("labels", {}).get(pods.role_label)
    if role not in pods.roles:
        return
    main = next((c for c in pod["spec"]["containers"] if c["name"] in pods.roles[role]), None)

    def in_application(path: str) -> Any:
        return _get(application, path.replace("{role}", role))

    for field in pods.added:
        asked = in_application(field.source)
        if asked is None or (field.roles and role not in field.roles):
            continue
        if field.target.startswith("container.") and main is None:
            continue
        if not all(_is_set(in_application(path)) for path in field.when):
            continue
        if field.unless and all(in_application(path) is not None for path in field.unless):
            continue
        if field.skip_prefix:
            asked = [item for item in asked if not item["name"].startswith(field.skip_prefix)]
        if field.declared_in:
            declared = {item["name"] for item in in_application(field.declared_in) or ()}
            asked = [item for item in asked if item["name"] in declared]
        yield field, asked, _get({**pod, "container": main}, field.target)


def _lacking(field: AddedField, asked: Any, got: Any) -> list[str]:
    if field.compare == "items":
        had = {_identity(item, field.by.values()) for item in got or ()}
        return [_item_title(field, item) for item in asked if _identity(item, field.by) not in had]
    if field.compare == "keys":
        if field.keys:
            asked = [key for key in asked if key in field.keys and asked[key] not in _EMPTY]
        return [f"{field.title} {key}" for key in asked if key not in (got or ())]
    if field.compare == "value":
        unset = ("", field.default)
        lacks = _as_text(asked) not in unset and _as_text(got) in unset
    elif field.compare == "item":
        lacks = _is_set(asked) and not _fitting_items(field, got)
    elif field.compare == "key":
        lacks = _is_set(asked) and asked not in (got or ())
    else:
        lacks = _is_set(asked) and got is None
    return [field.title] if lacks else []


def _fitting_items(field: AddedField, items: Any) -> list[Object]:
    wanted = tuple(field.item.values())
    return [item for item in items or () if _identity(item, field.item) == wanted]


def _identity(item: Object, paths: Any) -> tuple[str, ...]:
    return tuple(_as_text(_get(item, path)) for path in paths)


def _item_title(field: AddedField, item: Object) -> str:
    values = (_get(item, path) for path in field.by)
    return f"{field.title} {_as_text(next((v for v in values if v is not None), None))}"


def _is_set(value: Any) -> bool:
    return value > 0 if isinstance(value, int) else bool(value)


def _as_text(value: Any) -> str:
    return "" if value is None else scalars.as_key(value)


def _get(content: Any, path: str) -> Any:
    for key in path.split("."):
        content = content.get(key) if isinstance(content, Mapping) else None
    return content
