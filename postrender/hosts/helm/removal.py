"""Taking a release back: uninstall, rollback, and what --atomic would have done."""

import shlex
import time
from contextlib import suppress
from functools import partial

from postrender.analysis import policies
from postrender.cluster.helm_history import History
from postrender.cluster.kubectl import Unreadable
from postrender.deploy import blocking, plan, reading, rolling_back
from postrender.deploy.carrying import until
from postrender.deploy.reading import Target
from postrender.deploy.writes import Delete
from postrender.errors import HostError, RefusalError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import Argument, FlagTable, positionals, words
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.session import Session
from postrender.kube import hooks

_SECONDS_TO_FORGET = 5


def _helm(call: Invocation) -> int:
    command = [call.helm.path, call.command, *words(call.arguments)]
    return programs.run(command, capture=False).returncode


def _succeeds(call: Invocation) -> bool:
    return _helm(call) == 0


def uninstall(own: Session) -> int:
    """Then deletes the configurations that call only Services which went with the release."""
    call = own.call
    releases = [own._replace(call=call._replace(release=n)) for n in positionals(call.arguments)]
    try:
        now = reading.objects(own.connection, reading.CONFIGURATIONS, own.carrier.like)
        histories = [each.history() for each in releases]
    except (Unreadable, HostError) as error:
        if not (status := _helm(call)):
            own.announce(f"could not look for webhooks that the release leaves behind ({error})")
        return status
    # Helm deletes what the last revision has, which need not be the deployed one.
    deletes = {
        delete.target: delete
        for each in histories
        for render in (each.render, each.render_of(each.revision))
        for delete in plan.for_uninstall(render, now, (each.name, each.namespace)).after
    }
    status = _helm(call)
    if call.dry_run:
        for line in plan.Plan(after=list(deletes.values())).lines():
            own.announce(line)
        return status
    for delete in deletes.values():
        _delete(own, delete)
    blockers = {
        Target.of(webhook.resource)
        for each in histories
        for webhook in blocking.in_the_way(each.render, now.webhooks, ["DELETE"])
    }
    # Helm itself deletes a configuration of the release, after the objects that it has blocked.
    with suppress(Unreadable):
        if status and any(not each.fetch(own.connection) for each in blockers & deletes.keys()):
            return _finish(releases)
    return status


def _delete(own: Session, delete: Delete) -> None:
    try:
        own.carrier.carry_out(delete)
    except Unreadable as error:
        target = f"{delete.target.collection.kind.lower()}/{delete.target.name}"
        command = shlex.join(["kubectl", "delete", target])
        own.announce(f"warning: could not delete {delete.subject} ({error}). Run: {command}")


def _finish(releases: list[Session]) -> int:
    """The release's own webhook has blocked the uninstall, and is now gone."""
    left = [(own, history) for own in releases if (history := own.history())]
    for own, history in left:
        events = {
            e for each in history.render_of(history.revision).resources for e in hooks.events(each)
        }
        # They have run, and what they need is gone.
        skipped = [Argument("no-hooks", None)] if "pre-delete" in events else []
        call = own.call.with_flags(Argument("", history.name), *skipped, without=[""])
        if history.status != "uninstalling" or events >= hooks.DELETE:
            command = shlex.join(["helm", call.command, *words(call.arguments)])
            own.announce(
                f"the webhook no longer blocks the uninstall. To finish it, run: {command}"
            )
            return 1
        own.announce(
            f"the release's own webhook blocked the uninstall of {history.name}; finishing it"
        )
        # The API server takes a moment to stop calling a deleted webhook.
        if not until(time.monotonic() + _SECONDS_TO_FORGET, partial(_succeeds, call)):
            return 1
    return int(not left)


def rollback(own: Session) -> int:
    """Stops where Helm would leave the webhook broken, and spares what its operator registered."""
    call, given = own.call, ["0", *positionals(own.call.arguments)[1:]][-1]
    try:
        history = own.history()
        number = (int(given) if given.isdecimal() else 0) or history.revision - 1
        target, current = history.render_of(number), history.render_of(history.revision)
        failed = history.failed_since()
        now = reading.objects(own.connection, rolling_back.targets(target), target)
    except (Unreadable, HostError):
        return _helm(call)
    move = rolling_back.Move(current, target, now, adopts=call.helm.major > 3)
    _require_a_way_back(own, move, history, number)
    owner = call.release, call.namespace
    server_side = call.helm.major > 3 and history.is_server_side(number)
    writes = move.plan(owner, replaces=call.has("force", "force-replace"), server_side=server_side)
    writes = writes._replace(after=plan.forgotten(failed, target, owner))
    if call.dry_run:
        for line in writes.lines():
            own.announce(line)
        return _helm(call)
    own.carrier.before_helm(writes.before)
    with own.carrier.during_helm(writes.during):
        status = _helm(call)
    for delete in [] if status else writes.after:
        _delete(own, delete)
    return status


def _require_a_way_back(
    own: Session, move: rolling_back.Move, history: History, number: int
) -> None:
    call = own.call
    needs = [each.title for each in move.lost()]
    needs += [f"its CA in {each.title}" for each in move.stranded()]
    needs += [f"a new certificate in Secret/{name}" for name in move.misnamed()]
    if needs:
        raise RefusalError(
            f"revision {number} needs {needs[0]}, which a rollback cannot give it. Nothing was "
            f"changed. Go back by an upgrade: {_as_upgrade(call, history, number)}"
        )
    for secret in [] if call.has("force-conflicts") else move.in_the_way():
        command = ["kubectl", f"--namespace={secret.namespace}"]
        raise RefusalError(
            f"the rollback would stop half way at {secret.title}, which the running server has "
            "made. Nothing was changed. Roll back again after: "
            + shlex.join([*command, "delete", "secret", secret.name])
        )


def _as_upgrade(call: Invocation, history: History, number: int) -> str:
    """With that revision's values, and the options that closed its webhooks."""
    chart = history.stored(number).get("chart", {}).get("metadata", {})
    subjects = policies.subjects(history.render_of(number)).values()
    options = [o for each in subjects for o in policies.notes_on(each.resource).get("options", [])]
    own = [f"--option={each}" for each in dict.fromkeys([*options, "live-release.reopen=true"])]
    values = ["helm", "get", "values", call.release, f"--revision={number}", "--output=yaml"]
    upgrade = ["postrender", "helm", *own, "upgrade", call.release]
    upgrade += [
        f"REPOSITORY/{chart.get('name')}",
        f"--version={chart.get('version')}",
        "--values=-",
    ]
    return " | ".join(shlex.join([*each, *call.place]) for each in (values, upgrade))


def undo(own: Session, before: History) -> None:
    """As Helm does under --atomic: back to the last good revision, or away if there is none."""
    call = own.call
    if own.history().revision == before.revision:
        return
    is_installed = bool(before) and call.command == "upgrade"
    if is_installed and before.label(before.deployed, "status") == "failed":
        return
    command, undoing = ("rollback", rollback) if is_installed else ("uninstall", uninstall)
    own.announce(f"the deploy has failed, and is undone by `helm {command}`, as you asked")
    known = FlagTable(call.helm.path, command).names - {"wait", "description", "history-max"}
    flags = [argument for argument in call.arguments if argument.flag in known]
    names = [
        Argument("", word) for word in (call.release, str(before.deployed))[: 1 + is_installed]
    ]
    wait = [Argument("wait", None)] * is_installed
    undoing(own._replace(call=call._replace(command=command, arguments=[*names, *flags, *wait])))
