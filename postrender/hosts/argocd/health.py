"""The health check that shows a webhook configuration which nobody filled as Degraded."""

import math
from pathlib import Path

from postrender.kube import argo, hooks, kinds, opt_out
from postrender.kube.resource import Edit, Resource

_SWITCH = "postrender/health-check"


def entries(edited_only: bool = False) -> dict[str, str]:
    script = Path(__file__).with_name("health.lua").read_text(encoding="utf-8")
    if edited_only:
        script = script.replace("EDITED_ONLY = false", "EDITED_ONLY = true")
    return {
        f"resource.customizations.health.{kinds.ADMISSION_GROUP}_{kind}": script
        for kind in sorted(kinds.CONFIGURATIONS)
    }


def exemptions(resources: list[Resource]) -> list[Edit]:
    """A sync stops at a Degraded resource if a wave or a hook follows, which may be the repair."""
    edited = [
        r
        for r in resources
        if r.kind in kinds.CONFIGURATIONS and not (r.annotation(_SWITCH) or opt_out.skips(r, "all"))
        if r.annotation(argo.IGNORE_DIFFERENCES) or r.name != r.original_name
    ]
    last = max(map(_turn, resources)) if edited else 0
    return [e for r in edited if argo.wave(r) < last for e in r.annotation(_SWITCH).set("false")]


def _turn(resource: Resource) -> float:
    if not resource.may_contain(b"/sync-wave", b"/hook"):
        return 0
    events = resource.annotation(hooks.ARGO_HOOK).as_comma_list() or hooks.events(resource)
    if not {"PostSync", "post-install", "post-upgrade"}.isdisjoint(events):
        return math.inf
    if "Sync" in events:
        # The sync waits for such a hook, and meanwhile judges the rest of its wave.
        return argo.wave(resource) + 0.5
    return -math.inf if events else argo.wave(resource)
