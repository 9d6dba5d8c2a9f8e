"""Checks that something is there to answer a call: the Service, its port and its endpoints."""

import json
from collections.abc import Iterator

from postrender.analysis import routing
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.cluster import builtin
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, readiness, remedies
from postrender.doctor.served_certificates import Handshake, Served, Unanswered
from postrender.hazards import doctor as hazards
from postrender.kube import kinds, managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, port_of

_NO_CONVERSION = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}


def problems(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Iterator[Problem]:
    """Reports a missing Service or port, pods that are not ready, and an orphaned webhook."""
    service, place = endpoint.service, endpoint.address
    if service is None or not snapshot.was_read(builtin.SERVICES, service.namespace):
        return
    found = snapshot.release.find("Service", service.name, service.namespace)
    title = f"The Service {service.namespace}/{service.name}"
    if not found:
        message = f"{title} does not exist, so every call fails."
        namespace = snapshot.namespace or managers.owner_of(endpoint.resource).namespace
        if namespace and snapshot.release.find("Service", service.name, namespace):
            yield hazards.NO_SERVICE.at(
                place,
                f"{message} A Service of that name is in the release's namespace, {namespace}.",
                commands.in_order(
                    f"replace {service.namespace} with {namespace} where the chart or its values "
                    "name the webhook's Service",
                    commands.DEPLOY,
                ),
            )
            return
        history = snapshot.history_of(endpoint.resource)
        if history and history.render.find("Service", service.name, service.namespace):
            yield hazards.NO_SERVICE.at(place, message, commands.in_order(commands.DEPLOY))
            return
        yield hazards.NO_SERVICE.at(
            place, message, "Install or upgrade the release that provides it."
        )
    elif (found[0] / "spec" / "type").text() == "ExternalName":
        return
    elif port_of(found[0], service.port) is None:
        message = f"{title} has no port {service.port}, so every call fails."
        yield routing.PORT.at(place, message, "Make the Service's port and the webhook's agree.")
        return
    elif unknown_port := _unknown_port_name(snapshot, service, found[0], place):
        yield unknown_port
        return
    elif is_down(snapshot, service):
        message = f"{title} has no ready endpoint, so every call fails."
        yield _no_endpoints(snapshot, service, place, message)
    else:
        if stuck := readiness.lasting_blocker(snapshot, snapshot.release.backends_of(service)):
            yield hazards.POD_NOT_READY.at(stuck.resource.root, stuck.reason, stuck.remedy)
        return
    has_server = snapshot.release.backends_of(service) or snapshot.registrars(endpoint)
    if endpoint.fails_closed and not has_server and snapshot.knows_workloads(service.namespace):
        yield _orphan(snapshot, endpoint)


def pods_without_server(snapshot: Snapshot, handshakes: list[Handshake]) -> Iterator[Problem]:
    """Reports ready pods that serve no TLS beside one that does. A probe reaches only one pod."""
    if not any(isinstance(each, Served) for each in handshakes):
        return
    for each in handshakes:
        if isinstance(each, Unanswered) and each.is_refused:
            pod = each.problem.field.resource
            if readiness.condition(pod, "Ready", "True"):
                yield routing.WRONG_PODS.at(
                    pod.root,
                    "The Service also sends calls to this pod, which serves no TLS on that port, "
                    "so some fail.",
                    "If it is not the webhook's server, narrow the Service's selector. Otherwise "
                    f"{commands.read_log(snapshot, pod)}.",
                )


def is_down(snapshot: Snapshot, service: ServiceRef) -> bool:
    """Whether the Service exists and is known to have no ready endpoint."""
    found = snapshot.release.find("Service", service.name, service.namespace)
    if not found or found[0].as_str("spec", "type") == "ExternalName":
        return False
    return snapshot.was_read(builtin.ENDPOINT_SLICES, service.namespace) and not any(
        (address / "conditions" / "ready").value is not False
        for endpoint_slice in snapshot.release.of_kind("EndpointSlice")
        if endpoint_slice.namespace == service.namespace
        and endpoint_slice.labels.get("kubernetes.io/service-name") == service.name
        for address in (endpoint_slice / "endpoints").items()
    )


def _unknown_port_name(
    snapshot: Snapshot, ref: ServiceRef, service: Resource, place: Field
) -> Problem | None:
    """The finding for a targetPort whose name none of the Service's pods declares."""
    servers, entry = snapshot.release.backends_of(ref), port_of(service, ref.port)
    if not (servers and entry) or any(routing.pod_port(service, ref.port, s) for s in servers):
        return None
    declared = dict.fromkeys(
        port.as_str("name") or port.as_str("containerPort")
        for server in servers
        for port in server.ports
    )
    return routing.PORT.at(
        place,
        f"The Service {ref.namespace}/{ref.name} has the targetPort {entry.as_str('targetPort')}, "
        f"so every call fails. Its pods' ports are: {', '.join(declared) or 'none'}.",
        commands.in_order(
            "make the server's port the Service's targetPort in the chart or its values",
            remedies.deploy_over(snapshot, service / "spec" / "ports"),
        ),
    )


def _no_endpoints(snapshot: Snapshot, service: ServiceRef, place: Field, message: str) -> Problem:
    """The finding for a Service with no ready endpoint, with its cause where that is known."""
    servers = snapshot.release.backends_of(service)
    owners = [server.resource for server in servers]
    if stopped := [
        target_of(owner) for owner in owners if (owner / "spec" / "replicas").value == 0
    ]:
        arguments = "scale", "--replicas=1", *stopped
        message += " Its server is scaled to zero."
        remedy = commands.in_order(commands.run(snapshot, *arguments, namespace=service.namespace))
    elif blocker := readiness.blocker(snapshot, servers):
        message, remedy = f"{message} {blocker.reason}", blocker.remedy
    else:
        describe = commands.run(snapshot, "describe", "pods", namespace=service.namespace)
        remedy = commands.in_order(describe, "repair what keeps the server from being ready")
    return hazards.NO_ENDPOINTS.at(place, message, remedy)


def _orphan(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Problem:
    """The finding for a fail-closed endpoint whose server is gone, and how to remove it."""
    resource = endpoint.resource
    arguments = ["delete"]
    if resource.kind == kinds.CRD:
        # Deleting the CRD would delete every object of its kind.
        arguments = ["patch", "--type=merge", f"--patch={json.dumps(_NO_CONVERSION)}"]
        message = (
            "Nothing is left to convert these objects, so they cannot be read in another version. "
            "Without the webhook, they are served with their fields as stored."
        )
    elif endpoint.webhook:
        message = (
            "The webhook fails closed and nothing is left to serve it, so every request that it "
            "matches is rejected."
        )
    else:
        message = (
            "Nothing is left to serve this API, so discovery fails and no namespace can be deleted."
        )
    remedy = f"If its release is gone, run: {commands.kubectl(snapshot, *arguments)}"
    return hazards.ORPHAN.at(resource.root, message, remedy).as_manual_step(target_of(resource))
