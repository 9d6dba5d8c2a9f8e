"""What a rename means for a release that is already running."""

from collections.abc import Iterator
from functools import partial

from postrender.analysis import fail_closed, ownership
from postrender.analysis.certificates import placeholders
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.resource import Resource
from postrender.kube.webhooks import Webhook
from postrender.rules.fail_closed import owning
from postrender.rules.unique_names.rename_evidence import Name

RENAMED = Hazard(
    "renamed",
    "info",
    "Webhook configurations were renamed.",
    cause="The filter cannot tell a first install from a release that already runs.",
    repair="Nothing on a first install. A release that already runs under the chart's names should "
    "pass --skip unique-names, or use `postrender helm`, which keeps them.",
)
OLD_NAME = Hazard(
    "old-name-remains",
    "info",
    "The configuration under the old name may stay behind.",
    cause="kubectl does not prune, and an operator that is killed does not deregister.",
    repair="Once the new configuration works, delete the old one with the command in the finding.",
)
OLD_BLOCKS = Hazard(
    "old-name-blocks",
    "warning",
    "A fail-closed configuration stays behind under the old name.",
    cause="The release never owned the old configuration, so nothing removes it.",
    repair="Once the new pods run, delete it with the command in the finding. `postrender helm` "
    "does that itself.",
)
CA_GAP = Hazard(
    "rename-ca-gap",
    "info",
    "A renamed, fail-closed webhook has no CA until its controller fills it.",
    cause="A new configuration starts with no caBundle, and the old pods do not know its name.",
    repair="On a running release pass --skip unique-names, or deploy with `postrender helm`, which "
    "keeps the name.",
)
HAZARDS = (RENAMED, OLD_NAME, OLD_BLOCKS, CA_GAP)


def deployed_name(release: Release, name: Name) -> str:
    """The name that the deployed revision has for it, rendered or registered."""
    if (live := release.live) is None:
        return ""
    held: list[Operator | Resource] = [
        *live.deployed.release.operators,
        *live.deployed.release.configurations,
    ]
    return next((each.name for each in held if each.original_name == name.original), "")


def is_held(release: Release, name: Name, wanted: str) -> bool:
    """Whether another install has a configuration of that name."""
    homes = {operator.service.namespace for operator in name.operators}
    homes = homes.union(*map(ownership.pointed_at, name.configurations))
    live = release.live
    return any(live and ownership.other_holder(live, kind, wanted, homes) for kind in name.kinds)


def notes(release: Release, name: Name) -> Iterator[Problem]:
    if (live := release.live) is None:
        yield RENAMED.at(
            name.field,
            "Webhook configurations were renamed, so that a second install cannot take them over.",
            "A release that already runs under the chart's names should pass --skip unique-names.",
        ).step()
        yield _leftover(release, name)
        yield from [] if release.host.takes_over else map(owning.note, name.operators)
    elif live.cluster.kinds_read.issuperset(name.kinds) and (
        live.apply.keeps_values or name.operators
    ):
        # The host removes what stays behind, and the live CA moves with the name.
        return
    elif any(operator.name == name.current for operator in live.deployed.release.operators):
        yield _leftover(release, name)
    elif deployed_name(release, name) != name.current:
        return
    without_ca = [
        webhook
        for configuration in name.rendered
        for webhook in release.webhooks_of[configuration]
        if placeholders.is_placeholder(release, webhook.client / "caBundle")
    ]
    if without_ca:
        yield CA_GAP.at(
            name.field,
            "If this release is running, the renamed configuration has no CA until its controller "
            "fills it in, and rejects requests until then. That can take until new pods are up.",
            "To keep the name, pass --skip unique-names. `postrender helm` keeps it unasked.",
        )._replace(provided=partial(_any_fails_closed, without_ca))


def _any_fails_closed(webhooks: list[Webhook], finished: Release) -> bool:
    closed_later = finished.analysis(fail_closed.closed_by_jobs)
    return any(
        final.fails_closed or final.resource.name in closed_later
        for webhook in webhooks
        for final in finished.webhooks_of.get(webhook.resource, ())
        if final.name == webhook.name
    )


def _leftover(release: Release, name: Name) -> Problem:
    registered = not name.configurations and any(op.fails_closed for op in name.operators)
    hooked = [w for c in name.configurations if hooks.is_hook(c) for w in release.webhooks_of[c]]
    delete = release.host.kubectl_command("delete", "--ignore-not-found")
    if registered or any(webhook.fails_closed for webhook in hooked):
        problem = OLD_BLOCKS.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind and can "
            "block requests, because it fails closed and the release did not own it.",
            f"Once the new pods run: {delete}",
        )
    else:
        problem = OLD_NAME.at(
            name.field,
            "If this release ran under the old name, that configuration stays behind when it is "
            "applied without pruning, or when a self-registering operator did not exit cleanly.",
            f"Once the new one works, and unless another install uses the old: {delete}",
        )
    return problem.step(*ownership.kubectl_names(name.kinds, name.current))
