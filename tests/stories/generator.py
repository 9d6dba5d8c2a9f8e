"""Draws a story from a seed, and shrinks one that shows a fault."""

from random import Random

from tests.stories.charts import CHARTS
from tests.stories.story import DEPLOYS, FAULTS, SETTINGS, Step, Story

_APPLIERS = {"helm3": 3, "helm4": 4, "argocd": 3, "flux": 1}
_VERBS = {
    **{"adopt": 20, "deploy": 4, "change": 4, "rotate": 5, "add-webhook": 3, "drop-webhook": 6},
    **{"bypass": 1, "leave": 2, "rollback": 5, "uninstall": 1, "second-install": 1},
    **{"edit": 2, "restart": 2, "outage": 1, "later": 1, "race": 2, "turn-off": 4},
}
# The chance of each word that a step may have. `renaming` goes against what the user is told.
_CHANCES = {
    **dict.fromkeys(FAULTS, 0.05),
    **{"injector-down": 0.2, "plain": 0.5, "first": 0.4, "wrapped": 0.7, "renaming": 0},
    "namesake": 0.6,
    "unnumbered": 0.4,
}
_FLAG, _SETTING, _OPTION, _ENDS_IN_UNINSTALL = 0.17, 0.3, 0.25, 0.5


def generate(seed):
    """The story for a seed: a possible history in which postrender is used at some point."""
    random = Random(seed)
    applier = _weighted(random, _APPLIERS)
    settings = tuple(each for each in SETTINGS.get(applier, ()) if random.random() < _SETTING)
    story = Story(random.choice(list(CHARTS)), applier, settings, ())
    length = random.randint(3, 6)
    while len(story.steps) < length and not _has_ended(story):
        story = _extended(random, story, _weighted(random, _VERBS) if story.steps else "install")
    if random.random() < _ENDS_IN_UNINSTALL:
        story = _extended(random, story, "uninstall")
    if any(asked.through_postrender for asked in story.wishes()):
        return story
    return generate(f"{seed} again")


def _weighted(random, weights):
    """A random key of `weights`, in proportion to its value."""
    return random.choices(list(weights), list(weights.values()))[0]


def _has_ended(story):
    return bool(story.steps) and story.steps[-1].verb == "uninstall"


def _extended(random, story, verb):
    """The story with one more step of this verb, or unchanged if that step cannot be taken."""
    needed, allowed = story.words_for(verb)
    words = [random.choice(needed)] if needed else []
    words += [word for word in allowed if random.random() < _CHANCES.get(word, _FLAG)]
    if verb in DEPLOYS:
        chance = _OPTION if verb in ("install", "adopt") else _OPTION / 5
        words += [option for option in CHARTS[story.chart].options if random.random() < chance]
    longer = story._replace(steps=(*story.steps, Step(verb, tuple(words))))
    return longer if longer.is_sound() else story


def shrink(story, failing_part):
    """The simplest story found that shows the same fault.

    `failing_part` gives a story up to the step that shows that fault, or else None.
    """
    tried = {story}
    while True:
        for simpler in _simpler(story):
            if simpler not in tried and simpler.is_sound():
                tried.add(simpler)
                if part := failing_part(simpler):
                    story = part
                    break
        else:
            return story


def _simpler(story):
    """Simpler variants of a story. The biggest cuts come first, since each costs a run."""
    steps = story.steps

    def replacing(start, end, *new):
        return story._replace(steps=(*steps[:start], *new, *steps[end:]))

    yield replacing(0, len(steps) - 1, Step("install"))
    if len(steps) > 2 and steps[-1].verb in DEPLOYS:
        yield replacing(0, len(steps), Step("install"), Step("deploy"))
    for number, step in enumerate(steps):
        if step.verb == "adopt":
            yield replacing(0, number + 1, Step("install", step.options))
        yield replacing(number, number + 1)
    for setting in story.settings:
        yield story._replace(settings=tuple(each for each in story.settings if each != setting))
    for number, step in enumerate(steps):
        needed, _ = story.words_for(step.verb)
        for word in step.words:
            words = tuple(each for each in step.words if each != word)
            yield replacing(
                number, number + 1, Step("deploy" if word in needed else step.verb, words)
            )
        if step.verb in ("add-webhook", "drop-webhook"):
            yield replacing(number, number + 1, Step("deploy", step.words))
