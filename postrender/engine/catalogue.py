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
LEFT_OUT = Hazard(
    "not-exported",
    "warning",
    "Patches cannot carry a fix, so it is left out.",
    cause="The fix creates an object, edits one that patches cannot reach, or would show a "
    "Secret's value.",
    repair="Deploy what `postrender render` prints, or silence this.",
    check="Run `postrender export` on the render.",
)
UNREAD_ENV = Hazard(
    "unread-plugin-env",
    "warning",
    "Nothing reads the Application's plugin.env.",
    cause="postrender's plugin takes its settings from plugin.parameters.",
    repair="Give the setting in plugin.parameters, or remove it.",
    check="Read the Application's source.plugin.env.",
)
CHECK_HAZARDS = (
    *(hazard for check in CHECKS for hazard in check.hazards),
    OPTED_OUT,
    LEFT_OUT,
    UNREAD_ENV,
)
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
