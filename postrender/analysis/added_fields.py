"""Compares a pod with its application (such as a SparkApplication) to see what the webhook added.

The operator's profile lists the fields that its webhook copies from an application to a pod. The
admission policy makes the same comparison in CEL. Results name fields, and hold no value.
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
    """What the application asks for and the pod lacks, each named as in `env LOG_LEVEL`."""
    return [
        title
        for field, requested, actual in _comparisons(pods, pod, application)
        for title in _lacking(field, requested, actual)
    ]


def repeated(pods: Pods, pod: Object, application: Object) -> list[str]:
    """The list items that the pod has more often than one call of the webhook adds them."""
    found = []
    for field, requested, actual in _comparisons(pods, pod, application):
        if field.compare == "items":
            identities = [_identity(item, field.by) for item in requested]
            present = [_identity(item, field.by.values()) for item in actual or ()]
            for item, identity in zip(requested, identities, strict=True):
                if present.count(identity) > identities.count(identity):
                    found.append(_item_title(field, item))
        elif field.compare == "item" and len(_matching_items(field, actual)) > 1:
            found.append(field.title)
    return list(dict.fromkeys(found))


def bare_pod(pods: Pods, application: Object, role: str) -> dict[str, Any]:
    """A minimal pod of the application, as it would be before the webhook mutates it."""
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


def requested_fields(pods: Pods, application: Object) -> list[str]:
    """What the application's spec asks for that only the webhook can give to its pods."""
    spec_fields = tuple(field for field in pods.fields if field.source.startswith("spec."))
    found = (
        title
        for role in pods.roles
        for title in missing(
            pods._replace(fields=spec_fields), bare_pod(pods, application, role), application
        )
    )
    return list(dict.fromkeys(found))


def _comparisons(
    pods: Pods, pod: Object, application: Object
) -> Iterator[tuple[AddedField, Any, Any]]:
    """Each field that the webhook adds to this pod, with the requested and the actual value."""
    role = pod["metadata"].get("labels", {}).get(pods.role_label)
    if role not in pods.roles:
        return
    main_container = next(
        (
            container
            for container in pod["spec"]["containers"]
            if container["name"] in pods.roles[role]
        ),
        None,
    )

    def in_application(path: str) -> Any:
        return _get(application, path.replace("{role}", role))

    for field in pods.added:
        requested = in_application(field.source)
        if requested is None or (field.roles and role not in field.roles):
            continue
        if field.target.startswith("container.") and main_container is None:
            continue
        if not all(_is_set(in_application(path)) for path in field.when):
            continue
        if field.unless and all(in_application(path) is not None for path in field.unless):
            continue
        if field.skip_prefix:
            requested = [
                item for item in requested if not item["name"].startswith(field.skip_prefix)
            ]
        if field.declared_in:
            declared = {item["name"] for item in in_application(field.declared_in) or ()}
            requested = [item for item in requested if item["name"] in declared]
        yield field, requested, _get({**pod, "container": main_container}, field.target)


def _lacking(field: AddedField, requested: Any, actual: Any) -> list[str]:
    """The names of the requested parts of one field that the pod's actual value lacks."""
    if field.compare == "items":
        present = {_identity(item, field.by.values()) for item in actual or ()}
        return [
            _item_title(field, item)
            for item in requested
            if _identity(item, field.by) not in present
        ]
    if field.compare == "keys":
        if field.keys:
            requested = [
                key for key in requested if key in field.keys and requested[key] not in _EMPTY
            ]
        return [f"{field.title} {key}" for key in requested if key not in (actual or ())]
    if field.compare == "value":
        unset = ("", field.default)
        lacks = _as_text(requested) not in unset and _as_text(actual) in unset
    elif field.compare == "item":
        lacks = _is_set(requested) and not _matching_items(field, actual)
    elif field.compare == "key":
        lacks = _is_set(requested) and requested not in (actual or ())
    else:
        lacks = _is_set(requested) and actual is None
    return [field.title] if lacks else []


def _matching_items(field: AddedField, items: Any) -> list[Object]:
    """The list items that have all the keys and values of `field.item`."""
    wanted = tuple(field.item.values())
    return [item for item in items or () if _identity(item, field.item) == wanted]


def _identity(item: Object, paths: Any) -> tuple[str, ...]:
    """The values, at these dotted paths, that tell one list item from another."""
    return tuple(_as_text(_get(item, path)) for path in paths)


def _item_title(field: AddedField, item: Object) -> str:
    """What messages call a list item: the field's title and its first identifying value."""
    values = (_get(item, path) for path in field.by)
    return f"{field.title} {_as_text(next((value for value in values if value is not None), None))}"


def _is_set(value: Any) -> bool:
    """Whether a value asks for something: a positive number, or anything else not empty."""
    return value > 0 if isinstance(value, int) else bool(value)


def _as_text(value: Any) -> str:
    return "" if value is None else scalars.as_key(value)


def _get(content: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        content = content.get(key) if isinstance(content, Mapping) else None
    return content
