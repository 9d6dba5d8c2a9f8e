"""Finds the Kubernetes objects in a stream, parsing only the documents that hide their type."""

from collections.abc import Iterator
from typing import Any

from postrender.kube.resource import Field, Resource
from postrender.manifests.data import KeyPath
from postrender.manifests.document import Document, Part
from postrender.manifests.stream import Stream


def resources_of(stream: Stream) -> list[Resource]:
    """The Kubernetes objects of a stream, with each List replaced by its items.

    An empty document, or a mapping with no `kind`, gives no object and no error.
    """
    found = []
    for document in stream.documents:
        object_type = stream.types.get(document)
        if object_type and not object_type.is_list:
            resource = Resource(document, (), object_type.api_version, object_type.kind)
            resource.is_searchable = True
            found.append(resource)
        else:
            found += _parsed(document, (), document.outline, {})
    return found


def _parsed(
    document: Document, path: KeyPath, content: Any, implied: dict[str, Any]
) -> Iterator[Resource]:
    """The objects in parsed content: itself, or a List's items. Raises if it is no mapping.

    `implied` is the type that a typed List gives its items.
    """
    if content is None:
        return
    if isinstance(content, Part) and content.type:
        yield Resource(document, path, *content.type, part=content)
        return
    if not isinstance(content, dict):
        raise document.error("not a Kubernetes object: expected a mapping", document.line_of(path))
    kind, api_version = (content.get(key, implied.get(key)) or "" for key in ("kind", "apiVersion"))
    for key, value in (("kind", kind), ("apiVersion", api_version)):
        if not isinstance(value, str):
            raise document.error(f"{key} must be a string", document.line_of((*path, key)))
    if not kind:
        return
    resource = Resource(document, path, api_version, kind)
    if not kind.endswith("List") or "items" not in content:
        yield resource
        return
    # The items of a typed list, such as SecretList, may leave out their own type.
    implied = {"kind": kind.removesuffix("List"), "apiVersion": api_version}
    for item in Field(resource, ("items",), content["items"]).items():
        yield from _parsed(document, path + item.path, item.outline, implied)
