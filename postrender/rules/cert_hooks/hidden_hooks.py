"""The part of cert-hooks that warns where the host hides hooks that may do harm."""

from collections.abc import Iterator

from postrender.analysis.certificates import origin, pem_fields
from postrender.analysis.certificates.server_secrets import webhook_secrets
from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.release import Release

HIDDEN = Hazard(
    "hooks-hidden",
    "warning",
    "The host hides hooks, so certificate Jobs cannot be fixed.",
    cause="Helm 3 keeps hooks from a post-renderer.",
    repair="Deploy with `postrender helm`. If the chart has no hooks, pass --hooks helm.",
)
HAZARDS = (HIDDEN,)


def lasting_cure(release: Release) -> str:
    """For an operator that reads what such hooks make, and registers its CA only at start."""
    if any(operator.container.profile.harmful_hooks for operator in release.operators):
        return "To have it renewed too, set cert-manager.enabled=true and self-heal.enabled=true."
    return ""


def plan(release: Release) -> Iterator[Outcome]:
    places = [
        server.resource.root
        for server in release.servers
        if any(container.profile.harmful_hooks for container in server.containers)
    ]
    places += [
        configuration.root
        for configuration in release.configurations
        if not places and release.profile_of(configuration).harmful_hooks
    ][:1]
    # No hook can replace a certificate whose CA the chart gives.
    given = {pem_fields.is_real(webhook.client / "caBundle") for webhook in release.webhooks}
    places += [
        secret.server.resource.root
        for secret in release.analysis(webhook_secrets)
        if secret.server and secret.mounted and not secret.rendered
        if not any(mount.optional for mount in secret.server.mounts if mount.secret == secret.name)
        if not origin.is_explained(release, secret) and (release.operators or given != {True})
    ]
    for place in places:
        yield HIDDEN.at(
            place,
            "The input shows no hooks (Helm 3 hides them), so any hook that replaces this "
            "webhook's certificate on upgrade was not fixed.",
            "Run `postrender helm upgrade ...` in place of `helm upgrade ... --post-renderer "
            "postrender`. If the chart has no hooks, pass --hooks helm. "
            f"{lasting_cure(release)}".strip(),
        ).step()
