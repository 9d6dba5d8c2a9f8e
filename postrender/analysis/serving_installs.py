"""Finds the installs of operators whose webhook mutates pods, in a render or in a cluster."""

from collections.abc import Iterator

from postrender.analysis.installs import Install
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import kinds, selectors
from postrender.kube.selectors import Selector, Term
from postrender.kube.webhooks import Coverage, ServiceRef
from postrender.kube.workloads import Container, Workload


def rendered(release: Release) -> list[Install]:
    """The installs in a render: from its webhook configurations and its operators' flags.

    A server that is scaled to zero is left out.
    """
    found = list(registered(release))
    for operator in release.operators:
        if is_running(operator.workload):
            found += of_operator(operator)
    return found


def registered(release: Release, *, with_stopped: bool = False) -> Iterator[Install]:
    """An install for each mutating webhook for pods whose server is among the workloads.

    The server needs a profile that knows its pods. One that is scaled to zero counts only
    `with_stopped`.
    """
    for webhook in release.webhooks:
        service = webhook.service
        if not service or not webhook.is_mutating:
            continue
        if webhook.coverage.intercepts("", "pods"):
            operators = release.operator_workloads_of(service)
            behind = release.backends_of(service) or operators
            servers = [each for each in behind if with_stopped or is_running(each)]
            containers = (container for server in servers for container in server.containers)
            first = next((container for container in containers if container.profile.pods), None)
            if first:
                yield from _install_of(first, service, webhook.resource.name, webhook.coverage)


def operators_with_webhook_off(release: Release) -> list[Operator]:
    """The operators that run with their webhook off, and whose profile knows their pods."""
    found = [
        Operator(container, container.profile.registers)
        for workload in release.workloads.values()
        for container in workload.containers
        if container.profile.registers and container.profile.pods
        if not workload.is_job and is_running(workload)
    ]
    return [operator for operator in found if not operator.enabled]


def of_operator(operator: Operator) -> list[Install]:
    """The install that an operator's flags describe, if its profile knows its pods."""
    return list(
        _install_of(
            operator.container, operator.service, operator.configuration_name, operator.coverage
        )
    )


def is_running(workload: Workload) -> bool:
    """Whether a workload is not scaled to zero."""
    return workload.replicas > 0


def _install_of(
    container: Container, service: ServiceRef, configuration: str, coverage: Coverage
) -> Iterator[Install]:
    """The install that a container serves, if its profile knows its pods.

    The webhook's selectors are narrowed by the container's flags, since the server ignores pods
    outside its watched namespaces and its label filter.
    """
    profile = container.profile
    if profile.pods is None:
        return
    watched: list[str] = []
    applications: Selector = ()
    if profile.registers:
        watched = [container.setting(profile.registers.watched_namespace_flag)]
        applications = selectors.parse(container.setting(profile.registers.filter_flag)) or ()
    elif profile.jobs:
        watched = [
            name.strip('"') for name in container.setting(profile.jobs.namespaces_flag).split(",")
        ]
    namespaces = coverage.namespaces
    if watched and all(watched):
        namespaces += (Term(kinds.NAME_LABEL, "In", tuple(watched)),)
    yield Install(profile.pods, service, configuration, namespaces, applications, coverage.objects)
