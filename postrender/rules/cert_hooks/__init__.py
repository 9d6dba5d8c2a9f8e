"""Stops upgrade hooks from replacing a certificate under a running server.

- A Job that deletes or rotates a webhook's Secret loses `pre-upgrade` and `post-upgrade`. Left
  with no hook, it is removed.
- A Job that only creates a missing Secret becomes an ordinary Job, named with a hash of its pod
  template. It runs once, under Argo CD too, and again only when that template changes.
- Jobs that keep a certificate in step, such as kube-webhook-certgen's, stay as they are.
- The server's ServiceAccount is no longer made anew on upgrade, which would void its token.

Helm 3 hides hooks from post-renderers. No Job changes then: use `postrender helm`.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from postrender.analysis.cert_jobs import CertJob, cert_jobs
from postrender.analysis.certificates import webhook_secrets
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.rbac import Access
from postrender.analysis.release import Release
from postrender.kube import argo, hooks, naming
from postrender.kube.hooks import ARGO_DELETE_POLICY, ARGO_HOOK, DELETE_POLICY, HOOK
from postrender.kube.opt_out import skips
from postrender.kube.resource import ORIGINAL_NAME, Edit, Resource
from postrender.kube.workloads import Workload
from postrender.rules.base import rule
from postrender.rules.cert_hooks import account_hooks

ID = "cert-hooks"
ROTATION = Hazard(
    "cert-rotation-hook",
    "warning",
    "An upgrade hook replaces the certificate under a running server.",
)
RERUN = Hazard(
    "cert-job-rerun", "info", "A certificate Job runs on every upgrade, or cannot be updated."
)
HIDDEN = Hazard(
    "hooks-hidden", "warning", "The host hides hooks, so certificate Jobs cannot be fixed."
)

_JOB_NAME_LIMIT = 63
_ONLY_FOR_HOOKS = (
    HOOK,
    DELETE_POLICY,
    "helm.sh/hook-weight",
    ARGO_HOOK,
    ARGO_DELETE_POLICY,
)


class Options(NamedTuple):
    strip: Annotated[
        Literal["harmful", "all"], "Which certificate Jobs lose their upgrade hooks."
    ] = "harmful"
    generator: Annotated[
        Literal["job", "pre-install", "keep"],
        "What becomes of a Job that only creates a missing Secret: an ordinary Job, an "
        "install hook, or no change.",
    ] = "job"


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    if not release.host.shows_hooks:
        yield from _hidden(release)
        return
    everything = options.strip == "all"
    jobs = release.analysis(cert_jobs)
    unexplained = {name for job in jobs if job.role == "unknown" for name in job.secrets}
    still_deleted: set[str] = set()
    for job in jobs:
        if job.role in ("deletes", "rotates"):
            is_needed = job.role == "deletes" and unexplained.intersection(job.secrets)
            outcomes = list(
                _keep(release, job) if is_needed and not everything else _disarm(release, job)
            )
            yield from outcomes
            is_fixed = all(isinstance(outcome, Fix) for outcome in outcomes)
            if (
                job.role == "deletes"
                and outcomes
                and (not is_fixed or skips(job.workload.resource, ID))
            ):
                still_deleted.update(job.secrets)
    for job in jobs:
        # While a hook still deletes the Secret, whatever makes it has to keep running too.
        is_tied = still_deleted.intersection(job.secrets) if job.secrets else still_deleted
        if job.role not in ("deletes", "rotates") and not is_tied:
            yield from _calm(release, job, options.generator, everything)
    yield from account_hooks.plan(release)


def _keep(release: Release, job: CertJob) -> Iterator[Outcome]:
    resource = job.workload.resource
    if release.host.reruns(resource) or (hooks.is_hook(resource) and not release.host.runs_hooks):
        yield ROTATION.at(
            resource.annotation(HOOK),
            "This hook deletes the webhook's Secret on each upgrade, and was kept because "
            "the Job that makes the Secret again may fail if it still exists.",
            "Set cert-hooks.strip=all, or describe that Job in a profile with certificateJob.",
        )


def _calm(release: Release, job: CertJob, generator: str, everything: bool) -> Iterator[Outcome]:
    resource, creates = job.workload.resource, job.role == "creates"
    if creates and generator == "job" and _outlives_hooks(release, job.workload):
        yield from _run_once(release, resource)
    elif creates and not hooks.is_hook(resource):
        yield RERUN.at(
            resource.root,
            "This is a plain Job, so an upgrade that changes its pod template fails.",
            "Delete the Job before such an upgrade, or set cert-hooks.generator=job.",
        )
    elif everything or (creates and generator == "pre-install"):
        yield from _install_only(release, resource)


def _hidden(release: Release) -> Iterator[Outcome]:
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
    issued = {
        (r / "spec" / "secretName").word() for r in release.resources if r.kind == "Certificate"
    }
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
    ]
    for place in places:
        yield HIDDEN.at(
            place,
            "The input shows no hooks (Helm 3 hides them), so any hook that replaces this "
            "webhook's certificate on upgrade was not fixed.",
            "Run `postrender helm upgrade ...` in place of `helm upgrade ... --post-renderer "
            "postrender`. If the chart has no hooks, pass --hooks helm.",
        ).step()


def _disarm(release: Release, job: CertJob) -> Iterator[Outcome]:
    resource, host = job.workload.resource, release.host
    place = resource.annotation(HOOK)
    if not hooks.is_hook(resource):
        return
    kept = [event for event in hooks.events(resource) if event not in hooks.UPGRADE]
    reason = (
        f"each upgrade would {job.role.removesuffix('s')} the certificate under the running server"
    )
    if not host.runs_hooks and hooks.DELETE.issuperset(kept):
        reason = (
            "kubectl ignores hook annotations, so it would run this Job and lose the certificate"
        )
        yield Fix(ROTATION, place, reason, [Edit("drop", resource)])
    elif not host.runs_hooks and job.role == "deletes":
        yield ROTATION.at(
            place,
            "kubectl runs this install hook alongside everything else, so it may delete a "
            "certificate that is in use. It was kept because the install may need it.",
            "Remove the Job if the install works without it.",
        )
    elif host.reruns(resource, kept):
        yield ROTATION.at(
            place,
            f"Argo CD runs install hooks on every sync, so this Job still {job.role} the "
            "certificate under the running server.",
            "Let cert-manager issue the certificate, or restart the server after each sync.",
        )
    elif place and kept != hooks.events(resource):
        yield Fix(
            ROTATION,
            place,
            reason,
            hooks.set_events(resource, kept) if kept else [Edit("drop", resource)],
        )


def _install_only(release: Release, resource: Resource) -> Iterator[Outcome]:
    place, events = resource.annotation(HOOK), hooks.install_events(resource)
    if release.host.repeats_install_hooks and release.host.reruns(resource, events):
        yield RERUN.at(
            place,
            "Argo CD runs install hooks on every sync, so this certificate Job still runs each "
            "time.",
            "A Job that only creates a missing Secret runs once with cert-hooks.generator=job.",
        )
    elif edits := hooks.set_events(resource, events):
        yield Fix(RERUN, place, "the certificate Job would run on every upgrade", edits)


def _outlives_hooks(release: Release, job: Workload) -> bool:
    """An ordinary Job starts after the hooks, when the short-lived ones are gone."""
    namespace, access = release.namespace_of(job.resource), release.analysis(Access)
    needs = [*release.find("ServiceAccount", job.account, namespace), *access.bindings_of(job)]
    needs += [role for binding in access.bindings_of(job) for role in access.roles_of(binding)]
    needs += [r for name in job.config_maps for r in release.find("ConfigMap", name, namespace)]
    return not release.host.runs_hooks or not any(map(hooks.is_short_lived, needs))


def _run_once(release: Release, job: Resource) -> Iterator[Outcome]:
    if job.name == "" or (
        hooks.events(job) and (hooks.INSTALL | hooks.UPGRADE).isdisjoint(hooks.events(job))
    ):
        return
    original = job.original_name
    name = naming.with_digest(original, (job / "spec" / "template").value, _JOB_NAME_LIMIT)
    edits = (job / "metadata" / "name").update(name) + job.annotation(ORIGINAL_NAME).update(
        original
    )
    edits += [edit for key in _ONLY_FOR_HOOKS for edit in job.annotation(key).remove()]
    edits += _no_later_than_servers(release, job)
    # A Job that deletes itself would be created again by the next upgrade or sync.
    edits += (job / "spec" / "ttlSecondsAfterFinished").remove()
    if hooks.is_hook(job):
        reason = "the Job would run on every upgrade; named after its pod template, it runs once"
    else:
        reason = (
            "an upgrade that changes the Job's pod template would fail, since that is immutable"
        )
    yield Fix(RERUN, job.root, reason, edits)


def _first_wave(release: Release) -> int:
    return min((argo.wave(server.resource) for server in release.servers), default=0)


def _no_later_than_servers(release: Release, job: Resource) -> list[Edit]:
    """Argo CD would wait for the server, which waits for this Job's Secret."""
    first = release.analysis(_first_wave)
    return job.annotation(argo.SYNC_WAVE).update(str(first)) if argo.wave(job) > first else []


RULE = rule(
    ID,
    __doc__,
    plan,
    Options,
    (ROTATION, RERUN, account_hooks.ACCOUNT, account_hooks.FROZEN, HIDDEN),
)
