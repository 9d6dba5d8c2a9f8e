"""A release's history as one line of text, and what its user wants after each step.

    empty-secret helm3: install plain; adopt --atomic hook-fails; change image --force; uninstall

Before the colon stand a chart, an applier and its settings. A step is a verb and its words.
"""

from typing import NamedTuple

from tests.stories.charts import CERT_MANAGER, CHARTS

_HELM = ("--force", "--atomic", "--wait", "--reset-values", "--cleanup-on-fail")
# For each applier, the words that a deploy may have.
FLAGS = {
    "helm3": _HELM,
    "helm4": (*_HELM, "--force-conflicts"),
    "flux": ("--force", "--atomic"),
    "argocd": ("self-heal",),
}
SETTINGS = {"argocd": ("no-prune", "replace", "server-side", "changed-only", "respect-ignored")}
# What stops a deploy half way: the phase of the hook that does it, and that hook's command.
STOPS = {
    "hook-fails-early": ("pre", "false"),
    "hook-fails": ("post", "false"),
    "interrupted-early": ("pre", "pause"),
    "interrupted": ("post", "pause"),
}
FAULTS = (*STOPS, "pod-never-starts", "injector-down")
# What another field manager does to each webhook.
EDITS = ("adds-term", "turns-off", "sets-policy")

# When the second of two deploys, which started first, gets to run Helm.
RACES = ("during", "after")

# Verbs that render and apply the chart. Their words are flags, a fault, and postrender's options
# as RULE.OPTION=VALUE, which hold from then on.
DEPLOYS = {
    "install": "The first deploy. With `plain`, postrender is not in use yet",
    "adopt": "Starts to use postrender. A filter is told to skip unique-names, unless `renaming`",
    "deploy": "Changes nothing",
    "change": "Sets the value that it names to something new",
    "rotate": "Asks for a new key, in the way that it names",
    "add-webhook": "Sets the chart's switch for one more",
    "drop-webhook": "Unsets that switch",
    "turn-off": "Turns the webhook off. Only an uninstall follows",
    "race": "Runs the same deploy twice at once. One runs Helm `during` the other, or `after` it",
    "bypass": "One upgrade without postrender. A deploy through it follows",
    "leave": "Stops using postrender, as the manual says: with pruning and forcing conflicts",
}
OTHERS = {
    "rollback": "To the last good deploy before this one, by its number or `unnumbered`, or to the "
    "`first`",
    "uninstall": "With `wrapped`, this and rollback go through `postrender helm`",
    "second-install": "The same chart in another namespace, and as a `namesake` under one name",
    "edit": "Another field manager writes to each webhook",
    "restart": "The pod is replaced. A running server hides what has become of its Secret",
    "outage": "The pod is gone until the next step",
    "later": "Time passes, and an operator reads its certificate again",
}


class Unsound(ValueError):
    """Nobody could take these steps."""


class Step(NamedTuple):
    """One thing that happens to a release: a verb of DEPLOYS or OTHERS, and its words."""

    verb: str
    words: tuple[str, ...] = ()

    def __str__(self):
        return " ".join((self.verb, *self.words))

    def one_of(self, choices):
        """The step's first word that is among `choices`, or None."""
        return next((word for word in self.words if word in choices), None)

    def covers(self, simpler):
        """Whether the step does all that `simpler` does. Any deploy covers the verb `deploy`."""
        verbs = (self.verb, "deploy" if self.verb in DEPLOYS else None)
        return simpler.verb in verbs and set(simpler.words) <= set(self.words)

    @property
    def fault(self):
        return self.one_of(FAULTS)

    @property
    def options(self):
        return tuple(word for word in self.words if "=" in word)


class UserRequest(NamedTuple):
    """What the user has asked for, as of the step numbered `step`."""

    step: int = 0
    through_postrender: bool = False
    options: tuple[str, ...] = ()
    # The keys of VALUES, each with the number of the step that last changed it.
    changed: tuple[tuple[str, int], ...] = ()
    extra: bool = False
    # The number of the step that supplied the CA, or None for a public one.
    ca: int | None = 0


