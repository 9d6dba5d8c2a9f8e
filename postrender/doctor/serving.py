"""Whether anything is there to answer: the Service, its port and its endpoints."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from postrender.analysis import routes
from postrender.analysis.callees import Callee
from postrender.analysis.outcomes import Problem
from postrender.cluster import builtin
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import hazards, remedies
from postrender.kube import kinds
from postrender.kube.webhooks import ServiceRef, port_of
from postrender.kube.workloads import Workload

# The kubelet waits at most five minutes before it starts a container again.
_RECENT = timedelta(minutes=10)
_NO_CONVERSION = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}


def problems(snapshot: Snapshot, callee: Callee) -> Iterator[Problem]:
    service, place = callee.service, callee.address
    if service is None or not snapshot.was_read(builtin.SERVICES, service.namespace):
        return
    found = snapshot.release.find("Service", service.name, service.namespace)
    title = f"The Service {service.namespace}/{service.name}"
    if not found:
        message = f"{title} does not exist, so every call fails."
        yield hazards.NO_SERVICE.at(
            place, message, "Install or upgrade the release that provides it."
        )
    elif (found[0] / "spec" / "type").text() == "ExternalName":
        return
    elif port_of(found[0], service.port) is None:
        message = f"{title} has no port {service.port}, so every call fails."
        yield routes.PORT.at(place, message, "Make the Service's port and the webhook's agree.")
        return
    elif is_down(snapshot, service):
        message = f"{title} has no ready endpoint, so every call fails."
        yield hazards.NO_ENDPOINTS.at(place, message, _start(snapshot, service))
    else:
        return
    is_wanted = snapshot.release.behind(service) or snapshot.registrars(callee)
    if callee.fails_closed and not is_wanted and snapshot.knows_workloads(service.namespace):
        yield _orphan(snapshot, callee)


def is_down(snapshot: Snapshot, service: ServiceRef) -> bool:
    found = snapshot.release.find("Service", service.name, service.namespace)
    if not found or found[0].word("spec", "type") == "ExternalName":
        return False
    return snapshot.was_read(builtin.ENDPOINT_SLICES, service.namespace) and not any(
        (endpoint / "conditions" / "ready").value is not False
        for part in snapshot.release.of_kind("EndpointSlice")
        if (part.namespace, part.labels.get("kubernetes.io/service-name")) == service[:2]
        for endpoint in (part / "endpoints").items()
    )


def _start(snapshot: Snapshot, service: ServiceRef) -> str:
    owners = [server.resource for server in snapshot.release.behind(service)]
    stopped = [target_of(r) for r in owners if (r / "spec" / "replicas").value == 0]
    if stopped:
        words = "scale", "--replicas=1", *stopped
        return remedies.in_order(remedies.run(snapshot, *words, namespace=service.namespace))
    look = remedies.run(snapshot, "describe", "pods", namespace=service.namespace)
    return restarting(snapshot, snapshot.release.behind(service)) or remedies.in_order(
        look, "repair what keeps the server from being ready"
    )


def restarting(snapshot: Snapshot, servers: list[Workload]) -> str:
    """The remedy for a pod that has just ended, and not for the first time."""
    for pod in (server.resource for server in servers):
        for status in (pod / "status" / "containerStatuses").items():
            count, last = (status / "restartCount").integer(0), status / "lastState" / "terminated"
            ended = last.word("finishedAt")
            if count > 1 and ended and datetime.now(UTC) - datetime.fromisoformat(ended) < _RECENT:
                words = "logs", "--previous", pod.name, "-c", status.word("name")
                return (
                    f"The server keeps restarting ({count} times, last: {last.word('reason')}). "
                    + remedies.in_order(
                        remedies.run(snapshot, *words, namespace=pod.namespace),
                        "repair what ends it",
                    )
                )
    return ""


def _orphan(snapshot: Snapshot, callee: Callee) -> Problem:
    resource = callee.resource
    words = ["delete"]
    if resource.kind == kinds.CRD:
        # Deleting the CRD would delete every object of its kind.
        words = ["patch", "--type=merge", f"--patch={json.dumps(_NO_CONVERSION)}"]
        message = (
            "Nothing is left to convert these objects, so they cannot be read in another version. "
            "Without the webhook, they are served with their fields as stored."
        )
    elif callee.webhook:
        message = (
            "The webhook fails closed and nothing is left to serve it, so every request that it "
            "matches is rejected."
        )
    else:
        message = (
            "Nothing is left to serve this API, so discovery fails and no namespace can be deleted."
        )
    remedy = f"If its release is gone, run: {remedies.kubectl(snapshot, *words)}"
    return hazards.ORPHAN.at(resource.root, message, remedy).step(target_of(resource))
