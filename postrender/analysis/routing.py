"""The path from the API server through a Service to the pods that should answer."""

from collections.abc import Iterator

from postrender.analysis import network_policies
from postrender.analysis.certificates import server_secrets
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, port_of
from postrender.kube.workloads import Workload

MISSING = Hazard(
    "service-not-rendered",
    "info",
    "The webhook's Service is not in the render.",
    cause="Another release provides it, or its name or namespace is wrong.",
    repair="Correct the name and namespace in clientConfig, unless another release provides the "
    "Service.",
)
NO_PODS = Hazard(
    "service-selects-nothing",
    "error",
    "The webhook's Service selects no pod of the release.",
    cause="The Service's selector and the pod template's labels differ.",
    repair="Make the selector match the labels of the server's pod template.",
)
WRONG_PODS = Hazard(
    "service-selects-other-pods",
    "warning",
    "The Service also selects pods that do not serve the webhook.",
    cause="The selector is shared with another workload of the release.",
    repair="Add a label to the selector that only the server's pods have.",
)
PORT = Hazard(
    "port-mismatch",
    "error",
    "The webhook's port leads nowhere.",
    cause="The ports of the webhook, the Service and the container do not line up.",
    repair="Make the webhook's port the Service's port, and its targetPort the one that the server "
    "listens on.",
)
UNDECLARED = Hazard(
    "port-undeclared",
    "info",
    "No selected container declares or mentions the target port.",
    cause="The server may listen on a default port that the chart does not declare.",
    repair="Nothing, if calls succeed. Otherwise correct targetPort.",
)
CLOSED = Hazard(
    "network-policy-closes-port",
    "warning",
    "A NetworkPolicy of the release closes the webhook's port.",
    cause="A policy isolates the server's pods, and no ingress rule has the webhook's port.",
    repair="Add an ingress rule for that port, open to the API server.",
)
KUBELET = Hazard(
    "kubelet-port",
    "error",
    "The server is on the host's network, on the kubelet's port.",
    cause="With hostNetwork, port 10250 is the kubelet's, so the kubelet takes the calls.",
    repair="Give the server another port in the chart's values, such as 10260.",
)
HAZARDS = (MISSING, NO_PODS, WRONG_PODS, PORT, UNDECLARED, CLOSED, KUBELET)
FATAL_TO_CALLS = (NO_PODS, WRONG_PODS, PORT, CLOSED, KUBELET)
_KUBELET_PORT = 10250


def problems(
    release: Release, ref: ServiceRef, place: Field, known_servers: list[Workload], listen_port: str
) -> Iterator[Problem]:
    """What would keep calls to a Service from reaching the webhook's server.

    A missing Service is reported at `place`. `known_servers` and `listen_port` are the servers and
    their port where an operator's flags give them, and are otherwise empty.
    """
    if ref.is_api_server:
        return
    rendered = release.find("Service", ref.name, ref.namespace)
    if not rendered:
        message = (
            "The Service is not in the render, so every call fails unless another release "
            "provides it."
        )
        yield MISSING.at(place, message, "Check the Service's name and namespace.")
    # Many webhooks share one Service, so each route is followed once.
    by_route, route = release.analysis(_problems_by_route), (ref, tuple(known_servers), listen_port)
    if route not in by_route:
        found: list[Problem] = []
        for service in rendered:
            found += _service_problems(release, service, ref.port, known_servers, listen_port)
        by_route[route] = [*found, *kubelet_port_problems(release, ref)]
    yield from by_route[route]


def _problems_by_route(
    release: Release,
) -> dict[tuple[ServiceRef, tuple[Workload, ...], str], list[Problem]]:
    """An empty cache for `problems`. `Release.analysis` keeps one for each release."""
    return {}


def kubelet_port_problems(release: Release, ref: ServiceRef) -> Iterator[Problem]:
    """A problem for each server on the host's network that uses the kubelet's port."""
    for service in release.find("Service", ref.name, ref.namespace):
        for server in release.selected_by(service):
            on_host = server.pod / "hostNetwork"
            if on_host.value and pod_port(service, ref.port, server) == _KUBELET_PORT:
                message = (
                    f"On the host's network, port {_KUBELET_PORT} is the kubelet's, so calls reach "
                    "the kubelet and fail."
                )
                yield KUBELET.at(on_host, message)


def pod_port(service: Resource, port: int, server: Workload) -> int | None:
    """The number of the container port that a Service's port leads to on a server, or None."""
    if (entry := port_of(service, port)) is None:
        return None
    target = entry.as_str("targetPort") or str(port)
    numbers_by_name = {
        declared.as_str("name"): declared.as_str("containerPort") for declared in server.ports
    }
    number = numbers_by_name.get(target, target)
    return int(number) if number.isdecimal() else None


def _service_problems(
    release: Release,
    service: Resource,
    service_port: int,
    known_servers: list[Workload],
    listen_port: str,
) -> Iterator[Problem]:
    """The problems of one Service: it lacks the port, or leads to the wrong pods."""
    spec = service / "spec"
    if (spec / "type").text() == "ExternalName":
        return
    port = port_of(service, service_port)
    if port is None:
        message = f"The Service has no port {service_port}, so every call to the webhook fails."
        yield PORT.at(spec / "ports", message, "Make the Service's port and the webhook's agree.")
    elif (spec / "selector").mapping():
        yield from _pod_problems(
            release, service, port / "targetPort" or port / "port", known_servers, listen_port
        )


