"""What the deployed revision of a release already has: its names and its failure policies.

Rules ask here, so that an upgrade keeps what is running. Where the live release is not known, as in
the plain filter, nothing counts as deployed. `export` has no revision to read, so
`hosts.export.deployed` learns the same two things from the patches of a previous export.
"""

from collections.abc import Iterable

from postrender.analysis import failure_policies
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import opt_out
from postrender.kube.resource import Resource
from postrender.kube.webhooks import AdmissionWebhook, Webhook, WebhookKey


def configuration_name(release: Release, chart_name: str) -> str:
    """The deployed name of the webhook configuration that the chart calls `chart_name`, or "".

    The chart may render the webhook configuration, or an operator may register it.
    """
    for operator in operators(release):
        if operator.original_name == chart_name:
            return operator.configuration_name
    return _name_of(
        chart_name, release.live.deployed.release.configurations if release.live else []
    )


def name_from_postrender(release: Release, resource: Resource) -> str:
    """The name that postrender gave an object in the deployed revision, or "" if it gave none."""
    same_kind = release.live.deployed.release.of_kind(resource.kind) if release.live else []
    renamed = (each for each in same_kind if each.name != each.original_name)
    return _name_of(resource.original_name, renamed)


def _name_of(chart_name: str, candidates: Iterable[Resource]) -> str:
    return next((each.name for each in candidates if each.original_name == chart_name), "")


def operators(release: Release) -> list[Operator]:
    """The deployed operators that register their webhook at run time."""
    return release.live.deployed.release.operators if release.live else []


def is_registered(release: Release, name: str) -> bool:
    """Whether a deployed operator registers a webhook configuration of this name."""
    return any(operator.configuration_name == name for operator in operators(release))


def same_operator(release: Release, operator: Operator) -> Operator | None:
    """A rendered operator as it is in the deployed revision, found by its workload."""
    workload = release.live.in_deployed(operator.resource) if release.live else None
    return next((each for each in operators(release) if each.resource is workload), None)


def fails_closed(release: Release, operator: Operator) -> bool:
    """Whether a deployed operator registers the same webhook configuration, and fails closed."""
    return any(
        each.configuration_name == operator.configuration_name and each.fails_closed
        for each in operators(release)
    )


def has_admission_policy(release: Release) -> bool:
    """Whether postrender added a ValidatingAdmissionPolicy for a deployed operator."""
    return any(each.admission_policy for each in operators(release))


def options_that_set_fail(live: Live, key: WebhookKey) -> list[str]:
    """The `RULE.OPTION=VALUE` options with which postrender set Fail on a deployed webhook."""
    webhook = _webhook(live, key)
    return failure_policies.notes_on(webhook.resource).get("options", []) if webhook else []


def was_set_to_fail_by_postrender(live: Live, key: WebhookKey) -> bool:
    """Whether postrender set the webhook to Fail in the deployed revision.

    If postrender made that revision and left no notes, it is assumed to have done so.
    """
    if not _was_set_to_fail(live, key):
        return False
    notes = _notes(live, key)
    if notes is None:
        return live.deployed.made_by != "helm"
    return key.webhook in notes.get("closed", ())


def is_set_to_ignore_by_the_chart(live: Live, key: WebhookKey) -> bool:
    """Whether the chart's values changed the webhook from Fail to Ignore.

    That is the user's choice, which postrender must not undo. It is false for a self-registered
    webhook, and where the deployed revision has no notes that say who set Fail.
    """
    notes = _notes(live, key)
    if notes is None or key not in live.chart.rendered_fail_open or not key.webhook:
        return False
    return key.webhook in notes.get("opened", ()) or (
        _was_set_to_fail(live, key) and not was_set_to_fail_by_postrender(live, key)
    )


def _webhook(live: Live, key: WebhookKey) -> AdmissionWebhook | None:
    """The webhook with this key in the deployed revision."""
    return live.deployed.release.analysis(failure_policies.webhooks_by_key).get(key)


def _was_set_to_fail(live: Live, key: WebhookKey) -> bool:
    """Whether the chart or postrender set Fail in the deployed revision.

    A Fail that postrender only copied from another field manager does not count.
    """
    webhook = _webhook(live, key)
    if webhook is None:
        return False
    is_copied = (
        isinstance(webhook, Webhook)
        and failure_policies.as_rendered(webhook.field / "failurePolicy") == "Ignore"
    )
    return webhook.fails_closed and not is_copied


def _notes(live: Live, key: WebhookKey) -> dict[str, list[str]] | None:
    """The deployed webhook's `NOTES` annotation, or None if that revision would have left none."""
    webhook = _webhook(live, key)
    if webhook is None or live.deployed.made_by != "postrender-with-notes":
        return None
    if opt_out.skips(webhook.resource, "live-release"):
        return None
    return failure_policies.notes_on(webhook.resource)
