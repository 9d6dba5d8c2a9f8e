"""`postrender helm rollback`: stops where Helm would break the webhook, and keeps live values."""

import shlex
from datetime import UTC, datetime

from postrender.analysis import failure_policies
from postrender.cluster import reader
from postrender.cluster.helm_history import History
from postrender.cluster.kubectl import ApiError
from postrender.deploy import plan, rollback_plan
from postrender.deploy.rollback_plan import Rollback
from postrender.deploy.session import Session
from postrender.errors import HostError, RefusalError
from postrender.hosts.helm.arguments import Argument, positionals
from postrender.hosts.helm.invocation import Invocation
from postrender.kube.managers import ReleaseRef
from postrender.rules.live_release import opt_in_rules


def run(session: Session) -> int:
    """Rolls the release back, and returns Helm's exit status."""
    call = session.call
    try:
        history = session.history()
        number = _revision_to_return_to(session, history)
        target, current = history.render_of(number), history.render_of(history.revision)
    except (ApiError, HostError) as error:
        raise HostError(f"cannot check the rollback, so nothing was changed: {error}") from None
    if not history.stored(number):
        # Helm explains what is wrong with the release's name or the revision.
        return call.run()
    call = call.with_flags(Argument("", call.release), Argument("", str(number)), without=[""])
    replaces = call.has("force", "force-replace")
    writes = plan.Plan()
    try:
        wanted = rollback_plan.objects_to_read(current, target)
        in_cluster = reader.objects(session.connection, wanted, target)
    except ApiError as error:
        if rollback_plan.may_clear_ca(current, target, replaces=replaces):
            raise RefusalError(
                f"revision {number} has no CA for its webhook, and the live one cannot be read "
                f"({error}). Nothing was changed. Go back by an upgrade: "
                + _upgrade_command(call, history, number)
            ) from None
        session.announce(f"warning: could not check the rollback against the cluster ({error})")
    else:
        owner = ReleaseRef(call.release, call.namespace)
        helm_adopts = bool(wanted) and call.helm.adopts_in_rollback()
        rollback = Rollback(current, target, in_cluster, owner, helm_adopts)
        _require_a_way_back(session, rollback, history, number)
        asked = call.value("server-side", "auto")
        server_side = history.is_server_side(number) if asked == "auto" else asked != "false"
        now = datetime.now(UTC).isoformat(timespec="seconds")
        writes = rollback.plan(replaces=replaces, server_side=server_side, time=now)
        if server_side and not call.has("force-conflicts"):
            _require_no_conflict(rollback, writes)
        if failed := history.failed_since():
            # Helm rolls back from the last revision, so it forgets the deployed one too.
            earlier = [history.render, *failed]
            left = plan.left_by_failed_revisions(earlier, target, owner)
            policies = plan.forgotten_policies(earlier, target, owner)
            writes = writes._replace(after=[*writes.after, *left, *policies])
    status = _run_with_writes(session, call, writes)
    if not status and (names := rollback_plan.reopened(history.render, target)):
        session.announce(
            f"revision {number} has failurePolicy: Ignore for {', '.join(names)}, so a failed "
            "call admits the request unchanged. The next deploy through postrender can set Fail."
        )
    return status


def _revision_to_return_to(session: Session, history: History) -> int:
    """The revision that the command names, or else the newest earlier one that succeeded.

    It is 0 if the argument is no number, or there is no earlier revision. Raises if no earlier one
    has succeeded.
    """
    _, *revisions = positionals(session.call.arguments) or [""]
    if revisions not in ([], ["0"]):
        return int(revisions[0]) if len(revisions) == 1 and revisions[0].isdecimal() else 0
    if history.revision <= 1:
        return 0
    if not (number := history.last_successful()):
        raise RefusalError(
            "no earlier revision of the release has succeeded. Nothing was changed. To return to "
            "a failed one, give its number"
        )
    if number != history.revision - 1:
        session.announce(f"going back to revision {number}, the last one that succeeded")
    return number


def _run_with_writes(session: Session, call: Invocation, writes: plan.Plan) -> int:
    """Runs Helm's rollback with the planned writes before, during and after it."""
    if call.dry_run:
        for line in writes.lines():
            session.announce(line)
        return call.run()
    status = None
    with session.applier.around_helm(writes, has_succeeded=lambda: status == 0):
        status = call.run()
    if not status:
        for write in writes.after:
            session.applier.apply_or_warn(write)
    return status


def _require_a_way_back(
    session: Session, rollback: Rollback, history: History, number: int
) -> None:
    """Stops a rollback that would leave the webhook broken, and gives the command that works."""
    call = session.call
    needs = [each.title for each in rollback.missing_permissions()]
    needs += [f"its CA in {each.title}" for each in rollback.holders_of_lost_ca()]
    needs += [f"a new certificate in Secret/{n}" for n in rollback.secrets_for_another_service()]
    if needs:
        raise RefusalError(
            f"revision {number} needs {needs[0]}, which a rollback cannot give it. Nothing was "
            f"changed. Go back by an upgrade: {_upgrade_command(call, history, number)}"
        )
    if not call.has("force-conflicts") and (secrets := rollback.secrets_in_the_way()):
        raise RefusalError(
            f"the rollback would stop half way at {secrets[0].title}, which the running server has "
            "made. Nothing was changed. Roll back again after: "
            + secrets[0].delete_command(session.settings.host)
        )


def _require_no_conflict(rollback: Rollback, writes: plan.Plan) -> None:
    """Stops a rollback that Helm would apply to the certificate, and not to the caBundle."""
    if conflicts := rollback.conflicts_that_keep_a_wrong_ca(writes):
        field = conflicts[0]
        raise RefusalError(
            f"the rollback would stop half way at {field.resource.title}, and leave it with the "
            f"wrong CA, because another field manager has changed its {field.path[-1]}. Nothing "
            "was changed. To overwrite that change, roll back with --force-conflicts"
        )


def _upgrade_command(call: Invocation, history: History, number: int) -> str:
    """The upgrade that brings back a revision's chart, its values and postrender's options."""
    chart, target = (
        history.stored(number).get("chart", {}).get("metadata", {}),
        history.render_of(number),
    )
    options = [
        option
        for subject in failure_policies.webhooks_by_key(target).values()
        for option in failure_policies.notes_on(subject.resource).get("options", [])
    ]
    used = opt_in_rules.used_by(target)
    options += [f"{rule}.enabled=true" for rule in used]
    left = [rule for rule in opt_in_rules.used_by(history.render) if rule not in used]
    options += [*(f"{rule}.enabled=false" for rule in left), "live-release.reopen=true"]
    values = ["helm", "get", "values", call.release, f"--revision={number}", "--output=yaml"]
    upgrade = ["postrender", "helm", *(f"--option={each}" for each in dict.fromkeys(options))]
    upgrade += ["upgrade", call.release, f"REPOSITORY/{chart.get('name', 'CHART')}"]
    upgrade += [f"--version={chart.get('version', 'VERSION')}", "--values=-"]
    return " | ".join(shlex.join([*each, *call.cluster_flags]) for each in (values, upgrade))
