"""What a fail-closed webhook would block while its server is down."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from postrender.analysis.inventory import Inventory
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.selectors import Labels, matches
from postrender.kube.webhooks import WRITES, Coverage, ServiceRef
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
    ("", "nodes/status"),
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
# What a new pod needs, as group, resource and operations. These requests carry the pod's labels.
_POD_NEEDS = (
    ("", "pods", ("CREATE",)),
    ("", "pods/status", ("UPDATE",)),
    ("apps", "replicasets", WRITES),
    ("", "endpoints", WRITES),
    ("discovery.k8s.io", "endpointslices", WRITES),
)
_SCHEDULING = ("", "pods/binding", ("CREATE",))
# What a pod needs to be scheduled and to run. These requests carry no labels.
_PROCESS_NEEDS = (
    _SCHEDULING,
    ("", "serviceaccounts/token", ("CREATE",)),
    ("coordination.k8s.io", "leases", WRITES),
    ("", "secrets", WRITES),
    ("", "configmaps", WRITES),
)


class Lockout(NamedTuple):
    """Something vital that a fail-closed webhook would block during an outage.

    `victim` is a `system` namespace, a resource that the `control-plane` writes, the webhook's own
    pods (`self`), or an object of its `release`. `what` is a phrase for a message. `namespace` is
    the one to exclude, or is empty when no exclusion can help.
    """

    victim: Literal["system", "control-plane", "self", "release"]
    what: str
    namespace: str = ""


def lockouts(
    release: Release, coverage: Coverage, service: ServiceRef | None, servers: list[Workload]
) -> Iterator[Lockout]:
    """Every lock-out that a webhook with this coverage, Service and servers could cause."""
    yield from server_pod_lockouts(release, coverage, service, servers)
    yield from system_lockouts(release, coverage)
    yield from control_plane_lockouts(coverage)
    yield from _release_objects(release, coverage)


def reaches_system_objects(coverage: Coverage) -> bool:
    """Whether the objectSelector matches unlabelled objects, or typical system pods."""
    objects = coverage.objects
    return not objects or any(matches(objects, labels) for labels in _SYSTEM_LABELS)


def reaches(release: Release, coverage: Coverage, namespace: str) -> bool:
    """Whether ordinary objects of a namespace match both of the webhook's selectors."""
    selected = release.may_select(coverage.namespaces, namespace)
    return selected and reaches_system_objects(coverage)


def system_lockouts(release: Release, coverage: Coverage) -> Iterator[Lockout]:
    """The lock-outs of kube-system and the other system namespaces."""
    covered = [name for name in kinds.SYSTEM_NAMESPACES if reaches(release, coverage, name)]
    if not covered:
        return
    blocked_resource = next(
        (resource for group, resource in _NAMESPACED if coverage.touches(group, resource)), ""
    )
    for name in covered:
        if blocked_resource:
            yield Lockout("system", f"{blocked_resource} in {name}", name)
        elif coverage.intercepts("", "namespaces", namespaced=False):
            yield Lockout("system", f"the Namespace {name}", name)


def control_plane_lockouts(coverage: Coverage) -> Iterator[Lockout]:
    """The lock-outs of cluster-scoped resources that the control plane writes, such as nodes."""
    if reaches_system_objects(coverage):
        for group, resource in CONTROL_PLANE:
            if coverage.names_group(group) and coverage.intercepts(
                group, resource, namespaced=False
            ):
                yield Lockout("control-plane", resource)


def can_block_pods(coverage: Coverage) -> bool:
    """Whether a webhook intercepts a request that every new pod needs, in any namespace."""
    return any(coverage.intercepts(*need) for need in (*_POD_NEEDS, _SCHEDULING))


def server_pod_lockouts(
    release: Release, coverage: Coverage, service: ServiceRef | None, servers: list[Workload]
) -> Iterator[Lockout]:
    """The lock-outs in which a webhook blocks the pods of its own server from starting."""
    namespaces = [server.namespace for server in servers if server.namespace]
    for namespace in dict.fromkeys(namespaces or ([service.namespace] if service else [])):
        if not release.may_select(coverage.namespaces, namespace):
            continue
        pod_labels = [{**server.labels, "pod-template-hash": ""} for server in servers]
        for needs, label_sets in (
            (_POD_NEEDS, pod_labels or _SYSTEM_LABELS),
            (_PROCESS_NEEDS, [{}]),
        ):
            if not any(matches(coverage.objects, labels) for labels in label_sets):
                continue
            for group, resource, operations in needs:
                if coverage.intercepts(group, resource, operations):
                    what = (
                        "its own pods"
                        if resource == "pods"
                        else f"the {resource} its own pods need"
                    )
                    yield Lockout("self", what, namespace)


def _release_objects(release: Release, coverage: Coverage) -> Iterator[Lockout]:
    """The lock-outs in which a webhook blocks the objects of its own release.

    It looks at CREATE and UPDATE, or at DELETE for a webhook that intercepts nothing else.
    """
    operations = ("DELETE",) if coverage.only_deletes else WRITES
    for blocked in release.analysis(Inventory).intercepted(coverage, operations):
        yield Lockout("release", f"this release's own {blocked.kind} objects", blocked.namespace)
