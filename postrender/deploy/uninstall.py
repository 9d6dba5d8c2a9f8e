"""`postrender helm uninstall`: also removes the webhook configurations that Helm leaves behind."""

import time
from contextlib import suppress
from itertools import chain

from postrender.analysis import inventory
from postrender.cluster import reader
from postrender.cluster.helm_history import History
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import ObjectRef
from postrender.deploy import plan, waiting
from postrender.deploy.session import Session
from postrender.deploy.writes import Delete, DeletePolicy
from postrender.errors import HostError
from postrender.hosts.helm.arguments import Argument, positionals
from postrender.kube import hooks
from postrender.kube.managers import ReleaseRef

# The API server takes a moment to stop calling a deleted webhook.
_SECONDS_TO_FORGET = 5


def run(session: Session) -> int:
    """Uninstalls the releases that the command names, and returns Helm's exit status."""
    call = session.call
    releases = [
        session._replace(call=call._replace(release=name)) for name in positionals(call.arguments)
    ]
    try:
        in_cluster = reader.objects(session.connection, reader.CONFIGURATIONS, session.empty)
        histories = [each.history() for each in releases]
    except (ApiError, HostError) as error:
        if not (status := call.run()):
            session.announce(f"could not look for webhooks that the release leaves ({error})")
        return status
    # Helm deletes what the last revision has, which need not be the deployed one.
    found = [
        plan.for_uninstall(revision, in_cluster, ReleaseRef(history.name, history.namespace))
        for history in histories
        for revision in (history.render, history.render_of(history.revision))
    ]
    ours = {delete.target: delete for each in found for delete in each.ours}
    leftovers = {delete.target: delete for each in found for delete in each.others} | ours
    # A rollback can bring the release back, and would not make the configuration again.
    deletes = [] if call.has("keep-history") else list(ours.values())
    policies = [_forgotten_policies(history) for history in histories]
    status = call.run()
    if call.dry_run:
        for line in plan.Plan(after=[*deletes, *chain(*policies)]).lines():
            session.announce(line)
        return status
    for delete in leftovers.values():
        if delete in deletes:
            session.applier.apply_or_warn(delete)
        else:
            _name_if_orphaned(session, delete)
    if status:
        blockers = {
            ObjectRef.of(webhook.resource)
            for history in histories
            for webhook in inventory.blocking_webhooks(
                history.render, in_cluster.webhooks, ["DELETE"]
            )
        }
        # Helm itself deletes a configuration of the release, after the objects that it has blocked.
        with suppress(ApiError):
            if any(not each.fetch(session.connection) for each in blockers & ours.keys()):
                status = _finish(releases)
    for release, forgotten in zip(releases, policies, strict=True):
        if forgotten and (not status or _is_uninstalled(release)):
            for policy in forgotten:
                session.applier.apply_or_warn(policy)
    return status


def _forgotten_policies(history: History) -> list[DeletePolicy]:
    """Deletes of the release's admission policies that its last revision does not hold."""
    return plan.forgotten_policies(
        [history.render, *history.failed_since()],
        history.render_of(history.revision),
        ReleaseRef(history.name, history.namespace),
    )


def _is_uninstalled(release: Session) -> bool:
    """Whether the release is known to be gone.

    Helm can remove it and still fail: on a post-delete hook, or on another release in the command.
    """
    try:
        return not release.history()
    except HostError:
        return False


def _name_if_orphaned(session: Session, leftover: Delete) -> None:
    """Gives the command that deletes a webhook configuration which has outlived its Services."""
    with suppress(ApiError):
        has_services = any(service.fetch(session.connection) for service in leftover.reads)
        if not has_services and leftover.target.fetch(session.connection):
            command = leftover.target.delete_command(session.settings.host)
            session.announce(
                f"warning: {leftover.target.title} stays, and calls a Service that is gone. If "
                f"nothing else needs it, run: {command}"
            )


def _finish(releases: list[Session]) -> int:
    """Uninstalls again, after the release's own webhook has blocked the first try and has gone.

    Returns the exit status. It only prints advice, and returns 1, if a release is not in the status
    `uninstalling`, or has both pre-delete and post-delete hooks.
    """
    left = [(session, history) for session in releases if (history := session.history())]
    for session, history in left:
        resources = history.render_of(history.revision).resources
        events = {event for each in resources for event in hooks.events(each)}
        # Those hooks have run, and what they need is gone.
        skips_hooks = "pre-delete" in events
        if history.status != "uninstalling" or events >= hooks.DELETE:
            session.announce(
                f"the webhook no longer blocks the uninstall of {history.name}. To finish it, run "
                f"it again{' with --no-hooks' if skips_hooks else ''}."
            )
            return 1
        session.announce(
            f"the release's own webhook blocked the uninstall of {history.name}; finishing it"
        )
        call = session.call.with_flags(Argument("", history.name), without=[""])
        if skips_hooks:
            call = call.with_flags(Argument("no-hooks", None))
        deadline = time.monotonic() + _SECONDS_TO_FORGET
        if not waiting.until(deadline, lambda: call.run() == 0):  # noqa: B023
            return 1
    return 0 if left else 1