class Story(NamedTuple):
    """A release's history: a chart, the tool that applies it with its settings, and the steps."""

    chart: str
    applier: str
    settings: tuple[str, ...]
    steps: tuple[Step, ...]

    def __str__(self):
        head = " ".join((self.chart, self.applier, *self.settings))
        return f"{head}: {'; '.join(map(str, self.steps))}"

    @classmethod
    def parse(cls, text):
        """The story that a line of text describes. Raises Unsound if it cannot happen."""
        head, _, body = text.partition(":")
        chart, applier, *settings = head.split()
        steps = [Step(verb, tuple(words)) for verb, *words in map(str.split, body.split(";"))]
        story = cls(chart, applier, tuple(settings), tuple(steps))
        story.wishes()
        return story

    def is_sound(self):
        """Whether a user could take these steps."""
        try:
            return bool(self.wishes())
        except Unsound:
            return False

    def wishes(self):
        """What the user has asked for after each step. Raises Unsound for an impossible step.

        A rollback's wish is that of the step that it returns to.
        """
        if not set(self.settings) <= set(SETTINGS.get(self.applier, ())):
            raise Unsound(f"{self.applier} lacks one of {self.settings}")
        wishes, good, asked = [], [], UserRequest(options=CHARTS[self.chart].fixed_options)
        for number, step in enumerate(self.steps):
            if not self._can_take(number, asked):
                raise Unsound(f"step {number + 1} of {self}")
            if step.verb == "rollback":
                earlier = good[:-1] if good and good[-1] is asked else good
                if not earlier:
                    raise Unsound(f"nothing to roll back to in {self}")
                asked = earlier[0 if "first" in step.words else -1]
                good = earlier[: earlier.index(asked) + 1]
            elif step.verb in DEPLOYS:
                asked = self._wish_after(asked._replace(step=number), step)
                if not step.fault and step.verb != "bypass":
                    good.append(asked)
            wishes.append(asked)
        return wishes

    def _wish_after(self, asked, step):
        """What the user has asked for once this deploy is added to `asked`."""
        options = [*asked.options, *step.options]
        if step.verb == "adopt" and not self.runs_helm and "renaming" not in step.words:
            options.append("unique-names.enabled=false")
        changed = {} if "--reset-values" in step.words else dict(asked.changed)
        if step.verb == "change":
            changed[step.one_of(CHARTS[self.chart].values)] = asked.step
        through = {"install": "plain" not in step.words, "adopt": True, "leave": False}
        extra = asked.extra and "--reset-values" not in step.words
        ca_by_word = {"by-supplying": asked.step, "to-public": None}
        return asked._replace(
            through_postrender=through.get(step.verb, asked.through_postrender),
            options=tuple({option.partition("=")[0]: option for option in options}.values()),
            changed=tuple(changed.items()),
            extra={"add-webhook": True, "drop-webhook": False}.get(step.verb, extra),
            ca=ca_by_word.get(step.one_of(ca_by_word), asked.ca),
        )

    @property
    def runs_helm(self):
        """Whether the user runs Helm, so that postrender can stand in front of it."""
        return self.applier.startswith("helm")

    def words_for(self, verb):
        """The words of which the verb needs one, and those that it may have, besides options."""
        chart, flags = CHARTS[self.chart], FLAGS[self.applier]
        needed = {
            "change": chart.values,
            "rotate": chart.rotations,
            "edit": EDITS,
            "race": RACES,
        }.get(verb, ())
        rollback_flags = tuple(flag for flag in flags if "force" in flag or "wait" in flag)
        if self.runs_helm:
            by_verb = {
                "rollback": ("first", "wrapped", "unnumbered", *rollback_flags),
                "uninstall": ("wrapped", "--keep-history"),
                "second-install": ("namesake",),
            }
        else:
            by_verb = {"adopt": ("renaming",), "rollback": ("first", *rollback_flags)}
        allowed = ("plain",) if verb == "install" else by_verb.get(verb, ())
        if verb in DEPLOYS:
            allowed += flags
            if verb not in ("bypass", "leave", "rotate", "race", "turn-off"):
                lacks = {
                    "pod-never-starts": not chart.has_pods,
                    "injector-down": not chart.has_injector,
                }
                allowed += tuple(fault for fault in FAULTS if not lacks.get(fault))
        return needed, allowed

    def _follows_two_good_deploys(self, number):
        last_two = self.steps[:number][-2:]
        ordinary = DEPLOYS.keys() - {"bypass", "race"}
        is_good = [step.verb in ordinary and not step.fault for step in last_two]
        return is_good == [True, True] and not CHARTS[self.chart].blocks_itself

    def bypasses_postrender(self, number):
        """Whether the step is a plain upgrade or rollback of a release that postrender has had."""
        step = self.steps[number]
        is_plain_rollback = step.verb == "rollback" and "wrapped" not in step.words
        # Under Flux, a rollback is a reverted commit with its own patches.
        is_bypass = step.verb == "bypass" or (is_plain_rollback and self.applier != "flux")
        return is_bypass and any(asked.through_postrender for asked in self.wishes()[:number])

    def _can_take(self, number, asked):
        """Whether this step is possible after the earlier ones, which led to `asked`."""
        step, chart = self.steps[number], CHARTS[self.chart]
        before = self.steps[number - 1].verb if number else None
        needed, allowed = self.words_for(step.verb)
        words = set(step.words) - set(step.options)
        has_rule = CERT_MANAGER in (*asked.options, *step.options)
        # `argocd adopt` turns that rule on for a certificate that the chart generates.
        if self.applier == "argocd" and asked.through_postrender:
            has_rule = has_rule or not words.isdisjoint(("by-option", "by-switch"))
        is_possible = {
            "adopt": not asked.through_postrender,
            "bypass": asked.through_postrender,
            "leave": asked.through_postrender,
            "turn-off": bool(chart.off_switch),
            "race": self.runs_helm,
            # Otherwise plain Helm would go back to another revision than postrender.
            "unnumbered": "first" not in words and self._follows_two_good_deploys(number),
            "add-webhook": not asked.extra,
            "drop-webhook": asked.extra,
            # The manual's way to a new key from cert-manager is to delete its Secret.
            "rotate": "by-deleting" in words or not has_rule,
            # Plain Helm's is blocked by the chart, and succeeds only where the install has failed.
            "uninstall": "wrapped" in words or not (chart.blocks_itself and self.runs_helm),
            "second-install": all(each.verb != step.verb for each in self.steps[:number]),
            **dict.fromkeys(("restart", "outage", "later"), chart.has_pods),
            "self-heal": number > 0 and not step.one_of(STOPS),
            **dict.fromkeys(chart.lacks, False),
        }
        repairs = step.verb in ("deploy", "change", "add-webhook", "drop-webhook")
        return (
            step.verb in DEPLOYS | OTHERS
            and (step.verb == "install") == (number == 0)
            and before != "uninstall"
            and (before != "turn-off" or step.verb == "uninstall")
            and (before != "bypass" or (repairs and not step.fault and "self-heal" not in words))
            and all(is_possible.get(word, True) for word in (*step.words, step.verb))
            and words <= {*needed, *allowed}
            and len(words & set(needed)) == bool(needed)
            and len(words & set(FAULTS)) <= 1
            and not {"--force", "--force-conflicts"} <= words
            and (step.verb in DEPLOYS or not step.options)
        )
