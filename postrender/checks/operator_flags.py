"""Finds flags of an operator or its certificate Job that name a namespace it has moved from."""

from collections.abc import Iterator

from postrender.analysis import routing
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.workloads import Container

STALE_NAMESPACE = Hazard(
    "stale-namespace",
    "warning",
    "A flag names another namespace than the one that the operator runs in.",
    cause="kustomize's `namespace` moves objects, and does not change their command lines.",
    repair="Set the namespace when the chart is rendered, or patch the flag.",
)
HAZARDS = (STALE_NAMESPACE,)


def find(release: Release) -> Iterator[Problem]:
    """Reports each flag that looks for a Service or a Secret in the wrong namespace."""
    for operator in release.operators:
        container = operator.container
        if routing.lacks_operators_service(release, operator):
            for found in sorted(routing.namespaces_of_operators_service(release, operator)):
                yield from _stale_flag(
                    container, operator.service_namespace_flag.name, "Service", found
                )
        named = operator.secret_namespace_flag.value
        if not any(release.namespace_of(each) == named for each in release.of_kind("Secret")):
            yield from _stale_flag(
                container,
                operator.secret_namespace_flag.name,
                "operator",
                operator.workload.namespace,
            )
    operator_namespaces = {operator.workload.namespace for operator in release.operators}
    for job in release.workloads.values():
        if not job.is_job or job.namespace not in operator_namespaces:
            continue
        for container in job.containers:
            secret = container.profile.secret
            if secret and container.setting(secret.namespace_flag) not in operator_namespaces:
                yield from _stale_flag(container, secret.namespace_flag, "operator", job.namespace)


def _stale_flag(container: Container, flag: str, subject: str, actual: str) -> Iterator[Problem]:
    """Reports the flag if it names another namespace than `actual`, where the `subject` is."""
    named = container.setting(flag)
    if actual and named != actual and kinds.is_namespace_name(named):
        yield STALE_NAMESPACE.at(
            container.flags.field(flag),
            f"The flag -{flag} names the namespace {named}, but the {subject} is in {actual}.",
            f"Change the flag to {actual}, or render the chart for that namespace.",
        )
