"""An install or upgrade on a live cluster, from its first attempt to the proof that it works."""

import time
from collections.abc import Iterator

from postrender.analysis.outcomes import Problem
from postrender.cluster.kubectl import Unreadable
from postrender.cluster.probe import ProbeResult
from postrender.cluster.snapshot import LiveResource
from postrender.deploy import blocking, proof, summary
from postrender.deploy.carrying import until
from postrender.deploy.writes import Delete
from postrender.engine.settings import Settings
from postrender.hosts import programs
from postrender.hosts.helm import removal, session
from postrender.hosts.helm.arguments import Argument, FlagTable, last
from postrender.hosts.helm.attempt import Attempt, Prepared
from postrender.hosts.helm.invocation import Invocation, readable_twice
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.relay import Abandoned
from postrender.hosts.helm.session import Session
from postrender.rules.unique_names.transition import OLD_BLOCKS

ATOMIC = ("atomic", "rollback-on-failure")
_FURTHER_ATTEMPTS = 3
# For a user who did not ask to wait at all, while an old configuration can reject requests.
_UNASKED_TIMEOUT = "90s"


def deploy(call: Invocation, settings: Settings) -> Outcome:
    with (
        programs.scratch_folder() as folder,
        session.opened(readable_twice(call, folder), settings) as own,
    ):
        first = Attempt(own, own.history())
        try:
            is_atomic = call.has(*ATOMIC) and not call.dry_run
            outcome = first.run(own.call, abandons_if_blocked=is_atomic)
            outcome = outcome if is_atomic else _finished(first, own.call, outcome)
        except Abandoned:
            outcome = _atomically(first)
        return _concluded(first, outcome)


def _atomically(first: Attempt) -> Outcome:
    """Helm would undo the release before its webhook is up, so here the undoing is postrender's."""
    call, outcome = first.session.call, Outcome(1)
    wait = [] if _waits(call.with_flags(without=ATOMIC)) else [Argument("wait", None)]
    patient = call.with_flags(*wait, without=ATOMIC)
    try:
        outcome = _finished(first, patient, first.run(patient))
    finally:
        if outcome.status:
            removal.undo(first.session, first.history)
    return outcome


def _finished(first: Attempt, call: Invocation, outcome: Outcome) -> Outcome:
    """Runs Helm again where it failed only because the release's own webhook did not answer yet."""
    own, before = first.session, first.history
    deadline = own.began + own.timeout()
    for number in range(_FURTHER_ATTEMPTS):
        if not outcome.status or outcome.stopped or call.dry_run or not first.prepared:
            break
        history = own.history()
        is_failed = history.revision > before.revision and history.status == "failed"
        failure = history.description(history.revision) if is_failed else ""
        if not (silent := blocking.silent(failure, first.prepared.closed)):
            break
        if not number:
            own.announce(
                f"Helm failed only because the release's webhook {silent[0].name} did not answer "
                "yet, so the deploy is finished once it does"
            )
        results = _probed(own, list(dict.fromkeys(each.configuration for each in silent)), deadline)
        if any(result.state == "failed" for _, result in results):
            return outcome._replace(
                afterwards=own.findings([*proof.failures(results, call.namespace)])
            )
        is_upgrade = first.live is not None and first.live.is_upgrade
        again = Attempt(own, history, first).run(call if is_upgrade else _as_install(call))
        outcome, before = outcome._replace(status=again.status), history
    return outcome


def _as_install(call: Invocation) -> Invocation:
    """An upgrade of the failed release would run the wrong hooks."""
    known = FlagTable(call.helm.path, "install").names
    foreign = FlagTable(call.helm.path, "upgrade").names - known
    foreign |= {"server-side"} if call.value("server-side") == "auto" else set()
    return call.with_flags(Argument("replace", None), without=foreign)._replace(command="install")


def _waits(call: Invocation) -> bool:
    wait = last(call.arguments, "wait")
    return bool(wait and wait.value in ("watcher", "legacy")) or call.has("wait", *ATOMIC)


def _probed(
    own: Session, wanted: list[proof.Name], deadline: float
) -> list[tuple[proof.Name, ProbeResult]]:
    results: list[tuple[proof.Name, ProbeResult]] = []

    def passes() -> bool:
        results[:] = proof.calls(own.connection, wanted, own.carrier.like)
        return all(result.state != "failed" for _, result in results)

    until(deadline, passes)
    return results


def _concluded(attempt: Attempt, outcome: Outcome) -> Outcome:
    own, prepared = attempt.session, attempt.prepared or Prepared()
    call, remarks, problems = own.call, list(attempt.remarks), list[Problem]()
    has_failed = outcome.status or outcome.stopped
    if call.dry_run:
        # In full, since a dry run is for reading the plan.
        for line in [] if has_failed else prepared.plan.lines():
            own.announce(line)
    elif not has_failed:
        deadline = own.began + own.timeout() if _waits(call) else 0
        for delete in prepared.plan.after:
            problems += _retire(own, delete, deadline)
        if deadline and prepared.configurations:
            results = _probed(own, list(prepared.configurations), deadline)
            problems += proof.failures(results, call.namespace)
            remarks.append(proof.verdict(results))
    findings, afterwards = (
        [each._replace(remedy=own.in_context(each.remedy)) for each in found]
        for found in (outcome.findings, [*outcome.afterwards, *own.findings(problems)])
    )
    news = summary.News() if has_failed else prepared.news
    room = summary.MOST_LINES - (0 if call.dry_run else len(own.said))
    lines = summary.lines(news, [*afterwards, *findings], [*map(own.in_context, remarks)], room)
    return outcome._replace(findings=findings, afterwards=afterwards, summary=lines)


def _retire(own: Session, delete: Delete, deadline: float) -> Iterator[Problem]:
    """One that fails open is not waited for unasked: its operator removes it on exit."""
    cause = "the new one does not work yet"

    def blocks() -> bool:
        found = delete.target.fetch(own.connection)
        entries = [
            each for old in found if delete.is_ours(old) for each in (old / "webhooks").items()
        ]
        return any(each.word("failurePolicy") != "Ignore" for each in entries)

    def is_settled() -> bool:
        return own.carrier.carry_out(delete) or not blocks()

    try:
        if is_settled():
            return
        if not deadline:
            own.announce(f"waiting for {delete.successor} to work, to remove {delete.target.title}")
        if until(deadline or time.monotonic() + own.timeout(_UNASKED_TIMEOUT), is_settled):
            return
    except Unreadable as error:
        cause = str(error)
    kind, name = delete.target.collection.kind, delete.target.name
    yield OLD_BLOCKS.at(
        LiveResource({"kind": kind, "metadata": {"name": name}}).root,
        f"The configuration under the old name was not removed ({cause}), and can block requests.",
        "Once the new pods run, upgrade again, or run: kubectl delete --ignore-not-found",
    ).step(f"{kind.lower()}/{name}")
