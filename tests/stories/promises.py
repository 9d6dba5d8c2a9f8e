"""Never worse: a check that holds after a step without postrender holds there with it.

| Promise | Checks |
|---|---|
| Requests are admitted, and mutated once | `are admitted`, `are reviewed once`, `kube-system` |
| Every value that the user changed has arrived | `arrives`, `are left alone`, `the command` |
| An unchanged deploy changes nothing | `unchanged` |
| Nothing that is left behind rejects requests | `are admitted`, after leave, rollback, uninstall |

There are two exceptions and no others. The functions in EXCEPTIONS define them.
"""

from typing import NamedTuple

from tests.stories.charts import CHARTS
from tests.stories.life import Life
from tests.stories.story import Story

# By a webhook that fails closed, and by the admission policy.
_REJECTED_IN_AN_OUTAGE = ("failed calling webhook", "webhook did not complete this pod")


class Find(NamedTuple):
    """The story ends with the step after which the check no longer holds."""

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


def is_closed_and_down(story, number, check, without, with_):
    """A webhook that was closed rejects requests while its server is down.

    Down means that the release is installed and cannot be called: no pod serves, or the webhook
    does not trust its certificate. That has to be so without postrender too. The request is one
    that the webhook is there for, and the release is in postrender's hands.

    It does not cover closing a webhook that `postrender helm` could see was down already.
    """
    closes_knowingly = story.steps[number].verb == "adopt" and story.runs_helm and with_.was_down
    return (
        check.endswith("are admitted")
        and not check.startswith("second install")
        and any(words in with_.checks[check] for words in _REJECTED_IN_AN_OUTAGE)
        and story.wishes()[number].through_postrender
        and with_.is_down
        and without.is_down
        and not closes_knowingly
    )


def is_closed_and_unpruned(story, number, check, without, with_):
    """The same exception, for a webhook that the user has dropped and has not pruned.

    An operator that was closed does not deregister, so the webhook stays after its server has
    gone. This covers only an object that the applier itself shows as waiting for a prune.
    """
    extra, wish = CHARTS[story.chart].extra, story.wishes()[number]
    is_about_it = check in (f"{extra} are admitted", f"{extra} are left alone")
    return is_about_it and not wish.extra and extra in with_.unpruned


def is_bypass(story, number, check, without, with_):
    """An upgrade that bypasses postrender may need the next one to repair it.

    This covers that one step. The deploy after it gets no allowance, and nor does `leave`.
    """
    return story.steps[number].verb == "bypass"


EXCEPTIONS = (is_closed_and_down, is_closed_and_unpruned, is_bypass)


def broken_promises(story, controls, outcomes):
    """The step's number, the check, and what was seen."""
    for number, (without, with_) in enumerate(zip(controls, outcomes, strict=True)):
        for check, seen in with_.checks.items():
            holds_without = check in without.checks and not without.checks[check]
            facts = (story, number, check, without, with_)
            if seen and holds_without and not any(allows(*facts) for allows in EXCEPTIONS):
                yield number, check, seen


def first_find(story, stage, only=None):
    """Lives the story twice. What follows a first find is mostly its consequence.

    With `only` it looks for that check alone, and so can often spare the second run.
    """
    treated = Life(stage, story, with_postrender=True)
    outcomes = treated.live()
    if only and not any(outcome.checks.get(only) for outcome in outcomes):
        return None
    control = Life(stage, story, with_postrender=False)
    controls = control.live()
    log = "\n".join(filter(None, ("WITHOUT", *control.log, "\nWITH POSTRENDER", *treated.log)))
    # A fault of the stand-ins would excuse any of postrender's.
    may_fail = story.steps[0].fault or CHARTS[story.chart].blocks_itself
    assert may_fail or not any(controls[0].checks.values()), log
    for number, check, seen in broken_promises(story, controls, outcomes):
        if only in (None, check):
            return Find(story._replace(steps=story.steps[: number + 1]), check, seen, log)
    return None