def _pod_problems(
    release: Release,
    service: Resource,
    target: Field,
    known_servers: list[Workload],
    listen_port: str,
) -> Iterator[Problem]:
    """The problems between a Service's selector and targetPort and the pods that it selects."""
    selector = service / "spec" / "selector"
    selected = release.selected_by(service)
    if not selected and _self_labelling(release, service):
        return
    if not selected or any(workload not in selected for workload in known_servers):
        message = "The Service selects no pod that serves the webhook, so every call fails."
        yield NO_PODS.at(selector, message)
        return
    serving = [workload for workload in selected if _listens_on(workload, target.as_str())]
    is_named_port = not target.as_str().isdigit()
    if (is_named_port and not serving) or (
        listen_port.isdigit() and not is_named_port and listen_port != target.as_str()
    ):
        message = (
            f"No selected container listens on the targetPort {target.as_str()}, "
            "so every call fails."
        )
        yield PORT.at(target, message, "Make targetPort match the port that the server listens on.")
        return
    for workload in serving or selected:
        for policy in network_policies.blocking_policies(release, workload, target.as_str()):
            yield CLOSED.at(
                policy / "spec" / "ingress",
                f"No NetworkPolicy of the release admits traffic to the port {target.as_str()} of "
                f"{workload.resource.title}, so calls cannot succeed where policies are enforced.",
            )
    # A port need not be declared, so its absence counts only beside a pod that declares it.
    if not (known_servers or serving) and all(_declared_ports(workload) for workload in selected):
        message = (
            f"The selected containers declare ports, but none is the targetPort {target.as_str()}, "
            "so calls may fail."
        )
        yield UNDECLARED.at(
            target, message, "Make targetPort match the port that the server listens on."
        )
    serving = (
        known_servers
        or serving
        or [
            workload
            for workload in selected
            if any(server_secrets.secrets_of(release, workload, workload.namespace))
        ]
    )
    for workload in selected:
        # A named port that a pod lacks keeps that pod out of the endpoints.
        if serving and workload not in serving and not is_named_port:
            message = (
                f"The Service also sends calls to {workload.resource.title}, which does not "
                "serve the webhook, so some fail."
            )
            yield WRONG_PODS.at(selector, message)


def servers(release: Release, ref: ServiceRef | None) -> list[Workload]:
    """The workloads that a Service selects, or will select once they label their own pods.

    A Service without a selector shows no pods. Its server is then the controller that is passed the
    name of the webhook configuration.
    """
    if ref is None:
        return []
    found = release.find("Service", ref.name, ref.namespace)
    if found and not any((service / "spec" / "selector").mapping() for service in found):
        return release.analysis(_controllers).get(ref, [])
    return release.backends_of(ref) or [
        workload for service in found for workload in _self_labelling(release, service)
    ]


def _controllers(release: Release) -> dict[ServiceRef, list[Workload]]:
    """By Service, the long-running workloads that name a configuration which calls it."""
    found: dict[ServiceRef, list[Workload]] = {}
    for configuration, webhooks in release.webhooks_of.items():
        controllers = [
            container.workload
            for container in release.containers_by_configured_name.get(configuration.name, ())
        ]
        for service in {webhook.service for webhook in webhooks if webhook.service}:
            found.setdefault(service, []).extend(
                workload for workload in controllers if not workload.is_job
            )
    return found


def _self_labelling(release: Release, service: Resource) -> list[Workload]:
    """The workloads that have a part of a Service's labels, and may patch pods.

    A leader may add the remaining label to its own pod.
    """
    wanted, found = (service / "spec" / "selector").as_str_map(), []
    for workload in release.workloads.values():
        shared = wanted.keys() & workload.labels.keys()
        labels_agree = shared and all(wanted[key] == workload.labels[key] for key in shared)
        if labels_agree and release.analysis(Permissions).allows(
            workload, "", "pods", "patch", "update"
        ):
            found.append(workload)
    return found


def _declared_ports(workload: Workload) -> list[str]:
    """The names and numbers of a workload's container ports."""
    return [port.as_str(key) for port in workload.ports for key in ("name", "containerPort")]


def _listens_on(workload: Workload, port: str) -> bool:
    """Whether a workload declares a port, or names it in an argument or environment variable."""
    if port in _declared_ports(workload):
        return True
    settings = [arg for container in workload.containers for arg in container.args]
    settings += [
        value for container in workload.containers for value in container.env_values.values()
    ]
    return port.isdigit() and any(
        text == port or text.endswith((f"={port}", f":{port}")) for text in settings
    )


def lacks_operators_service(release: Release, operator: Operator) -> bool:
    """Whether the Service that an operator's flags name is missing from the render."""
    service = operator.service
    if not service.name or "$(" in service.name:
        return False
    return service.namespace not in namespaces_of_operators_service(release, operator)


def namespaces_of_operators_service(release: Release, operator: Operator) -> set[str]:
    """The namespaces in which the render has a Service with the name in an operator's flags."""
    named = (
        service for service in release.of_kind("Service") if service.name == operator.service.name
    )
    found = {release.namespace_of(service) or operator.service.namespace for service in named}
    # Without a namespace in the flags or the render, any Service of that name may be the one.
    return found | {""} if found and not operator.service.namespace else found
