"""What rules and checks yield. The engine turns these into edits and public results."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube.resource import Edit, Field
from postrender.results import Severity


class Hazard(NamedTuple):
    """A kind of finding. Users store its id, so that never changes.

    `cause`, `check` and `repair` are what `postrender rules ID` prints. A module lists those that
    it declares in `HAZARDS`, and `engine.catalogue` has the table of them all.
    """

    id: str
    severity: Severity
    summary: str
    cause: str = ""
    repair: str = ""
    check: str = "Run `postrender check --info` on the render."

    @property
    def guidance(self) -> list[str]:
        parts = {"Cause": self.cause, "Check": self.check, "Repair": self.repair}
        return [f"{title}: {text}" for title, text in parts.items() if text]

    def at(self, field: Field, message: str, remedy: str | None = None) -> "Problem":
        return Problem(self, field, message, self.repair if remedy is None else remedy)


class Problem(NamedTuple):
    """Problems with equal words become one finding, and their operands end its remedy.

    One with `provided` is reported only if that is true of the release after the last rule.
    """

    hazard: Hazard
    field: Field
    message: str
    remedy: str
    operands: tuple[str, ...] = ()
    is_step: bool = False
    is_fatal: bool = False
    own_severity: Severity | None = None
    provided: Callable[[Release], bool] | None = None

    @property
    def severity(self) -> Severity:
        return self.own_severity or self.hazard.severity

    def warning_if(self, user_should_act: bool) -> "Problem":
        return self._replace(own_severity="warning" if user_should_act else None)

    def as_advice(self) -> "Problem":
        return self._replace(own_severity="info")

    def step(self, *operands: str) -> "Problem":
        """Something that is left for the user to do."""
        return self._replace(is_step=True, operands=operands)

    def fatal_if(self, demanded: bool) -> "Problem":
        return self._replace(is_fatal=demanded)


class Fix(NamedTuple):
    """Edits that are made together or not at all. `reason` says what would happen without them.

    `remedy` is what `check` advises where rendering through postrender is not the whole repair, and
    `advice` follows either. `check` gives one that `is_minor` as advice, and not as a warning.
    """

    hazard: Hazard
    field: Field
    reason: str
    edits: Sequence[Edit]
    notes: Sequence[Problem] = ()
    remedy: str = ""
    advice: str = ""
    is_minor: bool = False


class Objection(NamedTuple):
    """Why an edit is not safe, as the end of a sentence, and what the user can do about it."""

    reason: str
    remedy: str


Outcome = Fix | Problem
