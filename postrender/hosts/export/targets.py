"""Builds the `target` by which a kustomize patch selects exactly one object."""

import re
from collections import defaultdict

from postrender.kube.kustomize.history import is_cluster_scoped, namespace_of
from postrender.kube.resource import Resource


class PatchTargets:
    """Builds patch targets that tell the objects of one render apart."""

    def __init__(self, resources: list[Resource]) -> None:
        self._unindexed: dict[str, list[Resource]] = defaultdict(list)
        self._by_kind_and_name: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in resources:
            self._unindexed[resource.kind].append(resource)

    def _same_kind_and_name(self, resource: Resource) -> list[Resource]:
        """The objects with this one's kind and name, itself included.

        A kind is indexed on first use, since reading an object's name parses the object.
        """
        for other in self._unindexed.pop(resource.kind, ()):
            self._by_kind_and_name[other.kind, other.name].append(other)
        return self._by_kind_and_name[resource.kind, resource.name]

    def duplicates_of(self, resource: Resource) -> list[Resource]:
        """The objects that kustomize cannot tell from this one, itself included."""
        return [
            other
            for other in self._same_kind_and_name(resource)
            if _version_and_namespace(other) == _version_and_namespace(resource)
        ]

    def of(self, resource: Resource) -> dict[str, str]:
        """The `target` that selects this object.

        Each field is a regular expression, and a field that is left out matches everything.
        """
        others = self._same_kind_and_name(resource)
        target = {"kind": escape_regex(resource.kind), "name": escape_regex(resource.name)}
        if any(other.api_version != resource.api_version for other in others):
            *_, version = resource.api_version.split("/")
            target |= {"group": escape_regex(resource.group) or "^$", "version": version}
        # kustomize disregards the namespace that many charts give to a cluster-scoped object.
        if not is_cluster_scoped(resource) and any(each.namespace for each in (resource, *others)):
            target["namespace"] = escape_regex(resource.namespace or "default")
        return target


def _version_and_namespace(resource: Resource) -> tuple[str, str]:
    return resource.api_version, namespace_of(resource)


def escape_regex(text: str) -> str:
    """The text as a Go regular expression that matches only that text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
