"""The path from a webhook through its Service to the pods that should answer."""

from collections.abc import Iterator

from postrender.analysis import certificates
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.checks.base import Check
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, port_of
from postrender.kube.workloads import Workload

MISSING = Hazard("service-not-rendered", "info", "The webhook's Service is not in the render.")
NO_PODS = Hazard(
    "service-selects-nothing", "error", "The webhook's Service selects no pod of the release."
)
WRONG_PODS = Hazard(
    "service-selects-other-pods",
    "warning",
    "The Service also selects pods that do not serve the webhook.",
)
PORT = Hazard("port-mismatch", "error", "The webhook's port leads nowhere.")
UNDECLARED = Hazard(
    "port-undeclared", "warning", "No selected container declares or mentions the target port."
)
ONE_REPLICA = Hazard("one-replica", "info", "One pod serves the webhook.")
ONE_DOMAIN = Hazard(
    "one-failure-domain", "info", "Nothing spreads the webhook's replicas over nodes."
)
UNSEEN = Hazard(
    "self-registered",
    "info",
    "The operator registers its webhook at run time, so it cannot be inspected here.",
)


def find(release: Release) -> Iterator[Problem]:
    for webhook in release.webhooks:
        if webhook.service:
            yield from _service(release, webhook.service, webhook.client / "service", [], "")
    for operator in release.operators:
        if operator.service.name and "$(" not in operator.service.name:
            place, port = operator.service_flag.field, operator.port_flag.value
            yield from _service(release, operator.service, place, [operator.workload], port)
    for server in release.servers:
        yield from _availability(server)
    unseen = [operator.name_flag.field for operator in release.operators]
    unseen += [
        c.field
        for w in release.workloads.values()
        for c in w.containers
        if c.profile.registers_unseen
    ]
    for field in unseen:
        message = (
            "The webhook is registered at run time, so its rules and certificate cannot be "
            "checked from the render."
        )
        yield UNSEEN.at(field, message, "Run `postrender doctor` on the cluster.")


def _service(
    release: Release, ref: ServiceRef, place: Field, known: list[Workload], listens: str
) -> Iterator[Problem]:
    rendered = release.find("Service", ref.name, ref.namespace)
    if not rendered:
        message = (
            "The Service is not in the render, so every call fails unless another release "
            "provides it."
        )
        yield MISSING.at(place, message, "Check the Service's name and namespace.")
    for service in rendered:
        spec = service / "spec"
        if (spec / "type").text() == "ExternalName":
            continue
        port = port_of(service, ref.port)
        if port is None:
            message = f"The Service has no port {ref.port}, so every call to the webhook fails."
            yield PORT.at(
                spec / "ports", message, "Make the Service's port and the webhook's agree."
            )
        elif (spec / "selector").mapping():
            yield from _pods(
                release,
                service,
                port / "targetPort" if port / "targetPort" else port / "port",
                known,
                listens,
            )


def _pods(
    release: Release, service: Resource, target: Field, known: list[Workload], listens: str
) -> Iterator[Problem]:
    selector = service / "spec" / "selector"
    selected = [workload for workload in release.selected_by(service) if not workload.is_job]
    if not selected or any(workload not in selected for workload in known):
        message = "The Service selects no pod that serves the webhook, so every call fails."
        yield NO_PODS.at(
            selector, message, "Make the selector match the labels of the server's pod template."
        )
        return
    serving = [workload for workload in selected if _listens(workload, target.word())]
    by_name = not target.word().isdigit()
    if (by_name and not serving) or (
        listens.isdigit() and not by_name and listens != target.word()
    ):
        message = (
            f"No selected container listens on the targetPort {target.word()}, so every call fails."
        )
        yield PORT.at(target, message, "Make targetPort match the port that the server listens on.")
        return
    # A port need not be declared, so its absence counts only beside a pod that declares it.
    if not (known or serving) and all(_declared(workload) for workload in selected):
        message = (
            f"The selected containers declare ports, but none is the targetPort {target.word()}, "
            "so calls may fail."
        )
        yield UNDECLARED.at(
            target, message, "Make targetPort match the port that the server listens on."
        )
    serving = (
        known
        or serving
        or [w for w in selected if any(certificates.secrets_of(release, w, w.namespace))]
    )
    for workload in selected:
        # A named port that a pod lacks keeps that pod out of the endpoints.
        if serving and workload not in serving and not by_name:
            message = (
                f"The Service also sends calls to {workload.resource.title}, which does not "
                "serve the webhook, so some fail."
            )
            yield WRONG_PODS.at(
                selector, message, "Add a label to the selector that only the server's pods have."
            )


def _declared(workload: Workload) -> list[str]:
    return [(port / key).word() for port in workload.ports for key in ("name", "containerPort")]


def _listens(workload: Workload, port: str) -> bool:
    if port in _declared(workload):
        return True
    settings = [word for container in workload.containers for word in container.words]
    settings += [value for c in workload.containers for value in c.environment.values()]
    return port.isdigit() and any(
        text.replace("=", ":").rpartition(":")[2] == port for text in settings
    )


def _availability(server: Workload) -> Iterator[Problem]:
    if server.resource.kind == "DaemonSet" or any(
        c.profile.single_replica is not None for c in server.containers
    ):
        return
    replicas = server.resource / "spec" / "replicas"
    if replicas.integer(1) < 2:
        yield ONE_REPLICA.at(
            replicas,
            "Each restart of this one pod is an outage of the webhook.",
            "Run two replicas or more.",
        )
    elif (
        not (server.pod / "affinity" / "podAntiAffinity").value
        and not (server.pod / "topologySpreadConstraints").value
    ):
        yield ONE_DOMAIN.at(
            replicas,
            "All replicas may land on one node and fail together.",
            "Add topologySpreadConstraints.",
        )


CHECK = Check(
    find, (MISSING, NO_PODS, WRONG_PODS, PORT, UNDECLARED, ONE_REPLICA, ONE_DOMAIN, UNSEEN)
)
