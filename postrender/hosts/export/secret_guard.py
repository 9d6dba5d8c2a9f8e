"""Keeps Secret values, and copies of them, out of patches, which are committed to Git."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from postrender.analysis.certificates import pem_fields
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath

# Shorter values, such as `true` and `admin`, turn up everywhere by chance.
_MIN_SECRET_LENGTH = 8
_LONGEST_NAME = 253


class SecretGuard:
    """Decides whether a patch may show a value, given the Secrets of the render."""

    def __init__(self, resources: list[Resource]) -> None:
        self._resources = resources

    @cached_property
    def _secret_values(self) -> set[str]:
        """The Secrets' values to look for in other fields, both plain and in base64.

        Short values are left out, and so are those that an object's name or namespace shows anyway.
        """
        found = set()
        for secret in (resource for resource in self._resources if resource.kind == "Secret"):
            for field in pem_fields.values_of(secret):
                content = pem_fields.content_of(Field(secret, field.path, field.as_str())) or b""
                if len(content) >= _MIN_SECRET_LENGTH:
                    found |= {content.decode(errors="replace"), b64encode(content).decode()}
                    found.add(field.as_str().strip())
        # A user name is often the release's own name, which every target shows.
        return {value for value in found if not self._is_in_a_name(value)}

    def _is_in_a_name(self, value: str) -> bool:
        """Whether the value is part of an object's name, or is an object's namespace."""
        if len(value) > _LONGEST_NAME:
            return False
        candidates = (
            resource for resource in self._resources if resource.may_contain(value.encode())
        )
        return any(value in resource.name or value == resource.namespace for resource in candidates)

    def forbids_writing(self, resource: Resource, path: KeyPath, value: Any) -> bool:
        """Whether a patch that writes `value` at `path` would show a Secret's value."""
        return any(
            _is_secret_data(resource, leaf_path, leaf) or self._contains_secret(leaf)
            for leaf_path, leaf in leaves(path, value)
        )

    def forbids_testing(self, resource: Resource, path: KeyPath, value: Any) -> bool:
        """Whether a patch that tests for `value` at `path` could show a Secret's value.

        A Secret's annotations are never tested: other tools copy its values there, however short.
        """
        if resource.kind == "Secret" and path[:2] == ("metadata", "annotations"):
            return value is not None
        return self.forbids_writing(resource, path, value)

    def _contains_secret(self, value: Any) -> bool:
        return isinstance(value, str) and any(secret in value for secret in self._secret_values)


def _is_secret_data(resource: Resource, path: KeyPath, value: Any) -> bool:
    """Whether the value is in a Secret's `data` or `stringData`, and is no blank placeholder."""
    if resource.kind != "Secret":
        return False
    top_key, *_ = path
    if top_key not in ("data", "stringData"):
        return False
    if isinstance(value, str):
        return not pem_fields.is_blank(Field(resource, path, value))
    return value is not None


def leaves(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    """Each scalar inside `value`, with its path. `path` is that of `value` itself."""
    if isinstance(value, dict | list):
        for step, child in data.children(value):
            yield from leaves((*path, step), child)
    else:
        yield path, value
