"""Records where postrender has set Fail, and stops an upgrade that would undo that by accident."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from postrender.analysis import deployed, fail_closed, failure_policies
from postrender.analysis.failure_policies import NOTES
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import opt_out
from postrender.kube.resource import Resource
from postrender.kube.webhooks import AdmissionWebhook, Webhook, WebhookKey
from postrender.rules.base import RuleSettings
from postrender.rules.fail_closed.choice import FLAG_ID, POLICY_ID, FailClosedSettings
from postrender.rules.live_release.hazards import BACK_TO_IGNORE, ID, LIVE_VALUE_AT_RISK, REOPENS


def plan(
    release: Release, live: Live, settings: RuleSettings, *, may_reopen: bool
) -> Iterator[Outcome]:
    """Records which webhooks postrender has set to Fail, and stops an upgrade that would undo one.

    The annotation also lists the webhooks that the user has set to Ignore through the chart. A
    webhook on which postrender had set Fail may return to Ignore in that way, if `may_reopen` (the
    option `reopen`), if the user asked for Ignore, or if the render no longer justifies Fail.
    """
    notes: dict[Resource, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for key, webhook in failure_policies.webhooks_by_key(release).items():
        if webhook.fails_closed and key in live.chart.rendered_fail_open:
            notes[webhook.resource]["closed"].append(key.webhook)
            notes[webhook.resource]["options"] = _options_that_set_fail(settings)
        elif webhook.fails_closed:
            continue
        elif deployed.is_set_to_ignore_by_the_chart(live, key):
            notes[webhook.resource]["opened"].append(key.webhook)
        elif deployed.was_set_to_fail_by_postrender(live, key) and not (
            may_reopen or _user_asks_for_ignore(webhook, settings)
        ):
            back_to_ignore = _return_to_ignore(release, live, webhook, settings)
            yield back_to_ignore or _stop_upgrade(release, live, webhook, settings)
    for resource, note in notes.items():
        text = json.dumps(note, sort_keys=True, separators=(",", ":"))
        reason = "a later upgrade could let the webhook fail open unnoticed"
        yield Fix(
            LIVE_VALUE_AT_RISK, resource.root, reason, resource.annotation(NOTES).update(text)
        )


def _user_asks_for_ignore(webhook: AdmissionWebhook, settings: RuleSettings) -> bool:
    """Whether the user has skipped the rule that set Fail here, or has given `policy=Ignore`."""
    rule = FLAG_ID if isinstance(webhook, Operator) else POLICY_ID
    choice = FailClosedSettings(settings)
    is_skipped = rule not in settings.enabled or opt_out.skips(webhook.resource, rule)
    return is_skipped or (choice.policy == "Ignore" and choice.covers(webhook))


def _options_that_set_fail(settings: RuleSettings) -> list[str]:
    """This run's options that can lead to Fail, each as `RULE.OPTION=VALUE`."""
    options = [
        f"{rule}.{key}={_as_option_text(value)}"
        for rule in (FLAG_ID, POLICY_ID)
        for key, value in sorted(settings.options.get(rule, {}).items())
    ]
    if "cert-manager" in settings.enabled:
        value = "auto" if "cert-manager" in settings.automatic else "true"
        options.append(f"cert-manager.enabled={value}")
    return options


def _as_option_text(value: object) -> str:
    """A value as it is written after `--option RULE.OPTION=`."""
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)


def _forgotten_options(live: Live, key: WebhookKey, settings: RuleSettings) -> list[str]:
    """The options with which the last deploy set Fail, and that this run lacks."""
    deployed_options = deployed.options_that_set_fail(live, key)
    return [option for option in deployed_options if option not in _options_that_set_fail(settings)]


def _return_to_ignore(
    release: Release, live: Live, webhook: AdmissionWebhook, settings: RuleSettings
) -> Problem | None:
    """A note that the webhook returns to Ignore, if the render no longer justifies Fail.

    It is None, so that the upgrade stops, if the render still justifies Fail, if an option of the
    last deploy is missing, or if the webhook is self-registered.
    """
    if not isinstance(webhook, Webhook) or _forgotten_options(live, webhook.key, settings):
        return None
    objection = next(fail_closed.reasons_to_reopen(release, webhook), None)
    if objection is None:
        return None
    return BACK_TO_IGNORE.at(
        webhook.field / "failurePolicy",
        f"The webhook {webhook.name} returns to the chart's failurePolicy: Ignore, since "
        f"{objection.reason}.",
        f"To keep Fail, add {release.host.option.format(f'{POLICY_ID}.webhooks={webhook.name}')}.",
    )


def _stop_upgrade(
    release: Release, live: Live, webhook: AdmissionWebhook, settings: RuleSettings
) -> Problem:
    """The fatal problem for a webhook that would fail open again, with both ways to go on."""
    key = webhook.key
    forgotten = _forgotten_options(live, key, settings)
    is_operator = isinstance(webhook, Operator)
    option_to_keep_fail = (
        f"{FLAG_ID}.select=pods" if is_operator else f"{POLICY_ID}.webhooks={key.webhook}"
    )
    cause = (
        "an option of the last deploy is missing"
        if forgotten
        else "postrender no longer sets Fail on it by default"
    )
    return REOPENS.at(
        webhook.resource.root,
        f"This upgrade would let the webhook {key.webhook or key.configuration} fail open again, "
        f"because {cause}. "
        "Nothing was changed.",
        f"To let it fail open, add {release.host.option.format(f'{ID}.reopen=true')}. Or keep "
        f"Fail. " + release.host.how_to_set(*forgotten or [option_to_keep_fail]),
    ).fatal_if(True)
