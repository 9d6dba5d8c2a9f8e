"""What a fail-closed webhook would block while its server is down."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex, Labels, Selector, Term, matches
from postrender.kube.webhooks import ANY_OPERATION, WRITES, Coverage, ServiceRef
from postrender.kube.workloads import Workload

# An object selector spares the system only if it misses all of these.
_SYSTEM_LABELS: tuple[Labels, ...] = (
    {},
    {"k8s-app": "kube-dns"},
    {"k8s-app": "kube-proxy"},
    {"component": "kube-apiserver", "tier": "control-plane"},
    {"app": "", "app.kubernetes.io/name": "", "app.kubernetes.io/instance": ""},
    {"app.kubernetes.io/managed-by": "Helm"},
)
CONTROL_PLANE = (
    ("", "nodes"),
    ("certificates.k8s.io", "certificatesigningrequests"),
    ("authentication.k8s.io", "tokenreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
    (kinds.RBAC_GROUP, "clusterroles"),
    (kinds.RBAC_GROUP, "clusterrolebindings"),
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
    ("scheduling.k8s.io", "priorityclasses"),
)
_NAMESPACED = [(group, kinds.plural(kind)) for group, kind in kinds.NAMESPACED]
_POD_NEEDS = (
    ("", "pods"),
    ("apps", "replicasets"),
    ("", "endpoints"),
    ("discovery.k8s.io", "endpointslices"),
)
_PROCESS_NEEDS = (("coordination.k8s.io", "leases"), ("", "secrets"), ("", "configmaps"))
_NAMESPACE_PREFIX = " namespace:"


class Lockout(NamedTuple):
    """`namespace` is the one to exclude, or empty when no exclusion can help."""

    victim: Literal["system", "control-plane", "self", "release"]
    what: str
    namespace: str = ""


def lockouts(
    release: Release, coverage: Coverage, service: ServiceRef | None, servers: list[Workload]
) -> Iterator[Lockout]:
    yield from own_pods(release, coverage, service, servers)
    yield from system(release, coverage)
    yield from control_plane(coverage)
    yield from _release_objects(release, coverage)


def reaches_system_objects(coverage: Coverage) -> bool:
    return any(matches(coverage.objects, labels) for labels in _SYSTEM_LABELS)


def reaches(release: Release, coverage: Coverage, namespace: str) -> bool:
    """Whether ordinary objects of that namespace pass both selectors."""
    selected = matches(coverage.namespaces, release.namespace_labels(namespace))
    return selected and reaches_system_objects(coverage)


def system(release: Release, coverage: Coverage) -> Iterator[Lockout]:
    covered = [name for name in kinds.SYSTEM_NAMESPACES if reaches(release, coverage, name)]
    if not covered:
        return
    hit = next((r for g, r in _NAMESPACED if coverage.intercepts(g, r, ANY_OPERATION)), "")
    for name in covered:
        if hit:
            yield Lockout("system", f"{hit} in {name}", name)
        elif coverage.intercepts("", "namespaces", namespaced=False):
            yield Lockout("system", f"the Namespace {name}", name)


def control_plane(coverage: Coverage) -> Iterator[Lockout]:
    if reaches_system_objects(coverage):
        for group, resource in CONTROL_PLANE:
            if coverage.intercepts(group, resource, namespaced=False):
                yield Lockout("control-plane", resource)


def own_pods(
    release: Release, coverage: Coverage, service: ServiceRef | None, servers: list[Workload]
) -> Iterator[Lockout]:
    namespaces = [server.namespace for server in servers if server.namespace]
    for namespace in dict.fromkeys(namespaces or ([service.namespace] if service else [])):
        if not matches(coverage.namespaces, release.namespace_labels(namespace)):
            continue
        pods = [{**server.labels, "pod-template-hash": ""} for server in servers]
        for needs, labelled in ((_POD_NEEDS, pods or _SYSTEM_LABELS), (_PROCESS_NEEDS, [{}])):
            if not any(matches(coverage.objects, labels) for labels in labelled):
                continue
            for group, resource in needs:
                if coverage.intercepts(group, resource):
                    what = (
                        "its own pods"
                        if resource == "pods"
                        else f"the {resource} its own pods need"
                    )
                    yield Lockout("self", what, namespace)


def _release_objects(release: Release, coverage: Coverage) -> Iterator[Lockout]:
    inventory = release.analysis(_Inventory)
    selector = coverage.objects + tuple(
        Term(_NAMESPACE_PREFIX + term.key, term.operator, term.values)
        for term in coverage.namespaces
    )
    operations = ("DELETE",) if coverage.only_deletes else WRITES
    for group, kind in inventory.members:
        namespaced = not kinds.is_cluster_scoped(group, kind)
        spellings = (kinds.plural(kind), kind.lower(), kind.lower() + "s")
        if any(coverage.intercepts(group, r, operations, namespaced=namespaced) for r in spellings):
            by_namespace = namespaced or kind == "Namespace"
            for namespace in inventory.namespaces(
                group, kind, selector if by_namespace else coverage.objects
            ):
                yield Lockout("release", f"this release's own {kind} objects", namespace)


class _Inventory:
    """The release's objects by kind, parsed only for the kinds that a webhook intercepts."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._indexes: dict[tuple[str, str], LabelIndex[str]] = {}
        self.members: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if resource.group != kinds.ADMISSION_GROUP:
                self.members[resource.group, resource.kind].append(resource)
        self.members["", "Pod"] = list(release.workloads)

    def namespaces(self, group: str, kind: str, selector: Selector) -> Iterator[str]:
        """Where the selector finds an object. One is often enough, so the first is tried alone."""
        members = self.members[group, kind]
        yield from self._index(members[:1], kind).select(selector)
        if (group, kind) not in self._indexes:
            self._indexes[group, kind] = self._index(members[1:], kind)
        yield from self._indexes[group, kind].select(selector)

    def _index(self, resources: list[Resource], kind: str) -> LabelIndex[str]:
        return LabelIndex(self._entry(r, kind) for r in resources if hooks.events(r) != ["test"])

    def _entry(self, resource: Resource, kind: str) -> tuple[str, Labels]:
        release = self._release
        labels = release.workloads[resource].labels if kind == "Pod" else resource.labels
        if kind == "Namespace":
            namespace = resource.name
        elif kinds.is_cluster_scoped(resource.group, kind):
            return "", labels
        else:
            namespace = release.namespace_of(resource)
        outer = release.namespace_labels(namespace).items()
        return namespace, {**labels, **{_NAMESPACE_PREFIX + key: value for key, value in outer}}
