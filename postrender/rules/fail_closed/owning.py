"""Has the release own the configuration of an operator that fails closed."""

from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release

UNOWNED = Hazard(
    "survives-uninstall",
    "warning",
    "Uninstalling leaves a fail-closed webhook behind.",
    cause="The operator made the configuration, so the release does not own it.",
    repair="Set fail-on-error.own=true, or delete the configuration after each uninstall.",
)

OWNED = Hazard(
    "configuration-owned",
    "info",
    "The release now owns a self-registered configuration.",
    cause="postrender added an empty configuration, which the operator fills.",
    repair="If Helm says that it exists, deploy with `postrender helm` or pass --take-ownership "
    "once.",
)


def note(operator: Operator) -> Problem:
    return OWNED.at(
        operator.name_flag.field,
        "The release now owns the operator's configuration, so that uninstall removes it.",
        "If the operator has already registered that name, deploy with `postrender helm`, or pass "
        "--take-ownership to Helm once.",
    )


def objection(release: Release, operator: Operator) -> Objection | None:
    """Why the configuration cannot be owned, so that the operator has to stay open."""
    if release.live and (denied := release.live.forbidden.intersection(operator.kinds)):
        return Objection(
            f"you may not create and patch a {min(denied)}, so an uninstall would leave its "
            "webhook behind to reject pods",
            "Deploy once as a user who may, and give that right to whoever upgrades it later.",
        )
    return None


def own(release: Release, operator: Operator, *, is_asked: bool) -> Iterator[Outcome]:
    missing = ownership.missing_configurations(release, operator, operator.name)
    place = operator.name_flag.field
    if not missing:
        return
    is_renamed = operator.name != operator.original_name
    if is_renamed or is_asked or ownership.is_owned_as_it_is(release, operator):
        reason = (
            "a fail-closed operator never deregisters, so uninstall would leave its webhook "
            "blocking pods"
        )
        yield Fix(UNOWNED, place, reason, missing, [] if release.live else [note(operator)])
    else:
        yield UNOWNED.at(
            place,
            "A fail-closed operator never deregisters, so after an uninstall its webhook blocks "
            "pods.",
            "Set fail-on-error.own=true and deploy with `postrender helm`, or after "
            "uninstalling run: kubectl delete",
        ).step(*ownership.kubectl_names(operator.kinds, operator.name))
