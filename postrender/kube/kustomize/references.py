"""The name references that kustomize updates by default, and the object that each one means.

Only the references that rules read are listed. A `referrer` is the object that holds one.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.kube import kinds
from postrender.kube.kustomize import history
from postrender.kube.kustomize.history import NameHistory
from postrender.kube.resource import Resource
from postrender.kube.workloads import TEMPLATE_PATHS
from postrender.manifests.data import KeyPath

_FEW_LOOKUPS = 64


class Reference(NamedTuple):
    """A field that holds the name of another object, and that kustomize updates on a rename.

    `route` passes through lists, and ends at a name, or at a mapping with name and namespace.
    """

    kind: str
    route: tuple[str, ...]

    def places(self, content: Any) -> list[tuple[KeyPath, Any]]:
        """The path and value of each occurrence of this reference in an object's data."""
        return list(_values_along(content, self.route, ()))


def _values_along(
    value: Any, route: tuple[str, ...], path: KeyPath
) -> Iterator[tuple[KeyPath, Any]]:
    """The values at the end of a route, through every list item. `path` leads to `value`."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _values_along(item, route, (*path, index))
    elif not route:
        yield path, value
    elif isinstance(value, dict) and route[0] in value:
        yield from _values_along(value[route[0]], route[1:], (*path, route[0]))


def _references_to(kind: str, *routes: str) -> list[Reference]:
    """References to objects of this kind, from routes that are written with slashes."""
    return [Reference(kind, tuple(route.split("/"))) for route in routes]


def _in_containers(*routes: str) -> list[str]:
    """The routes, below both `containers` and `initContainers`."""
    return [f"{key}/{route}" for key in ("containers", "initContainers") for route in routes]


def _in_workload(kind: str) -> list[Reference]:
    """The references in the pod spec of a workload of this kind."""
    found = []
    # kustomize's built-in table leaves out these references for the two kinds.
    if kind != "ReplicationController":
        found += _references_to(
            "ConfigMap",
            "volumes/configMap/name",
            "volumes/projected/sources/configMap/name",
            *_in_containers("env/valueFrom/configMapKeyRef/name", "envFrom/configMapRef/name"),
        )
        found += _references_to(
            "Secret",
            "volumes/secret/secretName",
            "volumes/projected/sources/secret/name",
            "imagePullSecrets/name",
            *_in_containers("env/valueFrom/secretKeyRef/name", "envFrom/secretRef/name"),
        )
    if kind != "ReplicaSet":
        found += _references_to("ServiceAccount", "serviceAccountName")
        found += _references_to("PersistentVolumeClaim", "volumes/persistentVolumeClaim/claimName")
        found += _references_to("PriorityClass", "priorityClassName")
    return [each._replace(route=(*TEMPLATE_PATHS[kind], "spec", *each.route)) for each in found]


_IN_ROLE = [
    *_references_to("ConfigMap", "rules/resourceNames"),
    *_references_to("Secret", "rules/resourceNames"),
]
_IN_BINDING = [
    *_references_to("ServiceAccount", "subjects"),
    *_references_to("ClusterRole", "roleRef/name"),
]
_BY_REFERRER = {
    **{kind: _in_workload(kind) for kind in TEMPLATE_PATHS},
    **{
        kind: _references_to("Service", "webhooks/clientConfig/service")
        for kind in kinds.CONFIGURATIONS
    },
    "APIService": _references_to("Service", "spec/service/name"),
    "Role": _IN_ROLE,
    "ClusterRole": [*_IN_ROLE, *_references_to("PersistentVolume", "rules/resourceNames")],
    "RoleBinding": [*_IN_BINDING, *_references_to("Role", "roleRef/name")],
    "ClusterRoleBinding": _IN_BINDING,
}


def references_of(resource: Resource) -> list[Reference]:
    """The references that an object of this kind may hold."""
    if resource.kind in ("Role", "ClusterRole") and not resource.may_contain(b"resourceNames"):
        return []
    return _BY_REFERRER.get(resource.kind, [])


class ReferenceTargets:
    """Finds the object that kustomize will take an earlier name to mean."""

    def __init__(self, resources: list[Resource]) -> None:
        self._resources = resources
        self._unread: dict[str, list[Resource]] = defaultdict(list)
        self._lookups: dict[str, set[str]] = defaultdict(set)
        self._by_earlier_name: dict[tuple[str, str], list[NameHistory]] = defaultdict(list)
        self._began_in: dict[str, list[Resource]] = {}
        wanted = {each.kind for of_referrer in _BY_REFERRER.values() for each in of_referrer}
        for resource in resources:
            if (
                resource.kind in wanted
                and (resource.group, resource.kind) in kinds.BUILT_IN
                and resource.may_contain(b"previousNames", b"needsHashSuffix")
            ):
                self._unread[resource.kind].append(resource)

    def _formerly_named(self, kind: str, name: str) -> list[NameHistory]:
        """The objects of a kind that had this name earlier in the build.

        The first lookups parse only what may match, since ConfigMaps can be large.
        """
        if name not in self._lookups[kind]:
            self._lookups[kind].add(name)
            read_all = len(self._lookups[kind]) > _FEW_LOOKUPS
            for resource in self._unread.pop(kind, ()):
                if read_all or resource.may_contain(name.encode()):
                    found = NameHistory(resource)
                    for earlier in found.earlier_names:
                        self._by_earlier_name[kind, earlier].append(found)
                else:
                    self._unread[kind].append(resource)
        return self._by_earlier_name[kind, name]

    def find(self, referrer: Resource, reference: Reference, value: Any) -> NameHistory | None:
        """The renamed object that a reference with this value means, or None if there is none."""
        name = value.get("name") if isinstance(value, dict) else value
        if not isinstance(name, str):
            return None
        if reference.route[0] == "roleRef" and referrer.as_str("roleRef", "kind") != reference.kind:
            return None
        found = [
            each
            for each in self._formerly_named(reference.kind, name)
            if _may_refer_to(referrer, each.resource)
        ]
        if found and isinstance(value, dict) and "namespace" in value:
            found = self._in_namespace(referrer, found, str(value["namespace"]))
        # As in kustomize, only the first pass allows an object with no prefix or suffix.
        for allow_none in (True, False):
            if len(found) > 1:
                found = [
                    each for each in found if _same_affixes(referrer, each.resource, allow_none)
                ]
        # Where several are left and differ, kustomize fails the build itself.
        return found[0] if found else None

    def _in_namespace(
        self, referrer: Resource, found: list[NameHistory], namespace: str
    ) -> list[NameHistory]:
        """Those of `found` that a reference which names this namespace may mean.

        kustomize takes it for the namespace that an object began in. Only if no object at all began
        there does it take it for the present one.
        """
        if first := [each for each in found if history.first_namespace(each.resource) == namespace]:
            return first
        present = [each for each in found if history.namespace_of(each.resource) == namespace]
        if present and namespace not in self._began_in:
            self._began_in[namespace] = [
                resource for resource in self._resources if history.began_in(resource, namespace)
            ]
        if present and any(_may_refer_to(referrer, other) for other in self._began_in[namespace]):
            return []
        return present


def _may_refer_to(referrer: Resource, target: Resource) -> bool:
    """Whether their namespaces let one object refer to the other.

    They must be equal, unless one is cluster-scoped or a RoleBinding names the ServiceAccount's.
    """
    of_referrer, other = history.namespace_of(referrer), history.namespace_of(target)
    if not of_referrer or not other or of_referrer == other:
        return True
    return (referrer.kind, target.kind) == ("RoleBinding", "ServiceAccount") and any(
        subject.as_str("kind") == "ServiceAccount"
        and subject.as_str("namespace") == target.namespace
        for subject in (referrer / "subjects").items()
    )


def _same_affixes(referrer: Resource, target: Resource, allow_none: bool) -> bool:
    """Whether the outermost overlays gave both objects the same name prefixes and suffixes.

    With `allow_none`, it is also true where one of the two has none.
    """
    for key in ("prefixes", "suffixes"):
        shorter, longer = sorted(
            (history.recorded_list(each, key) for each in (referrer, target)), key=len
        )
        if longer[-len(shorter) :] != shorter and (shorter or not allow_none):
            return False
    return True
