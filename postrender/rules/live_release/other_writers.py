"""Fields of a webhook that a controller or the platform writes too."""

import json
from collections.abc import Iterator
from typing import Any

from postrender.analysis.failure_policies import AS_RENDERED, as_rendered
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.manifests import data
from postrender.rules.live_release.hazards import OPENED, REPLACED

_POLICY = "failurePolicy"
_SELECTORS = ("namespaceSelector", "objectSelector")
SHARED_FIELDS = (*_SELECTORS, _POLICY)


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    if live.apply.replaces or live.apply.forces_conflicts:
        return
    for configuration, webhooks in release.webhooks_of.items():
        before, now = live.in_deployed(configuration), live.in_cluster(configuration)
        if before is None or now is None or hooks.is_hook(configuration):
            continue
        keys = _SELECTORS if _is_opened_by_a_hook(release, configuration) else SHARED_FIELDS
        edits: list[Edit] = []
        rendered: dict[str, dict[str, Any]] = {}
        for webhook in webhooks:
            for key in keys:
                field = webhook.field / key
                stored, current = same_place(field, before), same_place(field, now)
                if stored is None or not current or not (field or stored):
                    continue
                earlier = as_rendered(stored)
                if earlier is stored.value and not managers.other_managers(current):
                    continue
                value = merged(field, earlier, current)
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
        configuration.name in container.args and _POLICY in " ".join(container.args)
        for resource, workload in release.workloads.items()
        if "pre-upgrade" in hooks.events(resource)
        for container in workload.containers
    )


def merged(field: Field, earlier: Any, current: Field) -> Any:
    is_unchanged = data.same(field.value, earlier)
    if field.path[-1] == _POLICY:
        return current.value if is_unchanged else field.value
    known = [*(data.get(earlier, ("matchExpressions",)) or ())]
    terms = [term.value for term in (current / "matchExpressions").items()]
    has_labels = (current / "matchLabels").mapping() == (data.get(earlier, ("matchLabels",)) or {})
    # A selector that was replaced, or edited by a person, is for Helm to put right.
    is_by_hand = any(name.startswith("kubectl") for name in managers.writers_of(current))
    if is_by_hand or not has_labels or any(term not in terms for term in known):
        return field.value
    if is_unchanged:
        return current.value
    own = [term.value for term in (field / "matchExpressions").items()]
    added = [term for term in terms if term not in known + own]
    return {**field.mapping(), "matchExpressions": own + added} if added else field.value
