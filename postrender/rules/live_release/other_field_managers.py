"""Keeps what another field manager has written into a webhook's selectors or failurePolicy.

A controller such as istiod sets the policy, and a platform such as AKS adds selector terms.
"""

import json
from collections.abc import Iterator
from typing import Any

from postrender.analysis.failure_policies import AS_RENDERED, as_rendered
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_field
from postrender.manifests import data
from postrender.rules.live_release.hazards import LIVE_VALUE_AT_RISK, OPENED

_POLICY = "failurePolicy"
_SELECTORS = ("namespaceSelector", "objectSelector")
SHARED_FIELDS = (*_SELECTORS, _POLICY)


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Merges live selectors and policies into the render, and records the chart's values.

    The record lets the next upgrade tell whether the chart has changed a field since. Nothing is
    merged under `--force` or `--force-conflicts`, or into a hook.
    """
    if live.apply.replaces or live.apply.forces_conflicts:
        return
    for configuration, webhooks in release.webhooks_of.items():
        deployed, in_cluster = live.in_deployed(configuration), live.in_cluster(configuration)
        if deployed is None or in_cluster is None or hooks.is_hook(configuration):
            continue
        keys = _SELECTORS if _has_hook_that_sets_policy(release, configuration) else SHARED_FIELDS
        edits: list[Edit] = []
        chart_values: dict[str, dict[str, Any]] = {}
        for webhook in webhooks:
            for key in keys:
                field = webhook.field / key
                deployed_field, live_field = (
                    same_field(field, deployed),
                    same_field(field, in_cluster),
                )
                if deployed_field is None or not live_field or not (field or deployed_field):
                    continue
                last_rendered = as_rendered(deployed_field)
                # Where the last deploy kept a live value, this is what the chart had instead.
                was_kept = last_rendered is not deployed_field.value
                if not was_kept and not managers.other_managers(live_field):
                    continue
                value = merged(field, last_rendered, live_field)
                if key == _POLICY and value == "Ignore" and webhook.fails_closed:
                    yield OPENED.at(
                        field,
                        "The render fails closed, but someone else has set the live webhook to "
                        "Ignore, and that stays.",
                        "Once the reason for that is gone, set it to Fail with kubectl edit.",
                    )
                if not data.same(value, field.value):
                    edits += field.update(value)
                    chart_values.setdefault(webhook.name, {})[key] = field.value
        if edits:
            note = json.dumps(chart_values, sort_keys=True, separators=(",", ":"))
            edits += configuration.annotation(AS_RENDERED).update(note)
            reason = "the upgrade would undo, or conflict with, what another field manager has set"
            yield Fix(LIVE_VALUE_AT_RISK, configuration / "webhooks", reason, edits)


def _has_hook_that_sets_policy(release: Release, configuration: Resource) -> bool:
    """Whether a pre-upgrade hook patches the webhook configuration's failurePolicy.

    Such a hook changes the live policy after it was read, and before Helm applies.
    """
    return any(
        configuration.name in container.args and _POLICY in " ".join(container.args)
        for resource, workload in release.workloads.items()
        if "pre-upgrade" in hooks.events(resource)
        for container in workload.containers
    )


def merged(field: Field, last_rendered: Any, live_field: Field) -> Any:
    """The value to apply for a failurePolicy or selector: a three-way merge.

    `field` is the new render's, and `last_rendered` is the chart's value at the last deploy. A live
    policy stays unless the chart has changed it. A selector keeps the terms that others have added.
    It returns to the chart's value if kubectl wrote it, if its `matchLabels` were changed, or if
    one of the chart's terms is gone.
    """
    is_unchanged = data.same(field.value, last_rendered)
    if field.path[-1] == _POLICY:
        return live_field.value if is_unchanged else field.value
    last_terms = [*(data.get(last_rendered, ("matchExpressions",)) or ())]
    live_terms = [term.value for term in (live_field / "matchExpressions").items()]
    has_same_labels = (live_field / "matchLabels").mapping() == (
        data.get(last_rendered, ("matchLabels",)) or {}
    )
    # A selector that was replaced, or edited by a person, is for Helm to put right.
    is_by_hand = any(name.startswith("kubectl") for name in managers.managers_of(live_field))
    if is_by_hand or not has_same_labels or any(term not in live_terms for term in last_terms):
        return field.value
    if is_unchanged:
        return live_field.value
    rendered_terms = [term.value for term in (field / "matchExpressions").items()]
    added = [term for term in live_terms if term not in last_terms + rendered_terms]
    return {**field.mapping(), "matchExpressions": rendered_terms + added} if added else field.value
