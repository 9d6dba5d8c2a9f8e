"""Argo CD's health check that marks a webhook configuration Degraded if it is never filled in."""

import math
from pathlib import Path

from postrender.kube import argo, hooks, kinds, opt_out
from postrender.kube.resource import Edit, Resource

_HEALTH_CHECK_ANNOTATION = "postrender/health-check"


def entries(edited_only: bool = False) -> dict[str, str]:
    """The argocd-cm entries that install health.lua for both kinds of webhook configuration.

    With `edited_only`, the check judges only those that postrender has edited.
    """
    script = Path(__file__).with_name("health.lua").read_text(encoding="utf-8")
    if edited_only:
        script = script.replace("EDITED_ONLY = false", "EDITED_ONLY = true")
    return {
        f"resource.customizations.health.{kinds.ADMISSION_GROUP}_{kind}": script
        for kind in sorted(kinds.CONFIGURATIONS)
    }


def exemptions(resources: list[Resource]) -> list[Edit]:
    """Edits that turn the check off for edited webhook configurations that are not synced last.

    A sync stops at a Degraded resource if a wave or a hook follows, which may be the repair.
    """
    edited = [
        resource
        for resource in resources
        if resource.kind in kinds.CONFIGURATIONS
        and not (resource.annotation(_HEALTH_CHECK_ANNOTATION) or opt_out.skips(resource, "all"))
        if resource.annotation(argo.IGNORE_DIFFERENCES) or resource.name != resource.original_name
    ]
    if not edited:
        return []
    last = max(map(_sync_position, resources))
    edits: list[Edit] = []
    for resource in edited:
        if argo.wave(resource) < last:
            edits += resource.annotation(_HEALTH_CHECK_ANNOTATION).set("false")
    return edits


def _sync_position(resource: Resource) -> float:
    """When a sync applies the object, on the scale of sync waves.

    PostSync hooks come last, and all other hooks but Sync hooks come first.
    """
    if not resource.may_contain(b"/sync-wave", b"/hook"):
        return 0
    events = resource.annotation(hooks.ARGO_HOOK).as_comma_list() or hooks.events(resource)
    if not {"PostSync", "post-install", "post-upgrade"}.isdisjoint(events):
        return math.inf
    if "Sync" in events:
        # The sync waits for such a hook, and meanwhile judges the rest of its wave.
        return argo.wave(resource) + 0.5
    return -math.inf if events else argo.wave(resource)
