"""Makes a fail-closed operator's webhook configuration part of the release.

Such an operator never deletes what it has registered, so only the release's uninstall can.
"""

from collections.abc import Iterator

from postrender.analysis import deployed, ownership, restarts
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Edit

UNOWNED = Hazard(
    "survives-uninstall",
    "warning",
    "Uninstalling leaves a fail-closed webhook behind.",
    cause="The operator created the webhook configuration, so it is not part of the release.",
    repair="Deploy with `postrender helm`, or delete the webhook configuration after each "
    "uninstall.",
)

OWNED = Hazard(
    "configuration-owned",
    "info",
    "The release now includes a self-registered webhook configuration.",
    cause="postrender added an empty webhook configuration, which the operator fills.",
    repair="If the operator has already registered that name, deploy with `postrender helm`, or "
    "pass --take-ownership to Helm once.",
)
HAZARDS = (UNOWNED, OWNED)


def ownership_note(operator: Operator) -> Problem:
    """The note that the release now includes the operator's webhook configuration."""
    return OWNED.at(
        operator.name_flag.field,
        "The release now owns the operator's webhook configuration, so that uninstall removes it.",
    )


def objection(release: Release, operator: Operator) -> Objection | None:
    """Why the release cannot own the webhook configuration, so the operator has to fail open.

    There is no objection to an operator that already fails closed in the deployed revision.
    """
    if deployed.fails_closed(release, operator):
        return None
    for kind in operator.kinds:
        if reason := ownership.adoption_obstacle(
            release, operator, kind, operator.configuration_name
        ):
            return Objection(
                f"{reason}, so an uninstall would leave its webhook behind to reject pods",
                "Deploy with kubectl on PATH, as a user who may manage webhook configurations.",
            )
    return None


def add_to_release(
    release: Release, operator: Operator, *, is_asked: bool, has_fail_policy: bool
) -> Iterator[Outcome]:
    """Adds an empty webhook configuration for the operator to fill, or warns that it is missing.

    Helm refuses to apply over an object that the operator has already created. So it is added only
    if the host can adopt such an object, if postrender has renamed it, or if `is_asked`, which is
    the option `own`. `has_fail_policy` is False where an admission policy protects the pods in
    place of Fail.
    """
    missing = ownership.missing_configurations(release, operator, operator.configuration_name)
    place = operator.name_flag.field
    if not missing:
        return
    if release.host.takes_over or is_asked or operator.configuration_name != operator.original_name:
        harm = "blocking pods" if has_fail_policy else "behind"
        reason = (
            f"a fail-closed operator never deregisters, so uninstall would leave its webhook {harm}"
        )
        notes = [] if release.host.takes_over else [ownership_note(operator)]
        yield Fix(
            UNOWNED,
            place,
            reason,
            missing + _restart_on_removal(release, operator, has_fail_policy),
            notes,
        )
    else:
        harm = "blocks pods" if has_fail_policy else "stays, and each call to it fails"
        problem = UNOWNED.at(
            place,
            f"A fail-closed operator never deregisters, so after an uninstall its webhook {harm}.",
            "Deploy with `postrender helm`, or after uninstalling run: "
            + release.host.kubectl_command("delete"),
        ).as_manual_step(*ownership.kubectl_names(operator.kinds, operator.configuration_name))
        yield problem if has_fail_policy else problem.as_advice()


def _restart_on_removal(release: Release, operator: Operator, has_fail_policy: bool) -> list[Edit]:
    """Annotates the pod, so that it is replaced when the host removes the webhook configuration.

    Only a new pod would register the webhook again. A changed flag replaces the pod anyway, and a
    webhook configuration that `postrender helm` adopts is marked to stay.
    """
    has_new_flags = has_fail_policy or operator.configuration_name != operator.original_name
    if has_new_flags or (release.live and release.live.is_upgrade):
        return []
    return restarts.restart(operator.workload, "registration", operator.configuration_name)
