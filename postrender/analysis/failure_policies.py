"""Which of a release's webhooks fail closed, and the annotations that record who set that.

Those annotations carry the knowledge to the next revision, where `deployed` reads them.
"""

import json
from typing import Any

from postrender.analysis.release import Release
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import AdmissionWebhook, WebhookKey

# An annotation with JSON: the webhooks that postrender set to Fail (`closed`), the `options` that
# did so, and the webhooks that the user set back to Ignore through the chart (`opened`).
NOTES = "postrender/policies"
# An annotation with the rendered values that live ones replaced, so that a later change shows.
AS_RENDERED = "postrender/as-rendered"


def webhooks_by_key(release: Release) -> dict[WebhookKey, AdmissionWebhook]:
    """The rendered webhooks, and the operators that have a flag for failing closed."""
    with_flag = (operator for operator in release.operators if operator.fail_on_error_flag)
    return {webhook.key: webhook for webhook in (*release.webhooks, *with_flag)}


def failing_open(release: Release) -> frozenset[WebhookKey]:
    """The keys of the webhooks whose failurePolicy is Ignore."""
    return frozenset(
        key for key, webhook in webhooks_by_key(release).items() if not webhook.fails_closed
    )


def newly_fail_closed(release: Release) -> dict[WebhookKey, AdmissionWebhook]:
    """The webhooks that the rules set to Fail, and that do not fail closed as deployed.

    It is empty where the live release is not known.
    """
    if (live := release.live) is None:
        return {}
    deployed = webhooks_by_key(live.deployed.release)
    return {
        key: webhook
        for key, webhook in webhooks_by_key(release).items()
        if webhook.fails_closed and key in live.chart.rendered_fail_open
        if key not in deployed or not deployed[key].fails_closed
    }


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
