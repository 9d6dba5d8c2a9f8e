"""Finds namespaces in which an operator runs jobs, but for which its webhook is not called."""

from collections.abc import Iterator

from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.checks import job_namespaces
from postrender.cluster import builtin
from postrender.cluster.kubectl import ApiError
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands
from postrender.hazards import doctor as hazards
from postrender.kube import kinds
from postrender.kube.selectors import Labels, Selector, labels_matching, matches
from postrender.kube.webhooks import Webhook


def problems(snapshot: Snapshot, endpoint: WebhookEndpoint, webhook: Webhook) -> Iterator[Problem]:
    """Reports each job namespace that the webhook's namespaceSelector does not match."""
    selector, place = webhook.coverage.namespaces, webhook.field / "namespaceSelector"
    if not selector:
        return
    try:
        labels_by_namespace = dict(_job_namespaces(snapshot, endpoint, webhook))
    except ApiError as error:
        message = f"Could not check that the selector covers the operator's jobs: {error}."
        yield hazards.SKIPPED.at(place, message, "Run again as a user who may list them.")
        return
    jobs = snapshot.release.profile_of(webhook.resource).jobs
    advice = jobs.advice if jobs and not snapshot.registrars(endpoint) else ""
    for name, labels in labels_by_namespace.items():
        if not matches(selector, labels):
            yield job_namespaces.MISSED.at(
                place,
                f"The operator has jobs in {name}, which the namespace selector misses, so their "
                "pods are admitted unchanged.",
                _remedy(snapshot, name, labels, selector, advice),
            )


def _job_namespaces(
    snapshot: Snapshot, endpoint: WebhookEndpoint, webhook: Webhook
) -> Iterator[tuple[str, Labels]]:
    """The name and labels of each namespace that the webhook should cover.

    They are those that the operator's flags name. If the flags name none, they are those that hold
    its custom resources and that no other install's webhook covers.
    """
    connection, operators = snapshot.connection, snapshot.registrars(endpoint)
    watched = {operator.watched_namespace_flag.value for operator in operators} - {""}
    with_resources = set()
    if not watched:
        profiles = [operator.container.profile for operator in operators]
        profiles.append(snapshot.release.profile_of(webhook.resource))
        for crd_name in {name for profile in profiles for name in profile.custom_resources}:
            with_resources |= snapshot.namespaces_holding(crd_name)
    release = snapshot.release
    for name in sorted(watched | with_resources):
        if namespace := connection.get(builtin.NAMESPACES, "", name):
            labels = namespace["metadata"].get("labels", {})
            if name in watched or (
                job_namespaces.may_run_in(release, webhook, name, labels)
                and not any(
                    matches(peer.coverage.namespaces, labels)
                    for peer in _other_installs_webhooks(release, webhook)
                )
            ):
                yield name, labels


def _other_installs_webhooks(release: Release, webhook: Webhook) -> Iterator[Webhook]:
    """The webhooks of other installs of the same operator, in any version.

    To cover their namespaces too would mutate pods twice.
    """
    custom_resources = set(release.profile_of(webhook.resource).custom_resources)
    for other in release.webhooks:
        is_alike = other.name == webhook.name or not custom_resources.isdisjoint(
            release.profile_of(other.resource).custom_resources
        )
        if is_alike and other.service != webhook.service:
            yield other


def _remedy(snapshot: Snapshot, name: str, labels: Labels, selector: Selector, advice: str) -> str:
    """The command that labels a namespace to match, or advice if the selector lists names."""
    wanted = labels_matching(selector, labels)
    if wanted.get(kinds.NAME_LABEL) != labels.get(kinds.NAME_LABEL):
        return (
            advice
            or f"Add {name} to the job namespaces in the chart's values, or widen its selector."
        )
    changes = [f"{key}={value}" for key, value in wanted.items() if labels.get(key) != value]
    changes += [f"{key}-" for key in labels if key not in wanted]
    return commands.in_order(
        commands.run(snapshot, "label", "--overwrite", f"namespace/{name}", *changes)
    )
