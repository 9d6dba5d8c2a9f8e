"""Which of a release's webhooks fail closed, and who made them so, from revision to revision."""

import json
from typing import Any

from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import opt_out
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Coverage, Webhook
from postrender.kube.webhooks import WebhookKey as WebhookKey

WebhookOrOperator = Webhook | Operator
# On a live release: the webhooks that postrender has `closed`, with which `options`, and those
# that the user has `opened` through the chart.
NOTES = "postrender/policies"
# What the render had where a live value took its place, so that a later change can be told.
AS_RENDERED = "postrender/as-rendered"


def webhooks_by_key(release: Release) -> dict[WebhookKey, WebhookOrOperator]:
    """An operator counts only if a flag can close it."""
    found: dict[WebhookKey, WebhookOrOperator] = {
        WebhookKey(w.resource.original_name, w.name): w for w in release.webhooks
    }
    closable = (operator for operator in release.operators if operator.fail_on_error_flag)
    return found | {WebhookKey(operator.original_name, ""): operator for operator in closable}


def failing_open(release: Release) -> frozenset[WebhookKey]:
    return frozenset(key for key, each in webhooks_by_key(release).items() if not each.fails_closed)


def newly_fail_closed(release: Release) -> dict[WebhookKey, WebhookOrOperator]:
    """Those that the rules have closed, and that the deployed revision does not have closed."""
    if (live := release.live) is None:
        return {}
    before = webhooks_by_key(live.deployed.release)
    return {
        key: each
        for key, each in webhooks_by_key(release).items()
        if each.fails_closed and key in live.chart.rendered_open
        if key not in before or not before[key].fails_closed
    }


def coverage_of(subject: WebhookOrOperator) -> Coverage:
    return subject.current_coverage if isinstance(subject, Operator) else subject.coverage


def notes_on(resource: Resource) -> dict[str, list[str]]:
    return dict(json.loads(resource.annotation(NOTES).text() or "{}"))


def as_rendered(field: Field) -> Any:
    """The value of a webhook's field before another writer's took its place."""
    noted = json.loads(field.resource.annotation(AS_RENDERED).text() or "{}")
    name = field.resource.at(field.path[:2]).as_str("name") if field.path[0] == "webhooks" else ""
    return noted.get(name, {}).get(field.path[-1], field.value)


def _deployed(live: Live, key: WebhookKey) -> tuple[bool, dict[str, list[str]] | None]:
    """Whether the deployed revision has it closed, and its notes if it was made with any."""
    if (before := live.deployed.release.analysis(webhooks_by_key).get(key)) is None:
        return False, None
    is_kept = (
        isinstance(before, Webhook) and as_rendered(before.field / "failurePolicy") == "Ignore"
    )
    has_notes = live.deployed.made_by == "postrender-with-notes" and not opt_out.skips(
        before.resource, "live-release"
    )
    return before.fails_closed and not is_kept, notes_on(before.resource) if has_notes else None


def was_closed_by_us(live: Live, key: WebhookKey) -> bool:
    """Where postrender made a revision and left no notes, it may have."""
    is_closed, notes = _deployed(live, key)
    return is_closed and (
        live.deployed.made_by != "helm" if notes is None else key.webhook in notes.get("closed", ())
    )


def is_opened_by_the_chart(live: Live, key: WebhookKey) -> bool:
    """The chart's values had it closed, and now ask for Ignore. That is not to be undone."""
    is_closed, notes = _deployed(live, key)
    if notes is None or key not in live.chart.rendered_open or not key.webhook:
        return False
    return key.webhook in notes.get("opened", ()) or (is_closed and not was_closed_by_us(live, key))
