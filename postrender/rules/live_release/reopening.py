"""Notes which webhooks postrender has closed, and stops an upgrade that would open one unasked."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from postrender.analysis import fail_closed, failure_policies
from postrender.analysis.failure_policies import NOTES, WebhookKey, WebhookOrOperator
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import opt_out
from postrender.kube.resource import Resource
from postrender.rules.base import RuleSettings
from postrender.rules.fail_closed.choice import FLAG_ID, POLICY_ID, Choice
from postrender.rules.live_release.hazards import BACK_TO_IGNORE, ID, REOPENS, REPLACED


def plan(
    release: Release, live: Live, chosen: RuleSettings, *, is_allowed: bool
) -> Iterator[Outcome]:
    notes: dict[Resource, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for key, subject in failure_policies.webhooks_by_key(release).items():
        if subject.fails_closed and key in live.chart.rendered_open:
            notes[subject.resource]["closed"].append(key[1])
            notes[subject.resource]["options"] = _closing_options(chosen)
        elif subject.fails_closed:
            continue
        elif failure_policies.is_opened_by_the_chart(live, key):
            notes[subject.resource]["opened"].append(key[1])
        elif failure_policies.was_closed_by_us(live, key) and not (
            is_allowed or _is_asked(subject, chosen)
        ):
            yield _return_to_ignore(release, live, key, subject, chosen) or _stop(
                release, live, key, subject, chosen
            )
    for resource, note in notes.items():
        text = json.dumps(note, sort_keys=True, separators=(",", ":"))
        reason = "a later upgrade could open the webhook unnoticed"
        yield Fix(REPLACED, resource.root, reason, resource.annotation(NOTES).update(text))


def _is_asked(subject: WebhookOrOperator, chosen: RuleSettings) -> bool:
    rule, choice = FLAG_ID if isinstance(subject, Operator) else POLICY_ID, Choice(chosen)
    is_skipped = rule not in chosen.enabled or opt_out.skips(subject.resource, rule)
    return is_skipped or (choice.policy == "Ignore" and choice.covers(subject))


def _closing_options(chosen: RuleSettings) -> list[str]:
    given = [
        f"{rule}.{key}={','.join(value) if isinstance(value, list) else _spelt(value)}"
        for rule in (FLAG_ID, POLICY_ID)
        for key, value in sorted(chosen.options.get(rule, {}).items())
    ]
    if "cert-manager" in chosen.enabled:
        value = "auto" if "cert-manager" in chosen.automatic else "true"
        given.append(f"cert-manager.enabled={value}")
    return given


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _forgotten_options(live: Live, key: WebhookKey, chosen: RuleSettings) -> list[str]:
    earlier = failure_policies.notes_on(
        failure_policies.webhooks_by_key(live.deployed.release)[key].resource
    ).get("options", [])
    return [option for option in earlier if option not in _closing_options(chosen)]


def _return_to_ignore(
    release: Release, live: Live, key: WebhookKey, subject: WebhookOrOperator, chosen: RuleSettings
) -> Problem | None:
    """A note in place of a stop, where `auto` had set Fail and the render does not justify it."""
    if isinstance(subject, Operator) or _forgotten_options(live, key, chosen):
        return None
    if (objection := next(fail_closed.lacking_evidence(release, subject), None)) is None:
        return None
    return BACK_TO_IGNORE.at(
        subject.field / "failurePolicy",
        f"The webhook {key[1]} returns to the chart's failurePolicy: Ignore, since "
        f"{objection.reason}.",
        f"To keep Fail, add {release.host.option.format(f'{POLICY_ID}.webhooks={key[1]}')}.",
    )


def _stop(
    release: Release, live: Live, key: WebhookKey, subject: WebhookOrOperator, chosen: RuleSettings
) -> Problem:
    forgotten = _forgotten_options(live, key, chosen)
    is_operator = isinstance(subject, Operator)
    keeping = f"{FLAG_ID}.select=pods" if is_operator else f"{POLICY_ID}.webhooks={key[1]}"
    cause = (
        "an option of the last deploy is missing" if forgotten else "it is no longer closed unasked"
    )
    return REOPENS.at(
        subject.resource.root,
        f"This upgrade would let the webhook {key[1] or key[0]} fail open again, because {cause}. "
        "Nothing was changed.",
        f"To open it, add {release.host.option.format(f'{ID}.reopen=true')}. Or keep it closed. "
        + release.host.how_to_set(*forgotten or [keeping]),
    ).fatal_if(True)
