"""Whether a service mesh puts its proxy into a workload's pods."""

from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube.workloads import Workload


class Mesh(NamedTuple):
    """`bypass` is the pod annotation that lists the ports which the proxy leaves alone."""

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


def around(release: Release, workload: Workload) -> Mesh | None:
    names = {container.name for container in workload.containers}
    running = next((mesh for mesh in (_ISTIO, _LINKERD) if mesh.proxy in names), None)
    if running or (workload.resource.kind == "Pod" and workload.pod / "nodeName"):
        return running
    own = (workload.template / "metadata" / "annotations").as_str_map() | workload.labels
    outer: dict[str, str] = {}
    for namespace in release.find("Namespace", release.namespace_of(workload.resource)):
        outer |= (namespace / "metadata" / "annotations").as_str_map() | namespace.labels
    by_istio = outer.get("istio-injection", "enabled" if "istio.io/rev" in outer else "")
    if own.get("sidecar.istio.io/inject", by_istio) in ("true", "enabled"):
        return _ISTIO
    return _LINKERD if (outer | own).get("linkerd.io/inject") == "enabled" else None
