"""Has the release own the configuration of an operator that fails closed."""

from collections.abc import Iterator

from postrender.analysis import ownership, restarts
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit

UNOWNED = Hazard(
    "survives-uninstall",
    "warning",
    "Uninstalling leaves a fail-closed webhook behind.",
    cause="The operator made the configuration, so the release does not own it.",
    repair="Deploy with `postrender helm`, or delete the configuration after each uninstall.",
)

OWNED = Hazard(
    "configuration-owned",
    "info",
    "The release now owns a self-registered configuration.",
    cause="postrender added an empty configuration, which the operator fills.",
    repair="If the operator has already registered that name, deploy with `postrender helm`, or "
    "pass --take-ownership to Helm once.",
)
HAZARDS = (UNOWNED, OWNED)


def note(operator: Operator) -> Problem:
    return OWNED.at(
        operator.name_flag.field,
        "The release now owns the operator's configuration, so that uninstall removes it.",
    )


def objection(release: Release, operator: Operator) -> Objection | None:
    """Why the configuration cannot be owned, so that an operator which is open has to stay so."""
    deployed = release.live.deployed.release.operators if release.live else []
    if any(each.name == operator.name and each.fails_closed for each in deployed):
        return None
    for kind in operator.kinds:
        if reason := ownership.obstacle(release, operator, kind, operator.name):
            return Objection(
                f"{reason}, so an uninstall would leave its webhook behind to reject pods",
                "Deploy with kubectl on PATH, as a user who may manage webhook configurations.",
            )
    return None


def own(release: Release, operator: Operator, *, is_asked: bool, blocks: bool) -> Iterator[Outcome]:
    """Adds the empty configurations. `blocks` says that the webhook has `failurePolicy: Fail`."""
    missing = ownership.missing_configurations(release, operator, operator.name)
    place = operator.name_flag.field
    if not missing:
        return
    if release.host.takes_over or is_asked or operator.name != operator.original_name:
        harm = "blocking pods" if blocks else "behind"
        reason = (
            f"a fail-closed operator never deregisters, so uninstall would leave its webhook {harm}"
        )
        notes = [] if release.host.takes_over else [note(operator)]
        yield Fix(UNOWNED, place, reason, missing + _restart(release, operator, blocks), notes)
    else:
        harm = "blocks pods" if blocks else "stays, and each call to it fails"
        problem = UNOWNED.at(
            place,
            f"A fail-closed operator never deregisters, so after an uninstall its webhook {harm}.",
            "Deploy with `postrender helm`, or after uninstalling run: "
            + release.host.kubectl_command("delete"),
        ).step(*ownership.kubectl_names(operator.kinds, operator.name))
        yield problem if blocks else problem.as_advice()


def _restart(release: Release, operator: Operator, blocks: bool) -> list[Edit]:
    """Marks the pod, so that it is replaced when the host removes the configuration again.

    Only a new pod would register it. A changed flag has the same effect, and a configuration that
    `postrender helm` adopts is marked to stay.
    """
    has_new_flags = blocks or operator.name != operator.original_name
    if has_new_flags or (release.live and release.live.is_upgrade):
        return []
    return restarts.restart(operator.workload, "registration", operator.name)
