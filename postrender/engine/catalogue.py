"""Every id that users can name: findings, and what can be skipped."""

from collections.abc import Iterable

from postrender.analysis.outcomes import Hazard
from postrender.checks import CHECKS
from postrender.checks.live import LIVE_HAZARDS
from postrender.engine import patches
from postrender.rules import RULES

OPTED_OUT = Hazard(
    "opted-out",
    "info",
    "A fix was not made, because a resource that it needs opts out.",
    cause="A resource has the annotation postrender/skip.",
    repair="Remove the annotation to get the fix.",
)
CHECK_HAZARDS = (*(hazard for check in CHECKS for hazard in check.hazards), OPTED_OUT)
SKIPPABLE = (*(rule.id for rule in RULES), patches.ID)


def by_id(hazards: Iterable[Hazard]) -> dict[str, Hazard]:
    found: dict[str, Hazard] = {}
    for hazard in hazards:
        if hazard.id in found:
            raise ValueError(f"the finding id {hazard.id} is declared twice")
        found[hazard.id] = hazard
    return found


HAZARDS = by_id(
    [*(hazard for rule in RULES for hazard in rule.hazards), *CHECK_HAZARDS, *LIVE_HAZARDS]
)
