"""Which of a release's webhooks fail closed, and whether postrender or the chart set that.

Annotations carry that knowledge from one revision to the next.
"""

import json
from typing import Any

from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import opt_out
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Coverage, Webhook, WebhookKey

WebhookOrOperator = Webhook | Operator
# An annotation with JSON: the webhooks that postrender set to Fail (`closed`), the `options` that
# did so, and the webhooks that the user set back to Ignore through the chart (`opened`).
NOTES = "postrender/policies"
# An annotation with the rendered values that live ones replaced, so that a later change shows.
AS_RENDERED = "postrender/as-rendered"


def webhooks_by_key(release: Release) -> dict[WebhookKey, WebhookOrOperator]:
    """The rendered webhooks, and the operators that have a flag for failing closed."""
    found: dict[WebhookKey, WebhookOrOperator] = {
        WebhookKey(webhook.resource.original_name, webhook.name): webhook
        for webhook in release.webhooks
    }
    with_flag = (operator for operator in release.operators if operator.fail_on_error_flag)
    return found | {WebhookKey(operator.original_name, ""): operator for operator in with_flag}


def failing_open(release: Release) -> frozenset[WebhookKey]:
    """The keys of the webhooks whose failurePolicy is Ignore."""
    return frozenset(
        key for key, webhook in webhooks_by_key(release).items() if not webhook.fails_closed
    )


def newly_fail_closed(release: Release) -> dict[WebhookKey, WebhookOrOperator]:
    """The webhooks that the rules set to Fail, and that the deployed revision does not."""
    if (live := release.live) is None:
        return {}
    deployed = webhooks_by_key(live.deployed.release)
    return {
        key: webhook
        for key, webhook in webhooks_by_key(release).items()
        if webhook.fails_closed and key in live.chart.rendered_fail_open
        if key not in deployed or not deployed[key].fails_closed
    }


def coverage_of(subject: WebhookOrOperator) -> Coverage:
    """The requests that a webhook intercepts, whether rendered or registered by an operator."""
    return subject.current_coverage if isinstance(subject, Operator) else subject.coverage


def notes_on(resource: Resource) -> dict[str, list[str]]:
    """The contents of an object's `NOTES` annotation."""
    return dict(json.loads(resource.annotation(NOTES).text() or "{}"))


def as_rendered(field: Field) -> Any:
    """The value that the chart gave a field, before another field manager's replaced it."""
    noted = json.loads(field.resource.annotation(AS_RENDERED).text() or "{}")
    name = ""
    if field.path[0] == "webhooks":
        _, index, *_ = field.path
        name = field.resource.at(("webhooks", index)).as_str("name")
    return noted.get(name, {}).get(field.path[-1], field.value)


def _deployed_policy(live: Live, key: WebhookKey) -> tuple[bool, dict[str, list[str]] | None]:
    """Whether the deployed revision set the webhook to Fail, and its notes if it wrote any."""
    if (deployed := live.deployed.release.analysis(webhooks_by_key).get(key)) is None:
        return False, None
    is_fail_from_cluster = (
        isinstance(deployed, Webhook) and as_rendered(deployed.field / "failurePolicy") == "Ignore"
    )
    has_notes = live.deployed.made_by == "postrender-with-notes" and not opt_out.skips(
        deployed.resource, "live-release"
    )
    return deployed.fails_closed and not is_fail_from_cluster, notes_on(
        deployed.resource
    ) if has_notes else None


def was_set_to_fail_by_postrender(live: Live, key: WebhookKey) -> bool:
    """Whether postrender set the webhook to Fail in the deployed revision.

    If postrender made that revision and left no notes, it is assumed to have done so.
    """
    fails_closed, notes = _deployed_policy(live, key)
    return fails_closed and (
        live.deployed.made_by != "helm" if notes is None else key.webhook in notes.get("closed", ())
    )


def is_set_to_ignore_by_the_chart(live: Live, key: WebhookKey) -> bool:
    """Whether the chart's values changed the webhook from Fail to Ignore.

    That is the user's choice, which postrender must not undo.
    """
    fails_closed, notes = _deployed_policy(live, key)
    if notes is None or key not in live.chart.rendered_fail_open or not key.webhook:
        return False
    return key.webhook in notes.get("opened", ()) or (
        fails_closed and not was_set_to_fail_by_postrender(live, key)
    )
