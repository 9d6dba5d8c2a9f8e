"""Lets server-side apply drop a webhook of which another field manager owns a part.

Helm would remove only its own fields, and the API server would refuse the half that is left. So the
render keeps a stub with no rules, which intercepts nothing. It takes effect when Helm applies the
webhook configuration, and no sooner. After a deploy has succeeded, postrender removes the stub.
"""

from collections.abc import Iterator
from typing import Any

from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Field, Resource
from postrender.rules.live_release.hazards import LIVE_VALUE_AT_RISK

_REQUIRED_FIELDS = ("name", "admissionReviewVersions", "sideEffects", "clientConfig")


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Under server-side apply, appends a stub for each dropped webhook that has another manager."""
    if not live.apply.server_side:
        return
    for configuration in release.configurations:
        in_cluster = live.in_cluster(configuration)
        if hooks.is_hook(configuration) or not in_cluster or in_cluster.name != configuration.name:
            continue
        webhooks = configuration / "webhooks"
        edits = [
            edit
            for entry in find(configuration, in_cluster)
            for edit in webhooks.append(_stub(entry))
        ]
        reason = "another field manager owns a part of a webhook that the render drops"
        yield Fix(LIVE_VALUE_AT_RISK, webhooks, reason, edits)


def find(rendered: Resource, in_cluster: Resource) -> list[Field]:
    """The live webhooks that Helm shares with another field manager, and no longer renders."""
    names = {each.as_str("name") for each in (rendered / "webhooks").items()}
    return [
        entry
        for entry in (in_cluster / "webhooks").items()
        if entry.as_str("name") not in names
        if managers.helm_managers(entry) and managers.other_managers(entry)
    ]


def _stub(entry: Field) -> dict[str, Any]:
    """A webhook with only the required fields of a live one, and no rules."""
    stub = {key: (entry / key).value for key in _REQUIRED_FIELDS}
    policy = entry / "failurePolicy"
    # Another value than that of its field manager would be a conflict.
    stub["failurePolicy"] = policy.value if managers.other_managers(policy) else "Ignore"
    return stub


def stubs(release: Release) -> dict[Resource, list[str]]:
    """The names of the stubs that `plan` has added, by their webhook configuration."""
    found: dict[Resource, list[str]] = {}
    for configuration, webhooks in release.webhooks_of.items():
        rendered_names = {
            each.as_str("name") for each in (configuration.before_edits / "webhooks").items()
        }
        for webhook in webhooks:
            if webhook.name not in rendered_names and not webhook.coverage.rules:
                found.setdefault(configuration, []).append(webhook.name)
    return found
