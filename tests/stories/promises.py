"""Never worse: a check that holds after a step without postrender holds there with it.

| Promise | Checks |
|---|---|
| Requests are admitted, and mutated once | `are admitted`, `are reviewed once`, `kube-system` |
| Every value that the user changed has arrived | `arrives`, `are left alone`, `the command` |
| An unchanged deploy changes nothing | `unchanged` |
| Nothing that is left behind rejects requests | `are admitted`, after leave, rollback, uninstall |

The manual states three exceptions, and there are no others:

| Exception | Defined by |
|---|---|
| What fails closed rejects requests in an outage | The two `fails_closed_and_` functions |
| A bypass of postrender may need a deploy or a restart | `steps_after_a_bypass`, `StoryRun` |
| Adopting and leaving change objects once | The `awaits_` functions, `first_find`'s third run |
"""

from typing import NamedTuple

from tests.stories.charts import CHARTS
from tests.stories.life import StoryRun
from tests.stories.story import DEPLOYS, Story

# By a webhook that fails closed, and by the admission policy.
_REJECTED_IN_AN_OUTAGE = ("failed calling webhook", "webhook did not complete this pod")


class Violation(NamedTuple):
    """A check that postrender broke, with the story up to the step after which it fails."""

    story: Story
    check: str
    seen: str
    log: str

    def __str__(self):
        return f'"{self.story}"\n    breaks: {self.check} ({self.seen})'

    def is_like(self, short, check):
        """Whether this looks like a longer form of that story's find."""
        story, steps = self.story, iter(self.story.steps)
        return (
            (self.check, story.chart, story.applier) == (check, short.chart, short.applier)
            and set(short.settings) <= set(story.settings)
            and all(any(step.covers(wanted) for step in steps) for wanted in short.steps)
        )


def fails_closed_and_is_down(story, number, check, without, with_postrender):
    """Whether the harm is only that a fail-closed webhook rejects requests in an outage.

    Down means that the release is installed and cannot be called: no pod serves, or the webhook
    does not trust its certificate. That has to be so without postrender too. The request is one
    that the webhook is there for, and the release is deployed through postrender.

    It does not cover setting `Fail` on a webhook that `postrender helm` could see was down already.
    """
    was_known_down = (
        story.steps[number].verb == "adopt" and story.runs_helm and with_postrender.was_down
    )
    return (
        check.endswith("are admitted")
        and not check.startswith("second install")
        and any(words in with_postrender.checks[check] for words in _REJECTED_IN_AN_OUTAGE)
        and story.wishes()[number].through_postrender
        and with_postrender.is_down
        and without.is_down
        and not was_known_down
    )


def fails_closed_and_is_unpruned(story, number, check, without, with_postrender):
    """Whether the harm comes from a webhook that the user has dropped and has not pruned.

    An operator that fails closed does not deregister, so the webhook stays after its server has
    gone. This covers only an object that the applier itself shows as waiting for a prune.
    """
    extra, asked = CHARTS[story.chart].extra, story.wishes()[number]
    is_about_it = check in (f"{extra} are admitted", f"{extra} are left alone")
    return is_about_it and not asked.extra and extra in with_postrender.unpruned


def awaits_new_certificate(story, number, check, without, with_postrender):
    """Whether calls fail only until the pods have the certificate from adopting cert-manager."""
    is_about_calls = check.endswith(("are admitted", "are reviewed once"))
    return is_about_calls and with_postrender.awaits_new_certificate


def awaits_charts_placeholder(story, number, check, without, with_postrender):
    """Whether a Secret changes only because the chart's placeholder returns one sync late.

    Under RespectIgnoreDifferences=true, the sync that leaves postrender still keeps the live data.
    Without postrender, every sync wipes it.
    """
    earlier_deploys = [step.verb for step in story.steps[:number] if step.verb in DEPLOYS]
    has_just_left = earlier_deploys[-1:] == ["leave"]
    return check == "Secrets unchanged" and has_just_left and "respect-ignored" in story.settings


EXCEPTIONS = (
    fails_closed_and_is_down,
    fails_closed_and_is_unpruned,
    awaits_new_certificate,
    awaits_charts_placeholder,
)


def steps_after_a_bypass(story, broken_steps):
    """Each step that bypassed postrender and did harm, and those until postrender next deploys.

    That deploy has to repair the release, at most with a restart that doctor names.
    """
    wishes, is_excused = story.wishes(), False
    for number, step in enumerate(story.steps):
        is_whole_deploy = step.verb in DEPLOYS and not step.fault and "self-heal" not in step.words
        if story.bypasses_postrender(number):
            is_excused = is_excused or number in broken_steps
        elif is_whole_deploy and wishes[number].through_postrender:
            is_excused = False
        if is_excused:
            yield number


def broken_promises(story, controls, outcomes, is_strict=False):
    """The step's number, the check, and what was seen, for each harm that no exception covers.

    With `is_strict`, a plain rollback gets no allowance.
    """
    broken = [
        (number, check, seen)
        for number, (without, with_postrender) in enumerate(zip(controls, outcomes, strict=True))
        for check, seen in with_postrender.checks.items()
        if seen and check in without.checks and not without.checks[check]
        if not any(allows(story, number, check, without, with_postrender) for allows in EXCEPTIONS)
    ]
    excused = set(steps_after_a_bypass(story, {number for number, _, _ in broken}))
    if is_strict:
        excused = {number for number in excused if story.steps[number].verb == "bypass"}
    return [(number, check, seen) for number, check, seen in broken if number not in excused]


def first_find(story, stage, only=None, is_strict=False):
    """The first harm that postrender does in the story, or None. Later ones mostly follow from it.

    It runs the story with and without postrender. With `only` it looks for that check alone. With
    `is_strict`, the only exceptions are an outage and a plain upgrade.
    """
    treated = StoryRun(stage, story, with_postrender=True, is_strict=is_strict)
    outcomes = treated.live()
    checks = [outcome.checks for outcome in outcomes]
    if not any(each.get(only) if only else any(each.values()) for each in checks):
        return None
    control = StoryRun(stage, story, with_postrender=False)
    controls = control.live()
    log = "\n".join(filter(None, ("WITHOUT", *control.log, "\nWITH POSTRENDER", *treated.log)))
    # A fault of the stand-ins would excuse any of postrender's.
    may_fail = story.steps[0].fault or CHARTS[story.chart].blocks_itself
    assert may_fail or not any(controls[0].checks.values()), log
    broken = broken_promises(story, controls, outcomes, is_strict)
    if broken and not is_strict and any(step.verb in ("adopt", "leave") for step in story.steps):
        with_adoption_cost = StoryRun(stage, story, with_postrender=False, treated=outcomes).live()
        broken = [
            each for each in broken if each in broken_promises(story, with_adoption_cost, outcomes)
        ]
    for number, check, seen in broken:
        if only in (None, check):
            return Violation(story._replace(steps=story.steps[: number + 1]), check, seen, log)
    return None
