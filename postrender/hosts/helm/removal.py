"""Taking a release back: uninstall, rollback, and what --atomic would have done."""

import shlex
import time
from functools import partial

from postrender.analysis.ownership import KEEP
from postrender.analysis.rbac import Access
from postrender.analysis.release import Release
from postrender.cluster.helm_history import History
from postrender.cluster.kubectl import Unreadable
from postrender.deploy import plan, reading
from postrender.deploy.carrying import until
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
        now = reading.configurations(own.connection, own.carrier.like)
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
    deleted = [delete for delete in deletes.values() if _delete(own, delete)]
    return _finish(releases) if status and deleted else status


def _delete(own: Session, delete: Delete) -> bool:
    try:
        return own.carrier.carry_out(delete)
    except Unreadable as error:
        target = f"{delete.target.collection.kind.lower()}/{delete.target.name}"
        command = shlex.join(["kubectl", *own.connection.kubectl.flags, "delete", target])
        own.announce(f"warning: could not delete {delete.subject} ({error}). Run: {command}")
        return False


def _finish(releases: list[Session]) -> int:
    """The release's own webhook has blocked the uninstall, and is now gone."""
    for own in releases:
        history = own.history()
        if not history:
            continue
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
    return 0


def rollback(own: Session) -> int:
    """Stops where the webhook's server could not start, and keeps what --force would empty."""
    call = own.call
    try:
        history = own.history()
        now = reading.configurations(own.connection, own.carrier.like)
        given = ["0", *positionals(call.arguments)[1:]][-1]
        number = (int(given) if given.isdecimal() else 0) or history.revision - 1
        target = history.render_of(number)
        lost = _lost_in_rollback(own, history.render_of(history.revision), target)
    except (Unreadable, HostError):
        return _helm(call)
    if lost:
        chart = history.stored(number).get("chart", {}).get("metadata", {})
        values = shlex.join(
            ["helm", "get", "values", call.release, f"--revision={number}", "-oyaml", *call.place]
        )
        upgrade = [
            "postrender",
            "helm",
            "upgrade",
            call.release,
            f"REPOSITORY/{chart.get('name')}",
            f"--version={chart.get('version')}",
            *call.place,
            "--values=-",
        ]
        raise RefusalError(
            f"revision {number} needs {lost[0]}, which only a hook makes, and a rollback runs no "
            f"such hook. Nothing was changed. Go back by an upgrade: {values} | "
            + shlex.join(upgrade)
        )
    emptied = plan.registrations(target) if call.has("force", "force-replace") else []
    writes = plan.Plan(during=plan.restoring(emptied, now, (call.release, call.namespace)))
    if call.dry_run:
        for line in writes.lines():
            own.announce(line)
        return _helm(call)
    with own.carrier.during_helm(writes.during):
        return _helm(call)


def _lost_in_rollback(own: Session, current: Release, target: Release) -> list[str]:
    """What the target's servers need from its hooks, and what is gone or about to be deleted."""
    access, lost = target.analysis(Access), []
    for server, namespace in target.servers.items():
        bindings = access.bindings_of(access.account_of(server))
        roles = [role for binding in bindings for role in access.roles_of(binding)]
        for need in [*target.find("ServiceAccount", server.account, namespace), *bindings, *roles]:
            if hooks.is_hook(need) and {"pre-rollback", "post-rollback"}.isdisjoint(
                hooks.events(need)
            ):
                place = reading.Target.of(need, namespace)
                found = place.fetch(own.connection)
                is_owned = not all(
                    map(hooks.is_hook, current.find(need.kind, need.name, namespace))
                )
                if not hooks.is_short_lived(need) and (
                    not found or (is_owned and not found[0].annotation(KEEP))
                ):
                    lost.append(place.title)
    return lost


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
