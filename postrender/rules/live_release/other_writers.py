"""Fields of a webhook that a controller or the platform writes too."""

import json
from collections.abc import Iterator
from typing import Any

from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.manifests import data
from postrender.rules.live_release.hazards import OPENED, REPLACED

# What the render had where a live value took its place, so that a later change can be told.
AS_RENDERED = "postrender/as-rendered"
_POLICY = "failurePolicy"
_SELECTORS = ("namespaceSelector", "objectSelector")


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    for configuration, webhooks in release.webhooks_of.items():
        before, now = live.before(configuration), live.now(configuration)
        if before is None or now is None or hooks.is_hook(configuration):
            continue
        keys = (
            _SELECTORS if _is_opened_by_a_hook(release, configuration) else (*_SELECTORS, _POLICY)
        )
        noted = json.loads(before.annotation(AS_RENDERED).text() or "{}")
        edits: list[Edit] = []
        rendered: dict[str, dict[str, Any]] = {}
        for webhook in webhooks:
            for key in keys:
                field, own = webhook.field / key, noted.get(webhook.name, {})
                stored, current = same_place(field, before), same_place(field, now)
                if stored is None or not current or not (field or stored):
                    continue
                if key not in own and not managers.rival_claims(current):
                    continue
                value = _merged(field, own.get(key, stored.value), current)
                if key == _POLICY and value == "Ignore" and webhook.fails_closed:
                    yield OPENED.at(
                        field,
                        "The render fails closed, but someone else has set the live webhook to "
                        "Ignore, and that stays.",
                        "Once the reason for that is gone, set it to Fail with kubectl edit.",
                    )
                if not data.same(value, field.value):
                    edits += field.update(value)
                    rendered.setdefault(webhook.name, {})[key] = field.value
        if edits:
            note = json.dumps(rendered, sort_keys=True, separators=(",", ":"))
            edits += configuration.annotation(AS_RENDERED).update(note)
            reason = "the upgrade would undo, or conflict with, what another writer has set"
            yield Fix(REPLACED, configuration / "webhooks", reason, edits)


def _is_opened_by_a_hook(release: Release, configuration: Resource) -> bool:
    """Such a hook changes the live policy after it was read, and before Helm applies."""
    return any(
        configuration.name in container.words and _POLICY in " ".join(container.words)
        for resource, workload in release.workloads.items()
        if "pre-upgrade" in hooks.events(resource)
        for container in workload.containers
    )


def _merged(field: Field, earlier: Any, current: Field) -> Any:
    if data.same(field.value, earlier):
        return current.value
    if field.path[-1] == _POLICY:
        return field.value
    known = [*(data.get(earlier, ("matchExpressions",)) or ())]
    own = [term.value for term in (field / "matchExpressions").items()]
    added = [t.value for t in (current / "matchExpressions").items() if t.value not in known + own]
    return {**field.mapping(), "matchExpressions": own + added} if added else field.value
