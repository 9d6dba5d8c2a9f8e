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
        """The lines that `postrender rules ID` prints."""
        parts = {"Cause": self.cause, "Check": self.check, "Repair": self.repair}
        return [f"{title}: {text}" for title, text in parts.items() if text]

    def at(self, field: Field, message: str, remedy: str | None = None) -> "Problem":
        """A problem of this kind at a field. The remedy defaults to `repair`."""
        return Problem(self, field, message, self.repair if remedy is None else remedy)


class Problem(NamedTuple):
    """One occurrence of a hazard, at one field.

    Problems with the same message and remedy become one finding. Their `remedy_arguments`, such as
    object names, are added to the end of its remedy. If `report_if` is set, the problem is reported
    only where that function is true of the release after the last rule.
    """

    hazard: Hazard
    field: Field
    message: str
    remedy: str
    remedy_arguments: tuple[str, ...] = ()
    is_step: bool = False
    is_fatal: bool = False
    severity_override: Severity | None = None
    report_if: Callable[[Release], bool] | None = None

    @property
    def severity(self) -> Severity:
        return self.severity_override or self.hazard.severity

    def warning_if(self, user_should_act: bool) -> "Problem":
        """A copy that is a warning if the user should act, and else has the hazard's severity."""
        return self._replace(severity_override="warning" if user_should_act else None)

    def as_advice(self) -> "Problem":
        """A copy with the severity `info`."""
        return self._replace(severity_override="info")

    def as_manual_step(self, *remedy_arguments: str) -> "Problem":
        """A copy that asks the user to do something, and so is printed even at severity `info`."""
        return self._replace(is_step=True, remedy_arguments=remedy_arguments)

    def fatal_if(self, demanded: bool) -> "Problem":
        """A copy that ends the run if the user explicitly demanded the refused edit."""
        return self._replace(is_fatal=demanded)


class Fix(NamedTuple):
    """Edits that are made together or not at all. `reason` says what would happen without them.

    `notes` are problems that are reported only if the edits are made. The other fields are for
    `postrender check`, which reports the fix as a finding. `remedy` replaces its usual remedy,
    which is to render through postrender, and `advice` is a further sentence after either. If
    `is_minor`, the finding is info, and not a warning.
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
