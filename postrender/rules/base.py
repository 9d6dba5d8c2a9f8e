"""What a rule consists of, and the settings that it runs with."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.release import Release
from postrender.schemas.declared import Declared, build, fields

T = TypeVar("T")


class RuleSettings(NamedTuple):
    """The rules that run, and the options that the user gave, by rule and key.

    `automatic` are the enabled rules that have `enabled: auto`. `turned_off` are the rules that
    the user has turned off, as opposed to those that are off by default.
    """

    enabled: frozenset[str]
    options: Mapping[str, Mapping[str, Any]]
    automatic: frozenset[str] = frozenset()
    turned_off: frozenset[str] = frozenset()


class NoOptions(NamedTuple):
    """The options class of a rule that has no options."""

    pass


class Rule(NamedTuple):
    """A rule: its id, its manual, and the function that plans its fixes.

    `manual` is the module's docstring: a summary line, the text for users, and an example.
    `hazards` are the kinds of finding that it reports, and `declaration` is its class of options.
    `has_auto` says that its option `enabled` also takes `auto`.
    """

    id: str
    manual: str
    plan: Callable[[Release, RuleSettings], Iterator[Outcome]]
    hazards: tuple[Hazard, ...]
    declaration: type = NoOptions
    on_by_default: bool = True
    has_auto: bool = False

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]

    @property
    def options(self) -> dict[str, Declared]:
        return fields(self.declaration)


def rule(
    id: str,
    manual: str,
    plan: Callable[[Release, T], Iterator[Outcome]],
    hazards: tuple[Hazard, ...],
    options: type[T],
    *,
    on_by_default: bool = True,
) -> Rule:
    """Builds a Rule whose `plan` is passed only the rule's typed options, not all settings."""

    def with_options(release: Release, settings: RuleSettings) -> Iterator[Outcome]:
        return plan(release, build(options, settings.options.get(id, {})))

    return Rule(id, manual, with_options, hazards, options, on_by_default)
