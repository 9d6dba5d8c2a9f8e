"""What a rollout of a webhook's server does to the calls that arrive meanwhile."""

import re
from collections.abc import Iterator

from postrender.analysis import routing
from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube.workloads import Container, Workload

UNPROTECTED = Hazard(
    "rollout-unprotected",
    "info",
    "A fail-closed webhook rejects some requests during each rollout of its server.",
    cause="The server has no readiness probe or no preStop delay, so calls reach a pod that does "
    "not listen yet, or no longer does.",
    repair="Set safe-rollout.enabled=true.",
)
HAZARDS = (UNPROTECTED,)


def unprotected(release: Release, server: Workload) -> Iterator[Problem]:
    """Advice for a server whose rollouts drop calls, if the rule safe-rollout would help."""
    port = release.analysis(serving_ports).get(server)
    container = serving_container(server, port) if port else None
    if container is None or why_pods_cannot_overlap(release, server):
        return
    missing = []
    if not (container.field / "readinessProbe").value and not elects_leader(container):
        missing.append("readiness probe")
    if not (container.field / "lifecycle" / "preStop").value:
        missing.append("preStop delay")
    if missing:
        yield UNPROTECTED.at(
            container.field,
            f"The webhook's server has no {' and no '.join(missing)}, so with failurePolicy: Fail "
            "some requests are rejected during each rollout.",
            f"The rule safe-rollout prevents that. "
            f"{release.host.how_to_set('safe-rollout.enabled=true')}",
        )


def serving_ports(release: Release) -> dict[Workload, int]:
    """Each server that is rolled out, with the port on which its pods take calls."""
    called = [endpoint.service for endpoint in release.analysis(webhook_endpoints)]
    called += [operator.service for operator in release.operators]
    return {
        server: port
        for ref in dict.fromkeys(filter(None, called))
        for service in release.find("Service", ref.name, ref.namespace)
        for server in release.selected_by(service)
        if server.resource.kind != "Pod" and (port := routing.pod_port(service, ref.port, server))
    }


def why_pods_cannot_overlap(release: Release, server: Workload) -> str:
    """Why a server's old and new pod must not run side by side, or "" if they may."""
    if any(container.profile.single_replica for container in server.containers):
        return "each of its pods makes its own CA, so two must not overlap"
    if server.resource.as_str("spec", "strategy", "type") == "Recreate":
        return "its strategy is Recreate, so the old pod stops before the new one starts"
    if (server.pod / "hostNetwork").value or any(
        (port / "hostPort").value for port in server.ports
    ):
        return "it holds a port of its node, so a new pod cannot start beside the old one"
    if any(
        operator.workload is server and not operator.fails_closed for operator in release.operators
    ):
        return "an old pod removes the configuration that the new one has registered"
    return ""


def serving_container(server: Workload, port: int) -> Container | None:
    """The one container that declares the port, or else the pod's only container, or None."""
    running = [container for container in server.containers if "containers" in container.field.path]
    declaring = [
        container
        for container in running
        if any(
            declared.as_str("containerPort") == str(port)
            for declared in (container.field / "ports").items()
        )
    ]
    candidates = declaring or running
    return candidates[0] if len(candidates) == 1 else None


def elects_leader(container: Container) -> bool:
    """Whether a container has a flag for leader election turned on."""
    flags = container.flags.all
    return any(re.search("leader.?elect(ion)?$", flag.name) and flag.is_on for flag in flags)
