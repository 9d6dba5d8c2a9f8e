"""Whether a service mesh puts its proxy into a workload's pods."""

from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube.workloads import Workload


class Mesh(NamedTuple):
    """A service mesh that adds a sidecar proxy to pods.

    `proxy` is the sidecar's container name, and `opt_out` tells a user how to turn it off. `bypass`
    is the pod annotation that lists the ports which the proxy leaves alone.
    """

    proxy: str
    opt_out: str
    bypass: str


_ISTIO = Mesh(
    "istio-proxy",
    'the label sidecar.istio.io/inject: "false"',
    "traffic.sidecar.istio.io/excludeInboundPorts",
)
_LINKERD = Mesh(
    "linkerd-proxy",
    "the annotation linkerd.io/inject: disabled",
    "config.linkerd.io/skip-inbound-ports",
)


def mesh_of(release: Release, workload: Workload) -> Mesh | None:
    """The mesh whose proxy is in a workload's pods, or will be injected into them, if any.

    A Pod that already has a node is judged by its containers alone. Otherwise the labels and
    annotations of the pod template count too, and those of its Namespace if the release has that.
    """
    names = {container.name for container in workload.containers}
    running = next((mesh for mesh in (_ISTIO, _LINKERD) if mesh.proxy in names), None)
    is_scheduled_pod = workload.resource.kind == "Pod" and workload.pod / "nodeName"
    if running or is_scheduled_pod:
        return running
    pod_metadata = (workload.template / "metadata" / "annotations").as_str_map() | workload.labels
    namespace_metadata: dict[str, str] = {}
    for namespace in release.find("Namespace", release.namespace_of(workload.resource)):
        annotations = (namespace / "metadata" / "annotations").as_str_map()
        namespace_metadata |= annotations | namespace.labels
    istio_default = namespace_metadata.get(
        "istio-injection", "enabled" if "istio.io/rev" in namespace_metadata else ""
    )
    if pod_metadata.get("sidecar.istio.io/inject", istio_default) in ("true", "enabled"):
        return _ISTIO
    if (namespace_metadata | pod_metadata).get("linkerd.io/inject") == "enabled":
        return _LINKERD
    return None
