"""Every id that users can name: findings, and what can be skipped."""

from postrender import checks
from postrender.analysis.outcomes import Hazard
from postrender.engine import patches
from postrender.hazards import deploy, doctor, hosts
from postrender.rules import RETIRED, RULES

OPTED_OUT = Hazard(
    "opted-out",
    "info",
    "A fix was not made, because a resource that it needs opts out.",
    cause="A resource has the annotation postrender/skip.",
    repair="Remove the annotation to get the fix.",
)
# Every kind of finding, by its section of the reference: a rule's id, or a title.
SECTIONS: dict[str, tuple[Hazard, ...]] = {
    **{rule.id: rule.hazards for rule in RULES},
    "Checks": (*checks.HAZARDS, OPTED_OUT, patches.PATCH),
    "Deploys": deploy.HAZARDS,
    "Export and Argo CD": hosts.HAZARDS,
    "Doctor": doctor.HAZARDS,
}
HAZARDS = {hazard.id: hazard for section in SECTIONS.values() for hazard in section}
# Findings that no longer exist. Stored settings may still silence them.
_RETIRED_FINDINGS = ("hook-has-run",)
SILENCEABLE = {*HAZARDS, *_RETIRED_FINDINGS}
SKIPPABLE = (*(rule.id for rule in RULES), patches.ID, *RETIRED)
