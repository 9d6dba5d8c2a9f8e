"""What a rename means for a release that is already running, and the notes that tell the user."""

from collections.abc import Iterator
from functools import partial

from postrender.analysis import deployed, fail_closed, ownership
from postrender.analysis.certificates import placeholders
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.webhooks import Webhook
from postrender.rules.fail_closed import owning
from postrender.rules.unique_names.rename_evidence import NameGroup

RENAMED = Hazard(
    "renamed",
    "info",
    "Webhook configurations were renamed.",
    cause="postrender did not read the cluster, so it cannot tell a first install from an upgrade.",
    repair="Nothing on a first install. A release that already runs under the chart's names should "
    "pass --skip unique-names, or use `postrender helm`, which keeps them.",
)
OLD_NAME = Hazard(
    "old-name-remains",
    "info",
    "The webhook configuration under the old name may stay behind.",
    cause="kubectl does not prune, and an operator that is killed does not delete what it "
    "registered.",
    repair="Once the new webhook configuration works, delete the old one with the command in the "
    "finding.",
)
OLD_BLOCKS = Hazard(
    "old-name-blocks",
    "warning",
    "A fail-closed webhook configuration stays behind under the old name.",
    cause="The old webhook configuration was never part of the release, so nothing removes it.",
    repair="Once the new pods run, delete it with the command in the finding. `postrender helm` "
    "does that itself.",
)
CA_GAP = Hazard(
    "rename-ca-gap",
    "info",
    "A renamed, fail-closed webhook has no CA until its controller fills it.",
    cause="A new webhook configuration starts with no caBundle, and the old pods do not know its "
    "name.",
    repair="On a running release pass --skip unique-names, or deploy with `postrender helm`, which "
    "keeps the name.",
)
HAZARDS = (RENAMED, OLD_NAME, OLD_BLOCKS, CA_GAP)


def is_used_by_other_install(release: Release, group: NameGroup, name: str) -> bool:
    """Whether another install has a webhook configuration of this name and of the group's kinds."""
    namespaces = {operator.service.namespace for operator in group.operators}
    namespaces = namespaces.union(*map(ownership.referenced_namespaces, group.configurations))
    live = release.live
    return any(live and ownership.other_owner(live, kind, name, namespaces) for kind in group.kinds)


def notes(release: Release, group: NameGroup) -> Iterator[Problem]:
    """What the user should know about a rename: what stays behind, and any time without a CA."""
    if (live := release.live) is None:
        yield RENAMED.at(
            group.field,
            "Webhook configurations were renamed, so that a second install cannot take them over.",
            "A release that already runs under the chart's names should pass --skip unique-names.",
        ).as_manual_step()
        yield _delete_old_name_step(release, group)
        if not release.host.takes_over:
            yield from map(owning.ownership_note, group.operators)
    elif live.cluster.kinds_read.issuperset(group.kinds) and (
        live.apply.keeps_values or group.operators
    ):
        # The host removes what stays behind, and the live CA moves with the name.
        return
    elif deployed.is_registered(release, group.current):
        yield _delete_old_name_step(release, group)
    elif deployed.configuration_name(release, group.original) != group.current:
        return
    without_ca = [
        webhook
        for configuration in group.rendered
        for webhook in release.webhooks_of[configuration]
        if placeholders.is_placeholder(release, webhook.client / "caBundle")
    ]
    if without_ca:
        yield CA_GAP.at(
            group.field,
            "If this release is running, the renamed webhook configuration has no CA until its "
            "controller fills it in, and rejects requests until then. That can take until new pods "
            "are up.",
            "To keep the name, pass --skip unique-names. `postrender helm` keeps it by default.",
        )._replace(report_if=partial(_any_fails_closed, without_ca))


def _any_fails_closed(webhooks: list[Webhook], finished: Release) -> bool:
    """Whether one of the webhooks fails closed after the last rule, or will once a Job has run."""
    set_to_fail_by_jobs = finished.analysis(fail_closed.set_to_fail_by_jobs)
    return any(
        final.fails_closed or final.resource.name in set_to_fail_by_jobs
        for webhook in webhooks
        for final in finished.webhooks_of.get(webhook.resource, ())
        if final.name == webhook.name
    )


def _delete_old_name_step(release: Release, group: NameGroup) -> Problem:
    """The step that tells the user to delete the webhook configuration under the old name."""
    registered = not group.configurations and any(
        operator.fails_closed for operator in group.operators
    )
    in_hooks = [
        webhook
        for each in group.configurations
        if hooks.is_hook(each)
        for webhook in release.webhooks_of[each]
    ]
    delete = release.host.kubectl_command("delete", "--ignore-not-found")
    if registered or any(webhook.fails_closed for webhook in in_hooks):
        problem = OLD_BLOCKS.at(
            group.field,
            "If this release ran under the old name, that webhook configuration stays behind and "
            "can block requests, because it fails closed and the release did not own it.",
            f"Once the new pods run: {delete}",
        )
    else:
        problem = OLD_NAME.at(
            group.field,
            "If this release ran under the old name, that webhook configuration stays behind when "
            "it is applied without pruning, or when a self-registering operator did not exit "
            "cleanly.",
            f"Once the new one works, and unless another install uses the old: {delete}",
        )
    return problem.as_manual_step(*ownership.kubectl_names(group.kinds, group.current))
