"""Patches are committed to Git, so they must hold no Secret's value, nor any copy of one."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from postrender.analysis.certificates import pem_fields
from postrender.kube.resource import Field, Resource
from postrender.manifests.data import KeyPath

# Shorter values, such as `true` and `admin`, turn up everywhere by chance.
_TELLING_LENGTH = 8
_LONGEST_NAME = 253


class Secrecy:
    def __init__(self, resources: list[Resource]) -> None:
        self._resources = resources

    @cached_property
    def _values(self) -> set[str]:
        found = set()
        for secret in (each for each in self._resources if each.kind == "Secret"):
            for field in pem_fields.values_of(secret):
                content = pem_fields.content_of(Field(secret, field.path, field.as_str())) or b""
                if len(content) >= _TELLING_LENGTH:
                    found |= {content.decode(errors="replace"), b64encode(content).decode()}
                    found.add(field.as_str().strip())
        # A user name is often the release's own name, which every target shows.
        return {value for value in found if not self._is_in_a_name(value)}

    def _is_in_a_name(self, value: str) -> bool:
        if len(value) > _LONGEST_NAME:
            return False
        holders = (each for each in self._resources if each.may_contain(value.encode()))
        return any(value in each.name or value == each.namespace for each in holders)

    def forbids_writing(self, resource: Resource, path: KeyPath, value: Any) -> bool:
        return any(
            _is_secret_data(resource, place, leaf) or self._is_copy(leaf)
            for place, leaf in leaves(path, value)
        )

    def forbids_testing(self, resource: Resource, path: KeyPath, value: Any) -> bool:
        """Other tools copy a Secret's values into its annotations, however short they are."""
        if resource.kind == "Secret" and path[:2] == ("metadata", "annotations"):
            return value is not None
        return self.forbids_writing(resource, path, value)

    def _is_copy(self, value: Any) -> bool:
        return isinstance(value, str) and any(secret in value for secret in self._values)


def _is_secret_data(resource: Resource, path: KeyPath, value: Any) -> bool:
    if resource.kind != "Secret" or path[0] not in ("data", "stringData"):
        return False
    if isinstance(value, str):
        return not pem_fields.is_blank(Field(resource, path, value))
    return value is not None


def leaves(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves((*path, step), child)
    else:
        yield path, value
