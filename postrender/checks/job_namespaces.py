"""Finds controllers that run jobs in namespaces for which their webhook is not called."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds, selectors
from postrender.kube.selectors import Labels
from postrender.kube.webhooks import Webhook
from postrender.kube.workloads import Container
from postrender.profiles.facts import Jobs

MISSED = Hazard(
    "job-namespace-missed",
    "warning",
    "The webhook misses a namespace in which its operator runs jobs.",
    cause="The namespace lacks the label that the selector asks for, was added later, or is "
    "chosen by a setting that only the controller follows.",
    check="Compare `kubectl get namespace NAME --show-labels` with the namespaceSelector.",
    repair="Label the namespace, or add it to the job namespaces in the chart's values.",
)
HAZARDS = (MISSED,)


def find(release: Release) -> Iterator[Problem]:
    """Reports each controller whose job namespaces are not all covered by its webhook.

    Installs that share a namespace cannot be told apart, so what any of them covers counts.

    Only a webhook that is limited to namespaces by name is judged. Beside such a webhook, a
    controller that selects its namespaces by label is always reported.
    """
    covered: dict[tuple[Container, Jobs], list[set[str] | None]] = {}
    for webhook in release.webhooks:
        jobs = release.profile_of(webhook.resource).jobs
        if jobs and webhook.coverage.intercepts("", "pods"):
            for controller in _controllers(release, webhook, jobs):
                covered.setdefault((controller, jobs), []).append(
                    _served_namespaces(release, webhook, jobs)
                )
    for (controller, jobs), served in covered.items():
        if None in served:
            continue
        all_served: set[str] = set().union(*filter(None, served))
        listed, flag = _listed_namespaces(controller, jobs), jobs.namespaces_flag
        if selector := controller.setting(jobs.selector_flag):
            where, flag = f"the namespaces that match {selector}", jobs.selector_flag
        elif listed is None:
            where = "every namespace"
        elif listed <= all_served:
            continue
        else:
            where = ", ".join(sorted(listed - all_served))
        message = (
            f"The controller runs jobs in {where}, but the webhook covers only "
            f"{', '.join(sorted(all_served))}. Elsewhere their pods "
            "start unchanged."
        )
        yield MISSED.at(controller.flags.field(flag), message, jobs.advice or MISSED.repair)


def may_run_in(release: Release, webhook: Webhook, name: str, labels: Labels) -> bool:
    """Whether the webhook's controller may run jobs in the namespace of this name and labels.

    It is False only where the controller's flags leave the namespace out.
    """
    jobs = release.profile_of(webhook.resource).jobs
    if not jobs or not (controllers := _controllers(release, webhook, jobs)):
        return True
    for controller in controllers:
        listed = _listed_namespaces(controller, jobs)
        selector = controller.setting(jobs.selector_flag)
        if selector and selectors.matches(selectors.parse(selector) or (), labels):
            return True
        if name in (listed or ()) or (listed is None and not selector):
            return True
    return False


def _controllers(release: Release, webhook: Webhook, jobs: Jobs) -> list[Container]:
    """The containers in the webhook's namespace whose flags say where they run jobs."""
    return [
        container
        for resource, workload in release.workloads.items()
        if webhook.service and release.namespace_of(resource) == webhook.service.namespace
        for container in workload.containers
        if jobs.word in container.args and not workload.is_job
        if container.flags.get(jobs.namespaces_flag) or container.flags.get(jobs.selector_flag)
    ]


def _listed_namespaces(container: Container, jobs: Jobs) -> set[str] | None:
    """The job namespaces in the container's flag, or None for every namespace.

    Go reads the list as CSV, so a pair of quotes is an empty name.
    """
    names = {name.strip('"') for name in container.setting(jobs.namespaces_flag).split(",")}
    return None if "" in names else names


def _served_namespaces(release: Release, webhook: Webhook, jobs: Jobs) -> set[str] | None:
    """The namespaces that the webhook serves, or None if nothing limits them by name.

    Both the selector and the server's own list have to let a namespace through.
    """
    limits = [
        set(term.values)
        for term in webhook.coverage.namespaces
        if term.key == kinds.NAME_LABEL and term.operator == "In"
    ]
    for server in release.backends_of(webhook.service):
        limits += filter(
            None, (_listed_namespaces(container, jobs) for container in server.containers)
        )
    return set.intersection(*limits) if limits else None
