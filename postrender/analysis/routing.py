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
    release: Release, ref: ServiceRef, place: Field, known: list[Workload], listens: str
) -> Iterator[Problem]:
    """`known` and `listens` are the servers and their port, where flags tell them."""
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
    by_route, route = release.analysis(_problems_by_route), (ref, tuple(known), listens)
    if route not in by_route:
        found: list[Problem] = []
        for service in rendered:
            found += _service(release, service, ref.port, known, listens)
        by_route[route] = [*found, *at_the_kubelet(release, ref)]
    yield from by_route[route]


def _problems_by_route(
    release: Release,
) -> dict[tuple[ServiceRef, tuple[Workload, ...], str], list[Problem]]:
    """What `problems` has found so far, by Service, known servers and their port."""
    return {}


def at_the_kubelet(release: Release, ref: ServiceRef) -> Iterator[Problem]:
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
    """Where the Service's port leads on that server."""
    if (entry := port_of(service, port)) is None:
        return None
    target = entry.as_str("targetPort") or str(port)
    named = {each.as_str("name"): each.as_str("containerPort") for each in server.ports}
    return int(number) if (number := named.get(target, target)).isdecimal() else None


def _service(
    release: Release, service: Resource, number: int, known: list[Workload], listens: str
) -> Iterator[Problem]:
    spec = service / "spec"
    if (spec / "type").text() == "ExternalName":
        return
    port = port_of(service, number)
    if port is None:
        message = f"The Service has no port {number}, so every call to the webhook fails."
        yield PORT.at(spec / "ports", message, "Make the Service's port and the webhook's agree.")
    elif (spec / "selector").mapping():
        yield from _pods(release, service, port / "targetPort" or port / "port", known, listens)


def _pods(
    release: Release, service: Resource, target: Field, known: list[Workload], listens: str
) -> Iterator[Problem]:
    selector = service / "spec" / "selector"
    selected = release.selected_by(service)
    if not selected and _self_labelling(release, service):
        return
    if not selected or any(workload not in selected for workload in known):
        message = "The Service selects no pod that serves the webhook, so every call fails."
        yield NO_PODS.at(selector, message)
        return
    serving = [workload for workload in selected if _listens(workload, target.as_str())]
    by_name = not target.as_str().isdigit()
    if (by_name and not serving) or (
        listens.isdigit() and not by_name and listens != target.as_str()
    ):
        message = (
            f"No selected container listens on the targetPort {target.as_str()}, "
            "so every call fails."
        )
        yield PORT.at(target, message, "Make targetPort match the port that the server listens on.")
        return
    for workload in serving or selected:
        for policy in network_policies.closing(release, workload, target.as_str()):
            yield CLOSED.at(
                policy / "spec" / "ingress",
                f"No NetworkPolicy of the release admits traffic to the port {target.as_str()} of "
                f"{workload.resource.title}, so calls cannot succeed where policies are enforced.",
            )
    # A port need not be declared, so its absence counts only beside a pod that declares it.
    if not (known or serving) and all(_declared(workload) for workload in selected):
        message = (
            f"The selected containers declare ports, but none is the targetPort {target.as_str()}, "
            "so calls may fail."
        )
        yield UNDECLARED.at(
            target, message, "Make targetPort match the port that the server listens on."
        )
    serving = (
        known
        or serving
        or [w for w in selected if any(server_secrets.secrets_of(release, w, w.namespace))]
    )
    for workload in selected:
        # A named port that a pod lacks keeps that pod out of the endpoints.
        if serving and workload not in serving and not by_name:
            message = (
                f"The Service also sends calls to {workload.resource.title}, which does not "
                "serve the webhook, so some fail."
            )
            yield WRONG_PODS.at(selector, message)


def servers(release: Release, ref: ServiceRef | None) -> list[Workload]:
    """Those that the Service selects, or will select once they have labelled themselves.

    A Service without a selector shows no pods. Its server is then the controller that is told the
    name of the webhook configuration.
    """
    if ref is None:
        return []
    found = release.find("Service", ref.name, ref.namespace)
    if found and not any((each / "spec" / "selector").mapping() for each in found):
        return release.analysis(_controllers).get(ref, [])
    return release.backends_of(ref) or [w for each in found for w in _self_labelling(release, each)]


def _controllers(release: Release) -> dict[ServiceRef, list[Workload]]:
    """By Service, the long-running workloads that are told of a configuration which calls it."""
    found: dict[ServiceRef, list[Workload]] = {}
    for configuration, webhooks in release.webhooks_of.items():
        told = [
            container.workload
            for container in release.containers_by_configured_name.get(configuration.name, ())
        ]
        for service in {webhook.service for webhook in webhooks if webhook.service}:
            found.setdefault(service, []).extend(each for each in told if not each.is_job)
    return found


def _self_labelling(release: Release, service: Resource) -> list[Workload]:
    """A leader may add the label that the Service still lacks to its own pod."""
    wanted, found = (service / "spec" / "selector").as_str_map(), []
    for workload in release.workloads.values():
        shared = wanted.keys() & workload.labels.keys()
        fits = shared and all(wanted[key] == workload.labels[key] for key in shared)
        if fits and release.analysis(Permissions).allows(workload, "", "pods", "patch", "update"):
            found.append(workload)
    return found


def _declared(workload: Workload) -> list[str]:
    return [port.as_str(key) for port in workload.ports for key in ("name", "containerPort")]


def _listens(workload: Workload, port: str) -> bool:
    if port in _declared(workload):
        return True
    settings = [word for container in workload.containers for word in container.args]
    settings += [value for c in workload.containers for value in c.env_values.values()]
    return port.isdigit() and any(
        text.replace("=", ":").rpartition(":")[2] == port for text in settings if port in text
    )


def lacks_operators_service(release: Release, operator: Operator) -> bool:
    service = operator.service
    if not service.name or "$(" in service.name:
        return False
    return service.namespace not in namespaces_of_operators_service(release, operator)


def namespaces_of_operators_service(release: Release, operator: Operator) -> set[str]:
    """The namespaces in which the render has a Service of that name."""
    named = (each for each in release.of_kind("Service") if each.name == operator.service.name)
    found = {release.namespace_of(each) or operator.service.namespace for each in named}
    # Without a namespace in the flags or the render, any Service of that name may be the one.
    return found | {""} if found and not operator.service.namespace else found
