"""Probes whether the API server can call each endpoint, and turns the results into findings."""

import re
from collections.abc import Iterator, Sequence

from postrender.analysis import mesh, routing
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.cluster.api_probe import probe_api
from postrender.cluster.probe import TIMED_OUT, ProbeResult, probe
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import readiness
from postrender.hazards import doctor as hazards
from postrender.kube.workloads import Workload


def results(
    snapshot: Snapshot, endpoints: Sequence[WebhookEndpoint]
) -> dict[WebhookEndpoint, ProbeResult]:
    """Probes the endpoints, and returns each one's result."""
    connection = snapshot.connection
    webhooks = [endpoint.webhook for endpoint in endpoints if endpoint.webhook]
    by_webhook = probe(connection, webhooks, snapshot.release.webhooks)
    return {
        each: by_webhook[each.webhook] if each.webhook else probe_api(connection, each)
        for each in endpoints
    }


def problems(
    snapshot: Snapshot, endpoint: WebhookEndpoint, result: ProbeResult | None, resync: str
) -> Iterator[Problem]:
    """Reports a call that failed or could not be checked. `result` is None with --no-probe.

    `resync` is the remedy for a certificate that the API server does not trust.
    """
    place = endpoint.webhook.field if endpoint.webhook else endpoint.client
    failure = _why_unavailable(endpoint)
    if result and result.state != "unchecked":
        failure = (failure or result.detail) if result.state == "failed" else ""
    if failure:
        # Without the URL, the webhooks of one server make one finding.
        cause = re.sub(r'Post "[^"]*": ', "", failure)
        remedy = resync if "x509:" in failure else _remedy(snapshot, endpoint, failure)
        yield hazards.CALL_FAILED.at(place, f"The API server cannot call it: {cause}.", remedy)
    elif result and result.state == "unchecked":
        message = f"Could not check that the API server can call it: {result.detail}."
        if result.lacks_permission:
            yield hazards.UNCHECKED.at(place, message, "Get that permission, or pass --no-probe.")
        else:
            yield hazards.SKIPPED.at(place, message)


def _remedy(snapshot: Snapshot, endpoint: WebhookEndpoint, failure: str) -> str:
    """The remedy for a failed call: a crashing pod's, a mesh sidecar's, or else a firewall's."""
    servers = snapshot.servers(endpoint)
    if crash := readiness.keeps_restarting(snapshot, servers):
        remedy = f"{crash.reason} {crash.remedy}"
    else:
        remedy = _sidecar_remedy(snapshot, endpoint, servers)
    remedy = remedy or (
        f"{hazards.CALL_FAILED.repair} If the call does arrive, the server's log says why it fails."
    )
    if failure.endswith(TIMED_OUT):
        remedy += " Any webhook that is called before this one may be the slow one."
    return remedy


def _sidecar_remedy(snapshot: Snapshot, endpoint: WebhookEndpoint, servers: list[Workload]) -> str:
    """The remedy if a service mesh's sidecar intercepts the webhook's port, or else ""."""
    ref = endpoint.service
    if ref is None:
        return ""
    for server in [each for each in servers if each.resource.kind == "Pod"] or servers:
        for service in snapshot.release.find("Service", ref.name, ref.namespace):
            port = str(routing.pod_port(service, ref.port, server) or ref.port)
            service_mesh = mesh.mesh_of(snapshot.release, server)
            annotations = server.template / "metadata" / "annotations"
            if service_mesh and port not in (annotations / service_mesh.bypass).as_comma_list():
                return (
                    f"The mesh sidecar {service_mesh.proxy} takes the calls to port {port}, and "
                    "the API server is outside the mesh. Give the server's pod template the "
                    f'annotation {service_mesh.bypass}: "{port}".'
                )
    return ""


def _why_unavailable(endpoint: WebhookEndpoint) -> str:
    """Why an APIService's Available condition is False, or "" if it is not."""
    for condition in (endpoint.resource / "status" / "conditions").items():
        if [(condition / key).text() for key in ("type", "status")] == ["Available", "False"]:
            return (condition / "message").text("it is not available").rstrip(".")
    return ""
