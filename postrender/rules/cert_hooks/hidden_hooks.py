"""The part of cert-hooks that warns where Helm 3 hides hooks that may replace a certificate."""

from collections.abc import Iterator

from postrender.analysis.certificates import origin, pem_fields
from postrender.analysis.certificates.server_secrets import webhook_secrets
from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.release import Release

HIDDEN = Hazard(
    "hooks-hidden",
    "warning",
    "Hooks are hidden from postrender, so certificate Jobs cannot be fixed.",
    cause="Helm 3 does not pass hooks to a post-renderer.",
    repair="Deploy with `postrender helm`. If the chart has no hooks, pass --hooks helm.",
)
HAZARDS = (HIDDEN,)


def renewal_advice(release: Release) -> str:
    """How to get the certificate renewed, for an operator that reads one from a hook Job.

    Such an operator registers its CA only at start. For any other release the advice is empty.
    """
    if any(operator.container.profile.harmful_hooks for operator in release.operators):
        return "To have it renewed too, set cert-manager.enabled=true and self-heal.enabled=true."
    return ""


def plan(release: Release) -> Iterator[Outcome]:
    """Warns that hidden hooks may replace a certificate.

    The sign is a profile that knows of such hooks, or a mounted Secret that nothing visible
    creates.
    """
    places = [
        server.resource.root
        for server in release.servers
        if any(container.profile.harmful_hooks for container in server.containers)
    ]
    for configuration in release.configurations:
        if not places and release.profile_of(configuration).harmful_hooks:
            places.append(configuration.root)
    # No hook can replace a certificate whose CA the chart gives.
    chart_gives_every_ca = bool(release.webhooks) and all(
        pem_fields.has_content(webhook.client / "caBundle") for webhook in release.webhooks
    )
    places += [
        secret.server.resource.root
        for secret in release.analysis(webhook_secrets)
        if secret.server and secret.mounted and not secret.objects
        if not any(mount.optional for mount in secret.server.mounts if mount.secret == secret.name)
        if not origin.may_be_created(release, secret)
        and (release.operators or not chart_gives_every_ca)
    ]
    for place in places:
        yield HIDDEN.at(
            place,
            "The input shows no hooks (Helm 3 hides them), so any hook that replaces this "
            "webhook's certificate on upgrade was not fixed.",
            "Run `postrender helm upgrade ...` in place of `helm upgrade ... --post-renderer "
            "postrender`. If the chart has no hooks, pass --hooks helm. "
            f"{renewal_advice(release)}".strip(),
        ).as_manual_step()
