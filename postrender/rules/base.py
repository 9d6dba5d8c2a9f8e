"""The shape of a rule."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.release import Release
from postrender.engine.settings import Settings


class Option(NamedTuple):
    name: str
    default: Any
    help: str
    choices: tuple[str, ...] = ()


class Rule(NamedTuple):
    """`manual` is the module's docstring: a summary line, then the text for users."""

    id: str
    manual: str
    plan: Callable[[Release, Settings], Iterator[Outcome]]
    hazards: tuple[Hazard, ...]
    options: tuple[Option, ...] = ()
    on_by_default: bool = True

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
