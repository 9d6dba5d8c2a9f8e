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

from postrender.kube import hooks
from postrender.kube.cert_jobs import CertJob, cert_jobs
from postrender.kube.certificates import webhook_secrets
from postrender.kube.hooks import ARGO_DELETE_POLICY, ARGO_HOOK, DELETE_POLICY, HOOK
from postrender.kube.rbac import Access
from postrender.kube.release import Release
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource
from postrender.kube.workloads import Workload
from postrender.outcomes import Fix, Hazard, Outcome
from postrender.rules import naming
from postrender.rules.base import Option, Rule
from postrender.settings import Settings

ID = "cert-hooks"
ROTATION = Hazard(
    "cert-rotation-hook",
    "warning",
    "An upgrade hook replaces the certificate under a running server.",
)
RERUN = Hazard(
    "cert-job-rerun", "info", "A certificate Job runs on every upgrade, or cannot be updated."
)
ACCOUNT = Hazard(
    "service-account-recreated", "warning", "An upgrade recreates the server's ServiceAccount."
)
FROZEN = Hazard(
    "service-account-frozen", "info", "Upgrades no longer change the server's ServiceAccount."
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
    "argocd.argoproj.io/sync-wave",
)


def plan(release: Release, settings: Settings) -> Iterator[Outcome]:
    if not release.host.shows_hooks:
        yield from _hidden(release)
        return
    everything = settings.option(ID, "strip") == "all"
    generator = settings.option(ID, "generator")
    jobs = release.analysis(cert_jobs)
    unexplained = {name for job in jobs if job.role == "unknown" for name in job.secrets}
    for job in jobs:
        resource = job.workload.resource
        if job.role == "deletes" and not everything and unexplained.intersection(job.secrets):
            if release.host.reruns(resource) or (
                hooks.is_hook(resource) and not release.host.runs_hooks
            ):
                yield ROTATION.at(
                    resource.annotation(HOOK),
                    "This hook deletes the webhook's Secret on each upgrade, and was kept because "
                    "the Job that makes the Secret again may fail if it still exists.",
                    "Set cert-hooks.strip=all, or describe that Job in a profile with "
                    "certificateJob.",
                )
        elif job.role in ("deletes", "rotates"):
            yield from _disarm(release, job)
        elif (
            job.role == "creates" and generator == "job" and _outlives_hooks(release, job.workload)
        ):
            yield from _run_once(resource)
        elif everything or (job.role == "creates" and generator == "pre-install"):
            yield from _install_only(release, resource)
    for server, namespace in release.servers.items() if release.host.runs_hooks else ():
        for account in release.find("ServiceAccount", server.account, namespace):
            if release.host.reruns(account) and not hooks.is_short_lived(account):
                yield from _keep_account(release, account)


def _hidden(release: Release) -> Iterator[Outcome]:
    places = [
        server.resource.root
        for server in release.servers
        if any(container.profile.get("harmfulHooks") for container in server.containers)
    ]
    places += [
        configuration.root
        for configuration in release.configurations
        if not places and release.profile_of(configuration).get("harmfulHooks")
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


def _set_hooks(resource: Resource, events: list[str]) -> list[Edit]:
    if events == hooks.events(resource):
        return []
    annotation = resource.annotation(HOOK)
    return annotation.update((", " if ", " in annotation.word() else ",").join(events))


def _disarm(release: Release, job: CertJob) -> Iterator[Outcome]:
    resource, host = job.workload.resource, release.host
    place = resource.annotation(HOOK)
    if not hooks.is_hook(resource):
        return
    kept = [event for event in hooks.events(resource) if event not in hooks.UPGRADE]
    reason = (
        f"each upgrade would {job.role.removesuffix('s')} the certificate under the running server"
    )
    if not host.runs_hooks and (job.role == "deletes" or hooks.DELETE.issuperset(kept)):
        reason = (
            "kubectl ignores hook annotations, so it would run this Job and lose the certificate"
        )
        yield Fix(ROTATION, place, reason, [Edit("drop", resource)])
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
            _set_hooks(resource, kept) if kept else [Edit("drop", resource)],
        )


