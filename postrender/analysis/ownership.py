"""Lets a release own a self-registered configuration, so that uninstall removes it."""

from collections.abc import Iterable

from postrender.analysis import certificates, restarts
from postrender.analysis.operators import Operator
from postrender.analysis.release import Live, Release
from postrender.kube.managers import owner_of
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import ServiceRef


def missing_configurations(release: Release, operator: Operator, name: str) -> list[Edit]:
    edits = []
    for kind in operator.kinds:
        if release.find(kind, operator.name) or _cannot_be_had(release.live, kind, name):
            continue
        edits.append(operator.empty_configuration(kind, name))
        if release.live and _was_unowned(release.live, kind, name):
            # A rollback then deletes the configuration, and only a new pod registers it again.
            edits += restarts.restart(operator.workload, "registration", name)
    return edits


def _was_unowned(live: Live, kind: str, name: str) -> bool:
    """Whether the deployed operator registers this very name, and its release does not own it."""
    is_registered = any(operator.name == name for operator in live.stored.operators)
    return is_registered and not live.stored.find(kind, name)


def _cannot_be_had(live: Live | None, kind: str, name: str) -> bool:
    """Helm refuses an object that exists and is not marked as the release's."""
    if live is None or live.stored.find(kind, name):
        return False
    if kind not in live.kinds_read:
        return _was_unowned(live, kind, name)
    return not live.may_write and any(not any(owner_of(c)) for c in live.objects.find(kind, name))


def is_owned_as_it_is(release: Release, operator: Operator) -> bool:
    """Whether the release should own the operator's configuration under the name that it has."""
    live = release.live
    if live and any(live.stored.find(kind, operator.name) for kind in operator.kinds):
        return True
    return rename_would_outlive_rollback(release, operator)


def rename_would_outlive_rollback(release: Release, operator: Operator) -> bool:
    """Server-side apply will not write a revision's placeholders over the operator's values.

    A rollback to it stops half way: the operator has its old flags again, and a configuration
    under a new name is not removed. It would reject every request once its CA is stale.
    """
    live = release.live
    if not (live and live.server_side and live.kinds_read.issuperset(operator.kinds)):
        return False
    registered = [c for kind in operator.kinds for c in live.objects.find(kind, operator.name)]
    if not all(calls_only(live.objects, each, [operator.service]) for each in registered):
        return False
    return any(each.name == operator.name for each in live.stored.operators) and any(
        certificates.is_blank(value)
        for used in live.stored.analysis(certificates.webhook_secrets)
        for secret in used.rendered
        for value in certificates.certificate_values(secret)
    )


def calls_only(holder: Release, configuration: Resource, services: Iterable[ServiceRef]) -> bool:
    """Whether each of its webhooks goes to one of these Services, on any port."""
    own = {service[:2] for service in services}
    return all(w.service and w.service[:2] in own for w in holder.webhooks_of[configuration])


def kubectl_names(kinds: tuple[str, ...], name: str) -> list[str]:
    return [f"{kind.lower()}/{name}" for kind in kinds]
