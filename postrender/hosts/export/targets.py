"""How a patch picks out one object."""

import re
from collections import defaultdict

from postrender.kube.kustomize.history import is_cluster_scoped, namespace_of
from postrender.kube.resource import Resource


class PatchTargets:
    def __init__(self, resources: list[Resource]) -> None:
        self._unread: dict[str, list[Resource]] = defaultdict(list)
        self._named: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in resources:
            self._unread[resource.kind].append(resource)

    def _namesakes(self, resource: Resource) -> list[Resource]:
        for other in self._unread.pop(resource.kind, ()):
            self._named[other.kind, other.name].append(other)
        return self._named[resource.kind, resource.name]

    def twins(self, resource: Resource) -> list[Resource]:
        """The objects that kustomize cannot tell from this one, itself included."""
        return [other for other in self._namesakes(resource) if _home(other) == _home(resource)]

    def of(self, resource: Resource) -> dict[str, str]:
        """Each field is a pattern, and one that is left out matches everything."""
        others = self._namesakes(resource)
        target = {"kind": literal(resource.kind), "name": literal(resource.name)}
        if any(other.api_version != resource.api_version for other in others):
            version = resource.api_version.rpartition("/")[2]
            target |= {"group": literal(resource.group) or "^$", "version": version}
        # kustomize disregards the namespace that many charts give to a cluster-scoped object.
        if not is_cluster_scoped(resource) and any(each.namespace for each in (resource, *others)):
            target["namespace"] = literal(resource.namespace or "default")
        return target


def _home(resource: Resource) -> tuple[str, str]:
    return resource.api_version, namespace_of(resource)


def literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
