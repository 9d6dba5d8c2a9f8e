"""Chooses the remedy for a call that fails although the server's certificate is in order."""

import re

from postrender.analysis import mesh, routing
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster.probe import TIMED_OUT
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, readiness, remedies
from postrender.doctor.served_certificates import Handshake, Served, Unanswered
from postrender.hazards import doctor as hazards
from postrender.kube.workloads import Workload

# How the API server words a call that got no answer in time, and one that got a wrong answer.
_TIMEOUT = re.compile(r"deadline exceeded|i/o timeout|Client\.Timeout|timed out")
_WRONG_ANSWER = re.compile(
    r"the server (could not find|does not allow|has asked|is currently unable|rejected)"
    r"|an error on the server|invalid webhook response|couldn't get version/kind|bad status from"
)
_READ_LOG = "If the call does arrive, the server's log says why it fails."


def remedy(
    snapshot: Snapshot, endpoint: WebhookEndpoint, failure: str, handshakes: list[Handshake]
) -> str:
    """The remedy for the first cause that has evidence. A firewall leaves none, so it comes last.

    `failure` is what the API server said, and `handshakes` are doctor's own connections.
    """
    servers = snapshot.servers(endpoint)
    pods = [each for each in servers if each.resource.kind == "Pod"] or servers
    if crash := readiness.keeps_restarting(snapshot, servers):
        text = f"{crash.reason} {crash.remedy}"
    else:
        text = (
            _wrong_answer(snapshot, failure, pods)
            or _outside_server(snapshot, endpoint, handshakes)
            or _wrong_port(snapshot, endpoint, failure, pods, handshakes)
            or _sidecar(snapshot, endpoint, pods)
            or _no_route(snapshot, endpoint, failure, pods)
        )
    if failure.endswith(TIMED_OUT):
        text += " Any webhook that is called before this one may be the slow one."
    return text


def _wrong_answer(snapshot: Snapshot, failure: str, pods: list[Workload]) -> str:
    """The remedy if the server answered with an error, or else ""."""
    if not _WRONG_ANSWER.search(failure):
        return ""
    return "The call arrives, and the server's answer is wrong. " + commands.in_order(
        commands.read_log(snapshot, pods[0].resource) if pods else "read the server's log",
        "correct the path that the API server calls, or repair what the log shows",
    )


def _outside_server(
    snapshot: Snapshot, endpoint: WebhookEndpoint, handshakes: list[Handshake]
) -> str:
    """The remedy if a URL or an ExternalName Service leads to the server, or else ""."""
    host, setting = endpoint.host, "the webhook's URL"
    if ref := endpoint.service:
        found = snapshot.release.find("Service", ref.name, ref.namespace)
        host = found[0].as_str("spec", "externalName") if found else ""
        setting = "the Service's externalName"
    if not host:
        return ""
    address = f"{host}:{endpoint.port}"
    route = f"let the control plane resolve and reach {address}, through any firewall on the way"
    if any(isinstance(each, Served) for each in handshakes):
        return f"The server answers from this machine, so {route}. {_READ_LOG}"
    return f"Start the server at {address}, or correct {setting}. If it is running, {route}."


def _wrong_port(
    snapshot: Snapshot,
    endpoint: WebhookEndpoint,
    failure: str,
    pods: list[Workload],
    handshakes: list[Handshake],
) -> str:
    """The remedy if the Service leads to a port on which a pod serves no TLS, or else "".

    The evidence is doctor's own refused handshake, or the API server's "connection refused" on a
    port that is not among those the pod declares. A call that timed out never gets this remedy.
    """
    # A closed port answers at once. Some sandboxes refuse every port-forward.
    if _TIMEOUT.search(failure):
        return ""
    refusing = {
        each.problem.field.resource
        for each in handshakes
        if isinstance(each, Unanswered) and each.is_refused
    }
    serving = {each.place.resource for each in handshakes if isinstance(each, Served)}
    for pod in pods:
        port, name = _port(snapshot, endpoint, pod), pod.resource.name
        declared = [each.as_str("containerPort") for each in pod.ports]
        others = f" It declares {', '.join(declared)}." if declared and port not in declared else ""
        if pod.resource in refusing:
            reason = f"The pod {name} serves no TLS on port {port}, where the Service sends calls."
        elif others and not serving and "connection refused" in failure:
            reason = f"The Service sends calls to port {port} of the pod {name}."
        else:
            continue
        if serving:
            return (
                f"{reason} Another pod does. If this one is not the webhook's server, narrow the "
                f"Service's selector. Otherwise {commands.read_log(snapshot, pod.resource)}."
            )
        return f"{reason}{others} " + commands.in_order(
            f"{commands.read_log(snapshot, pod.resource)} to see whether the server has started, "
            "and on which port",
            "make that the Service's targetPort in the chart or its values",
            _deploy_service(snapshot, endpoint),
        )
    return ""


def _sidecar(snapshot: Snapshot, endpoint: WebhookEndpoint, pods: list[Workload]) -> str:
    """The remedy if a service mesh's sidecar intercepts the webhook's port, or else ""."""
    for pod in pods:
        service_mesh, port = mesh.mesh_of(snapshot.release, pod), _port(snapshot, endpoint, pod)
        if not (service_mesh and port):
            continue
        bypassed = (pod.template / "metadata" / "annotations" / service_mesh.bypass).as_comma_list()
        if port not in bypassed:
            ports = ",".join([*bypassed, port])
            return (
                f"The mesh sidecar {service_mesh.proxy} takes the calls to port {port}, and the "
                "API server is outside the mesh. Give the server's pod template the annotation "
                f'{service_mesh.bypass}: "{ports}".'
            )
    return ""


def _no_route(
    snapshot: Snapshot, endpoint: WebhookEndpoint, failure: str, pods: list[Workload]
) -> str:
    """The remedy for a pod that the API server does not reach."""
    text = f"{hazards.CALL_FAILED.repair} {_READ_LOG}"
    if pods and (port := _port(snapshot, endpoint, pods[0])):
        text = f"The calls go to TCP port {port} of the pod. {text}"
    # A port-forward reaches a server that listens on loopback alone.
    loopback = "Make sure that the server listens on all addresses, and not only on 127.0.0.1."
    if "connection refused" in failure:
        return f"If the pod has only just started, run doctor again. {loopback} {text}"
    return text if _TIMEOUT.search(failure) else f"{text} {loopback}"


def _port(snapshot: Snapshot, endpoint: WebhookEndpoint, pod: Workload) -> str:
    """The pod's port to which the endpoint's Service sends calls, or "" if that is not known."""
    if ref := endpoint.service:
        for service in snapshot.release.find("Service", ref.name, ref.namespace):
            return str(routing.pod_port(service, ref.port, pod) or "")
    return ""


def _deploy_service(snapshot: Snapshot, endpoint: WebhookEndpoint) -> str:
    """The step that deploys the ports of the endpoint's Service."""
    if ref := endpoint.service:
        for service in snapshot.release.find("Service", ref.name, ref.namespace):
            return remedies.deploy_over(snapshot, service / "spec" / "ports")
    return commands.DEPLOY
