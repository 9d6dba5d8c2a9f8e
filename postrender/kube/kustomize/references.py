"""The references that kustomize follows by default, as far as rules read them, and where to."""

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
        return list(_follow(content, self.route, ()))


def _follow(value: Any, route: tuple[str, ...], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _follow(item, route, (*path, index))
    elif not route:
        yield path, value
    elif isinstance(value, dict) and route[0] in value:
        yield from _follow(value[route[0]], route[1:], (*path, route[0]))


def _to(kind: str, *routes: str) -> list[Reference]:
    return [Reference(kind, tuple(route.split("/"))) for route in routes]


def _in_containers(*routes: str) -> list[str]:
    return [f"{key}/{route}" for key in ("containers", "initContainers") for route in routes]


def _of_workload(kind: str) -> list[Reference]:
    found = []
    # Both gaps are kustomize's own.
    if kind != "ReplicationController":
        found += _to(
            "ConfigMap",
            "volumes/configMap/name",
            "volumes/projected/sources/configMap/name",
            *_in_containers("env/valueFrom/configMapKeyRef/name", "envFrom/configMapRef/name"),
        )
        found += _to(
            "Secret",
            "volumes/secret/secretName",
            "volumes/projected/sources/secret/name",
            "imagePullSecrets/name",
            *_in_containers("env/valueFrom/secretKeyRef/name", "envFrom/secretRef/name"),
        )
    if kind != "ReplicaSet":
        found += _to("ServiceAccount", "serviceAccountName")
        found += _to("PersistentVolumeClaim", "volumes/persistentVolumeClaim/claimName")
        found += _to("PriorityClass", "priorityClassName")
    return [each._replace(route=(*TEMPLATE_PATHS[kind], "spec", *each.route)) for each in found]


_GRANTS = [*_to("ConfigMap", "rules/resourceNames"), *_to("Secret", "rules/resourceNames")]
_BINDING = [*_to("ServiceAccount", "subjects"), *_to("ClusterRole", "roleRef/name")]
_BY_REFERRER = {
    **{kind: _of_workload(kind) for kind in TEMPLATE_PATHS},
    **{kind: _to("Service", "webhooks/clientConfig/service") for kind in kinds.CONFIGURATIONS},
    "APIService": _to("Service", "spec/service/name"),
    "Role": _GRANTS,
    "ClusterRole": [*_GRANTS, *_to("PersistentVolume", "rules/resourceNames")],
    "RoleBinding": [*_BINDING, *_to("Role", "roleRef/name")],
    "ClusterRoleBinding": _BINDING,
}


def references_of(resource: Resource) -> list[Reference]:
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
        self._first_in: dict[str, list[Resource]] = {}
        wanted = {each.kind for of_referrer in _BY_REFERRER.values() for each in of_referrer}
        for resource in resources:
            if (
                resource.kind in wanted
                and (resource.group, resource.kind) in kinds.BUILT_IN
                and resource.may_contain(b"previousNames", b"needsHashSuffix")
            ):
                self._unread[resource.kind].append(resource)

    def _once_named(self, kind: str, name: str) -> list[NameHistory]:
        """The first lookups parse only what may match, since ConfigMaps can be large."""
        if name not in self._lookups[kind]:
            self._lookups[kind].add(name)
            read_all = len(self._lookups[kind]) > _FEW_LOOKUPS
            for resource in self._unread.pop(kind, ()):
                if read_all or resource.may_contain(name.encode()):
                    found = NameHistory(resource)
                    for earlier in found.names:
                        self._by_earlier_name[kind, earlier].append(found)
                else:
                    self._unread[kind].append(resource)
        return self._by_earlier_name[kind, name]

    def find(self, referrer: Resource, reference: Reference, value: Any) -> NameHistory | None:
        name = value.get("name") if isinstance(value, dict) else value
        if not isinstance(name, str):
            return None
        if reference.route[0] == "roleRef" and referrer.as_str("roleRef", "kind") != reference.kind:
            return None
        found = [
            each
            for each in self._once_named(reference.kind, name)
            if _can_reach(referrer, each.resource)
        ]
        if found and isinstance(value, dict) and "namespace" in value:
            found = self._in_namespace(referrer, found, str(value["namespace"]))
        for allow_none in (True, False):
            if len(found) > 1:
                found = [f for f in found if _same_affixes(referrer, f.resource, allow_none)]
        # Where several are left and differ, kustomize fails the build itself.
        return found[0] if found else None

    def _in_namespace(
        self, referrer: Resource, found: list[NameHistory], namespace: str
    ) -> list[NameHistory]:
        """The namespace is read as the present one only if no object at all began there."""
        if first := [each for each in found if history.first_namespace(each.resource) == namespace]:
            return first
        present = [each for each in found if history.namespace_of(each.resource) == namespace]
        if present and namespace not in self._first_in:
            self._first_in[namespace] = [
                resource for resource in self._resources if history.began_in(resource, namespace)
            ]
        if present and any(_can_reach(referrer, other) for other in self._first_in[namespace]):
            return []
        return present


def _can_reach(referrer: Resource, target: Resource) -> bool:
    of_referrer, other = history.namespace_of(referrer), history.namespace_of(target)
    if not of_referrer or not other or of_referrer == other:
        return True
    return (referrer.kind, target.kind) == ("RoleBinding", "ServiceAccount") and any(
        subject.as_str("kind") == "ServiceAccount"
        and subject.as_str("namespace") == target.namespace
        for subject in (referrer / "subjects").items()
    )


def _same_affixes(referrer: Resource, target: Resource, allow_none: bool) -> bool:
    """Whether the outermost overlays gave both the same prefixes and suffixes."""
    for key in ("prefixes", "suffixes"):
        few, many = sorted((history.noted(each, key) for each in (referrer, target)), key=len)
        if many[-len(few) :] != few and (few or not allow_none):
            return False
    return True
