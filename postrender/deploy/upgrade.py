"""An install or an upgrade on a live cluster: runs Helm, retries if that helps, and verifies."""

import time
from collections.abc import Iterator

from postrender.analysis.outcomes import Problem
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import LiveResource
from postrender.deploy import plan, retry, summary, verify, waiting
from postrender.deploy.attempt import Attempt, Prepared
from postrender.deploy.session import Session
from postrender.deploy.verify import ConfigurationName
from postrender.deploy.writes import Delete
from postrender.hosts.helm.invocation import HelmResult
from postrender.rules.live_release.hazards import ID as LIVE_RELEASE
from postrender.rules.unique_names.transition import OLD_BLOCKS

# For a user who did not ask to wait at all, while an old configuration can reject requests.
_UNASKED_TIMEOUT = "90s"


def run(session: Session) -> HelmResult:
    """Deploys the release, and returns Helm's result with what the user has to be told."""
    attempt = Attempt(session, session.history())
    outcome = attempt.run()
    if (prepared := attempt.prepared) is None:
        return _with_summary(attempt, outcome, summary.Summary())
    if outcome.status and not (outcome.stopped or session.call.dry_run):
        outcome, prepared = _retry_if_own_webhook_failed(attempt, prepared, outcome)
    if outcome.status or outcome.stopped:
        return _with_summary(attempt, outcome, summary.Summary())
    if session.call.dry_run:
        # In full, since a dry run is for reading the plan.
        for line in prepared.plan.lines():
            session.announce(line)
        return _with_summary(attempt, outcome, prepared.changes._replace(progress="dry-run"))
    return _after_success(attempt, prepared, outcome)


def _retry_if_own_webhook_failed(
    first: Attempt, prepared: Prepared, outcome: HelmResult
) -> tuple[HelmResult, Prepared]:
    """Runs Helm once more, if it failed only because the release's webhook did not answer yet.

    It first waits for the webhook, within Helm's --timeout. There is no second run with a flag such
    as --atomic, for a generated release name, if a second install would recreate the server's
    ServiceAccount, or if another deploy has begun meanwhile.
    """
    session, call, release = first.session, first.session.call, prepared.release
    if not (unanswered := retry.unanswered(outcome.helm_stderr, release.webhooks)):
        return outcome, prepared
    cause = f"Helm failed on the release's own webhook {unanswered[0].name}, which did not answer"
    is_install = not first.history.render.resources
    if flag := retry.flag_preventing_retry(call):
        session.announce(f"{cause}. A deploy without {flag} can finish, once the webhook is up.")
        return outcome, prepared
    if not call.release or (is_install and retry.would_void_token(release)):
        session.announce(f"{cause}. Upgrade the release once the webhook is up.")
        return outcome, prepared
    session.announce(f"{cause} yet. Helm runs once more when it does.")
    names = [ConfigurationName(each.resource.kind, each.resource.name) for each in unanswered]
    deadline = session.began + session.timeout()
    calls = verify.wait_for(session.connection, release, list(dict.fromkeys(names)), deadline)
    if problems := list(verify.problems(calls, release)):
        return outcome._replace(afterwards=session.findings(problems)), prepared
    history = session.history()
    if (history.revision, history.status) != (first.history.revision + 1, "failed"):
        session.announce("another deploy of the release has begun since, so Helm is not run again")
        return outcome, prepared
    # A certificate that was to be rotated is already the new one.
    options = {**session.settings.options}
    options[LIVE_RELEASE] = {**options.get(LIVE_RELEASE, {}), "rotate": False}
    again = session._replace(
        call=retry.as_reinstall(call) if is_install else call,
        settings=session.settings._replace(options=options),
    )
    second = Attempt(again, history)
    result = second.run()
    # The changes and their summary are the first run's, which compared with what the user had.
    outcome = outcome._replace(status=result.status, stopped=result.stopped)
    return outcome, (second.prepared or prepared)._replace(changes=prepared.changes)


def _after_success(attempt: Attempt, prepared: Prepared, outcome: HelmResult) -> HelmResult:
    """Makes the writes that follow Helm, and probes the webhooks if the user asked to wait."""
    session, call = attempt.session, attempt.session.call
    deadline = session.began + session.timeout() if call.waits else 0
    problems: list[Problem] = []
    for write in prepared.plan.after:
        if isinstance(write, Delete) and write.successor:
            problems += _delete_old_name(session, write, deadline)
        else:
            session.applier.apply_or_warn(write)
    lasting = plan.lasting_names(prepared.release)
    names = [ConfigurationName(kind, name) for (kind, _), name in lasting.items()]
    changes = prepared.changes
    if deadline and names:
        calls = verify.wait_for(session.connection, prepared.release, names, deadline)
        problems += verify.problems(calls, prepared.release)
        attempt.remarks.append(verify.summary_line(calls))
        if all(each.result.state == "passed" for each in calls):
            changes = changes._replace(progress="running")
    return _with_summary(attempt, outcome._replace(afterwards=session.findings(problems)), changes)


def _with_summary(attempt: Attempt, outcome: HelmResult, changes: summary.Summary) -> HelmResult:
    """Helm's result, with the lines that tell the user what the deploy did."""
    session = attempt.session
    most_lines = summary.MOST_LINES - (0 if session.call.dry_run else len(session.announced))
    findings = [*outcome.afterwards, *outcome.findings]
    return outcome._replace(summary=summary.lines(changes, findings, attempt.remarks, most_lines))


def _delete_old_name(session: Session, delete: Delete, deadline: float) -> Iterator[Problem]:
    """Deletes the webhook configuration under an old name, once the new one has its CA.

    It waits for that only while the old one fails closed. One that fails open blocks nothing, and
    its operator removes it on exit. `deadline` is 0 if the user did not ask Helm to wait. Yields a
    problem if the wait runs out or a request fails.
    """
    cause = "the new one does not work yet"

    def can_reject_requests() -> bool:
        return any(
            webhook.as_str("failurePolicy") != "Ignore"
            for old in delete.target.fetch(session.connection)
            if delete.may_delete(old)
            for webhook in (old / "webhooks").items()
        )

    def is_settled() -> bool:
        return bool(session.applier.apply(delete)) or not can_reject_requests()

    try:
        if is_settled():
            return
        if not deadline:
            session.announce(
                f"waiting for {delete.successor} to work, to remove {delete.target.title}"
            )
            deadline = time.monotonic() + session.timeout(_UNASKED_TIMEOUT)
        if waiting.until(deadline, is_settled):
            return
    except ApiError as error:
        cause = str(error)
    kind, name = delete.target.collection.kind, delete.target.name
    yield OLD_BLOCKS.at(
        LiveResource({"kind": kind, "metadata": {"name": name}}).root,
        f"The configuration under the old name was not removed ({cause}), and can block requests.",
        "Once the new pods run, upgrade again, or run: "
        + session.settings.host.kubectl_command("delete", "--ignore-not-found"),
    ).as_manual_step(f"{kind.lower()}/{name}")
