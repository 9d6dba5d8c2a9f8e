"""The part of cert-hooks that warns where the host hides hooks that may do harm."""

from collections.abc import Iterator

from postrender.analysis.cert_jobs import cert_jobs
from postrender.analysis.certificates import webhook_secrets
from postrender.analysis.outcomes import Hazard, Outcome
from postrender.analysis.rbac import Access
from postrender.analysis.release import Release

HIDDEN = Hazard(
    "hooks-hidden",
    "warning",
    "The host hides hooks, so certificate Jobs cannot be fixed.",
    cause="Helm 3 keeps hooks from a post-renderer.",
    repair="Deploy with `postrender helm`. If the chart has no hooks, pass --hooks helm.",
)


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
    issued = {r.word("spec", "secretName") for r in release.resources if r.kind == "Certificate"}
    # A program that is told the Secret's name may be the one that makes it.
    issued |= {
        flag.value or ""
        for workload in release.workloads.values()
        for container in workload.containers
        for flag in container.flags.all
    }
    issued |= {name for job in release.analysis(cert_jobs) for name in job.secrets}
    places += [
        secret.server.resource.root
        for secret in release.analysis(webhook_secrets)
        if secret.server and secret.mounted and not secret.rendered and secret.name not in issued
        if not any(mount.optional for mount in secret.server.mounts if mount.secret == secret.name)
        if not release.analysis(_has_visible_maker)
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


def _has_visible_maker(release: Release) -> bool:
    """A Job in plain sight that may create Secrets explains one that is not rendered."""
    jobs = [workload for workload in release.workloads.values() if workload.is_job]
    return any(release.analysis(Access).allows(job, "", "secrets", "create") for job in jobs)