def _install_events(resource: Resource) -> list[str]:
    events = hooks.events(resource)
    kept = [event for event in events if event not in hooks.UPGRADE]
    return kept or [event.replace("upgrade", "install") for event in events]


def _install_only(release: Release, resource: Resource) -> Iterator[Outcome]:
    place, events = resource.annotation(HOOK), _install_events(resource)
    if release.host.repeats_install_hooks and release.host.reruns(resource, events):
        yield RERUN.at(
            place,
            "Argo CD runs install hooks on every sync, so this certificate Job still runs each "
            "time.",
            "A Job that only creates a missing Secret runs once with cert-hooks.generator=job.",
        )
    elif edits := _set_hooks(resource, events):
        yield Fix(RERUN, place, "the certificate Job would run on every upgrade", edits)


def _outlives_hooks(release: Release, job: Workload) -> bool:
    """An ordinary Job starts after the hooks, when the short-lived ones are gone."""
    namespace, access = release.namespace_of(job.resource), release.analysis(Access)
    needs = [*release.find("ServiceAccount", job.account, namespace), *access.bindings_of(job)]
    needs += [role for binding in access.bindings_of(job) for role in access.roles_of(binding)]
    needs += [r for name in job.config_maps for r in release.find("ConfigMap", name, namespace)]
    return not release.host.runs_hooks or not any(map(hooks.is_short_lived, needs))


def _run_once(job: Resource) -> Iterator[Outcome]:
    if job.name == "" or (
        hooks.events(job) and (hooks.INSTALL | hooks.UPGRADE).isdisjoint(hooks.events(job))
    ):
        return
    original = job.annotation(ORIGINAL_NAME).word() or job.name
    name = naming.with_digest(original, (job / "spec" / "template").value, _JOB_NAME_LIMIT)
    edits = (job / "metadata" / "name").update(name) + job.annotation(ORIGINAL_NAME).update(
        original
    )
    edits += [edit for key in _ONLY_FOR_HOOKS for edit in job.annotation(key).remove()]
    # A Job that deletes itself would be created again by the next upgrade or sync.
    edits += (job / "spec" / "ttlSecondsAfterFinished").remove()
    if hooks.is_hook(job):
        reason = "the Job would run on every upgrade; named after its pod template, it runs once"
    else:
        reason = (
            "an upgrade that changes the Job's pod template would fail, since that is immutable"
        )
    yield Fix(RERUN, job.root, reason, edits)


def _without(policy: Field, removed: str, kept: str) -> list[Edit]:
    # With no policy at all, Argo CD's default is to recreate.
    return policy.update(", ".join([word for word in policy.commas() if word != removed] or [kept]))


def _keep_account(release: Release, account: Resource) -> Iterator[Outcome]:
    if release.host.repeats_install_hooks:
        helm, argo = account.annotation(DELETE_POLICY), account.annotation(ARGO_DELETE_POLICY)
        edits = (
            _without(argo, "BeforeHookCreation", "HookFailed")
            if "BeforeHookCreation" in argo.commas()
            else []
        )
        if "before-hook-creation" in helm.commas() or not (helm.commas() or argo.commas()):
            edits += _without(helm, "before-hook-creation", "hook-failed")
        notes = []
    else:
        edits = _set_hooks(account, _install_events(account))
        notes = [
            FROZEN.at(
                account.annotation(HOOK),
                "The ServiceAccount is now made on install only, so later changes to it, such as a "
                "new name or annotation, no longer apply on upgrade.",
                "Apply such a change with kubectl, or upgrade once with --skip cert-hooks and "
                "restart the server.",
            )
        ]
    reason = "each upgrade would recreate the ServiceAccount and void the running server's token"
    yield Fix(ACCOUNT, account.annotation(HOOK), reason, edits, notes)


RULE = Rule(
    ID,
    __doc__,
    plan,
    (ROTATION, RERUN, ACCOUNT, FROZEN, HIDDEN),
    (
        Option(
            "strip",
            "harmful",
            "Which certificate Jobs lose their upgrade hooks.",
            ("harmful", "all"),
        ),
        Option(
            "generator",
            "job",
            "What becomes of a Job that only creates a missing Secret: an ordinary Job, an "
            "install hook, or no change.",
            ("job", "pre-install", "keep"),
        ),
    ),
)
