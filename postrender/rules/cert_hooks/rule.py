"""Stops upgrade hooks from replacing a certificate under a running server.

Some charts create the webhook's certificate in a Helm hook Job that runs on every upgrade. The
running server keeps the old certificate or CA, and calls to it then fail.

- A Job that deletes or rotates a webhook's Secret loses the hook events `pre-upgrade` and
  `post-upgrade`. If no event is left, the Job is removed. `postrender helm` still lets it run when
  the webhook's Service gets a new name, because the live certificate lacks that name.
- A Job that only creates a missing Secret becomes an ordinary Job, whose name ends in a hash of its
  pod template. It runs once, and again when that template changes or `postrender helm` finds the
  Secret gone. Its selector is written out, so that `--force` can replace it. Under Argo CD it stays
  a hook.
- Jobs that keep the Secret and the caBundle in step, such as kube-webhook-certgen's, keep their
  hooks. If they are ordinary Jobs, they get a hashed name too, because a Job's pod template cannot
  be changed.
- Recreating the server's ServiceAccount invalidates its token. So under Argo CD, a sync no longer
  recreates the ServiceAccount, its roles or their bindings. Under `postrender helm` they are
  recreated only when they change, and they survive an upgrade that turns them from ordinary objects
  into hooks. Anywhere else the ServiceAccount keeps its hook and gets a warning, because an upgrade
  that switches the server on needs that hook.
- Under Argo CD, a hook Job loses `ttlSecondsAfterFinished: 0`. With it, the Job can be gone before
  Argo CD sees it finish, and the sync waits for ever.

Helm 3 hides hooks from post-renderers, so no Job can be changed there. Use `postrender helm`.

```diff
 apiVersion: batch/v1
 kind: Job
 metadata:
   name: heron-init
   annotations:
-    helm.sh/hook: pre-install,pre-upgrade
+    helm.sh/hook: pre-install
 spec:
   template:
     spec:
       containers:
         - command: [./gen-admission-secret.sh, --service=heron, --secret=heron-certs]
```
"""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from postrender.analysis import restarts
from postrender.analysis.certificates.cert_jobs import CertJob, cert_jobs, rename_by_template_digest
from postrender.analysis.certificates.server_secrets import webhook_secrets
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.kube import argo, hooks
from postrender.kube.hooks import ARGO_DELETE_POLICY, ARGO_HOOK, DELETE_POLICY, HOOK
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload
from postrender.manifests import data
from postrender.rules.base import rule
from postrender.rules.cert_hooks import account_hooks, hidden_hooks

ID = "cert-hooks"
ROTATION = Hazard(
    "cert-rotation-hook",
    "warning",
    "An upgrade hook replaces the certificate under a running server.",
    cause="A hook Job deletes or replaces the Secret, while the running server keeps the "
    "certificate or the registration that it had.",
    repair="Deploy with `postrender helm`, or under Argo CD through postrender. Restart the server "
    "once if it is already out of step.",
)
RERUN = Hazard(
    "cert-job-rerun",
    "info",
    "A certificate Job runs on every upgrade, or cannot be updated.",
    cause="The Job is an upgrade hook, or a plain Job whose pod template cannot be changed.",
    repair="Deploy through postrender with --option cert-hooks.generator=job.",
)
VANISHES = Hazard(
    "hook-vanishes",
    "warning",
    "A hook Job is deleted before Argo CD sees it finish, and the sync hangs.",
    cause="The Job has ttlSecondsAfterFinished: 0.",
    repair="Render through postrender, or give the Job a longer time in the chart's values.",
)
HAZARDS = (ROTATION, RERUN, VANISHES)

# On a Job's pod template. A new value changes the Job's hashed name, so that it runs again.
_RUN_ANNOTATION = "postrender/run"
_IMMUTABLE = "an upgrade that changes the Job's pod template would fail, since that is immutable"
_HOOK_ANNOTATIONS = (HOOK, DELETE_POLICY, "helm.sh/hook-weight", ARGO_HOOK, ARGO_DELETE_POLICY)


class Options(NamedTuple):
    strip: Annotated[
        Literal["harmful", "all"],
        "Which certificate Jobs lose their upgrade hooks. With `all`, so does the server's "
        "ServiceAccount on every host.",
    ] = "harmful"
    generator: Annotated[
        Literal["auto", "job", "pre-install", "keep"],
        "What becomes of a Job that only creates a missing Secret: an ordinary Job, an "
        "install hook, or no change. `auto` is `job`, except for a hook under Argo CD.",
    ] = "auto"


def plan(release: Release, options: Options) -> Iterator[Outcome]:
    """Fixes the certificate Jobs, then the ServiceAccount and RBAC hooks, then other Jobs' TTLs.

    The TTLs are fixed only under Argo CD. Where hooks are hidden, it only warns.
    """
    if not release.host.shows_hooks:
        yield from hidden_hooks.plan(release)
        return
    outcomes = list(_fix_certificate_jobs(release, options))
    yield from outcomes
    yield from account_hooks.plan(release, may_make_install_only=options.strip == "all")
    if release.host.repeats_install_hooks and release.all_webhooks:
        edited = {
            edit.resource for each in outcomes if isinstance(each, Fix) for edit in each.edits
        }
        for job in release.of_kind("Job"):
            if job not in edited:
                yield from _drop_zero_ttl(release, job)


def _drop_zero_ttl(release: Release, job: Resource) -> Iterator[Outcome]:
    """Removes `ttlSecondsAfterFinished: 0` from a hook Job, so that Argo CD sees it finish.

    It applies to a Job that each sync runs, unless the Job's only delete policy is `hook-failed`.
    """
    ttl = job / "spec" / "ttlSecondsAfterFinished"
    # Where no policy deletes the Job, only its TTL lets the next sync run it again.
    policies = (
        job.annotation(DELETE_POLICY).as_comma_list()
        + job.annotation(ARGO_DELETE_POLICY).as_comma_list()
    )
    is_deleted = not policies or not {"hook-failed", "HookFailed"}.issuperset(policies)
    if ttl.value == 0 and release.host.reruns(job) and is_deleted:
        reason = "the Job would be gone before the sync saw it finish"
        yield Fix(VANISHES, ttl, reason, ttl.remove())


def _fix_certificate_jobs(release: Release, options: Options) -> Iterator[Outcome]:
    """Fixes the Jobs that delete or rotate a certificate, and then the Jobs that create one.

    The first kind is left alone when the webhooks move to other Services. Without `strip=all`, a
    deleting Job also stays if a Job of unknown role names the same Secret.
    """
    strips_all = options.strip == "all"
    jobs = release.analysis(cert_jobs)
    written_by_unknown_jobs = {
        name for job in jobs if job.role == "unknown" for name in job.secrets
    }
    still_deleted: set[str] = set()
    for job in jobs:
        if job.role in ("deletes", "rotates") and not _all_services_are_new(release):
            is_needed = job.role == "deletes" and written_by_unknown_jobs.intersection(job.secrets)
            outcomes = list(
                _warn_of_kept_hook(release, job)
                if is_needed and not strips_all
                else _strip_upgrade_hooks(release, job)
            )
            yield from outcomes
            is_fixed = all(isinstance(outcome, Fix) for outcome in outcomes)
            if (
                job.role == "deletes"
                and outcomes
                and (not is_fixed or release.skips(job.workload.resource, ID))
            ):
                still_deleted.update(job.secrets)
    for job in jobs:
        # While a hook still deletes the Secret, whatever makes it has to keep running too.
        must_keep_running = (
            still_deleted.intersection(job.secrets) if job.secrets else still_deleted
        )
        if job.role not in ("deletes", "rotates") and not must_keep_running:
            yield from _make_run_once(release, job, options.generator, strips_all)


def _all_services_are_new(release: Release) -> bool:
    """Whether the webhooks call none of the Services that they call in the deployed revision.

    The live certificate is then for another name, so this once the hooks have to replace it.
    """
    deployed = release.live.deployed.release.analysis(_called_services) if release.live else set()
    return bool(deployed) and deployed.isdisjoint(release.analysis(_called_services))


def _called_services(release: Release) -> set[ServiceRef]:
    """The Services that the webhooks call, without their ports."""
    return {service.without_port for service in release.called_services}


def _warn_of_kept_hook(release: Release, job: CertJob) -> Iterator[Outcome]:
    """Warns of a hook that deletes the Secret, and stays because another Job may depend on that."""
    resource = job.workload.resource
    if release.host.reruns(resource) or (hooks.is_hook(resource) and not release.host.runs_hooks):
        yield ROTATION.at(
            resource.annotation(HOOK),
            "This hook deletes the webhook's Secret on each upgrade, and was kept because "
            "the Job that makes the Secret again may fail if it still exists.",
            "Set cert-hooks.strip=all, or describe that Job in a profile with certificateJob.",
        )


def _make_run_once(
    release: Release, job: CertJob, generator: str, strips_all: bool
) -> Iterator[Outcome]:
    """Keeps a Job that creates or maintains a certificate from running on every upgrade.

    `generator` is the option of that name, which says how. A hook that only maintains the
    certificate keeps its events, unless `strips_all`. An ordinary Job gets a hashed name or, if it
    creates the Secret and cannot get one, a note that its template cannot be updated.
    """
    resource, creates = job.workload.resource, job.role == "creates"
    if generator == "auto":
        # No render for such a host can see that the Secret is gone, and the hook brings it back.
        stays_a_hook = (
            release.host.repeats_install_hooks and hooks.is_hook(resource) and not strips_all
        )
        generator = "keep" if stays_a_hook else "job"
    if creates and generator == "job" and _can_be_ordinary_job(release, job.workload):
        yield from _convert_to_ordinary_job(release, resource, job.secrets)
    elif generator == "job" and _is_lasting_plain_maintainer(job):
        yield Fix(
            RERUN, resource.root, _IMMUTABLE, rename_by_template_digest(resource, resource.data)
        )
    elif creates and not hooks.is_hook(resource):
        yield RERUN.at(
            resource.root,
            "This is a plain Job, so an upgrade that changes its pod template fails.",
            "Delete the Job before such an upgrade, or set cert-hooks.generator=job.",
        )
    elif strips_all or (creates and generator == "pre-install"):
        yield from _make_install_only(release, resource)


def _is_lasting_plain_maintainer(job: CertJob) -> bool:
    """Whether this is an ordinary Job like kube-webhook-certgen's that stays after it has run.

    A Job that deletes itself at once cannot be in the way of the next apply.
    """
    resource = job.workload.resource
    is_known = any(
        container.profile.certificate_job == "maintains" for container in job.workload.containers
    )
    outlasts_its_run = (resource / "spec" / "ttlSecondsAfterFinished").value != 0
    return is_known and outlasts_its_run and bool(resource.name) and not hooks.is_hook(resource)


def _strip_upgrade_hooks(release: Release, job: CertJob) -> Iterator[Outcome]:
    """Takes the upgrade events from a Job that deletes or rotates a certificate, or warns.

    The Job is removed if it has no other event. Where the host ignores hook annotations, it is also
    removed if its other events are only for uninstall. A Job that is no hook is left alone.
    """
    resource, host = job.workload.resource, release.host
    place = resource.annotation(HOOK)
    if not hooks.is_hook(resource):
        return
    kept_events = [event for event in hooks.events(resource) if event not in hooks.UPGRADE]
    reason = (
        f"each upgrade would {job.role.removesuffix('s')} the certificate under the running server"
    )
    if not host.runs_hooks and hooks.DELETE.issuperset(kept_events):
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
    elif host.reruns(resource, kept_events):
        yield ROTATION.at(
            place,
            f"Argo CD runs install hooks on every sync, so this Job still {job.role} the "
            "certificate under the running server.",
            "Let cert-manager issue the certificate, or restart the server after each sync.",
        )
    elif place and kept_events != hooks.events(resource):
        yield Fix(
            ROTATION,
            place,
            reason,
            hooks.set_events(resource, kept_events) if kept_events else [Edit("drop", resource)],
            advice=hidden_hooks.renewal_advice(release),
        )


def _make_install_only(release: Release, resource: Resource) -> Iterator[Outcome]:
    """Leaves a certificate Job only its install events, or warns that Argo CD still runs it."""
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


def _can_be_ordinary_job(release: Release, job: Workload) -> bool:
    """Whether the Job's ServiceAccount, RBAC and ConfigMaps still exist after the hooks have run.

    An ordinary Job starts after the hooks, when the short-lived ones are gone.
    """
    namespace = release.namespace_of(job.resource)
    needs = [*release.service_accounts_of(job), *release.analysis(Permissions).rbac_objects_of(job)]
    needs += [
        found for name in job.config_maps for found in release.find("ConfigMap", name, namespace)
    ]
    return not release.host.runs_hooks or not any(map(hooks.is_short_lived, needs))


def _convert_to_ordinary_job(
    release: Release, job: Resource, secrets: list[str]
) -> Iterator[Outcome]:
    """Turns a Job that creates `secrets` into an ordinary Job, named after its pod template.

    It loses its hook annotations and its TTL, and moves to its servers' sync wave if it is later.

    A Job without a name is left alone, and so is a Helm hook with no install or upgrade event.
    """
    if job.name == "" or (
        hooks.events(job) and (hooks.INSTALL | hooks.UPGRADE).isdisjoint(hooks.events(job))
    ):
        return
    edits = _rename_and_rerun_if_needed(release, job, secrets)
    # Skip makes no hook: it keeps Argo CD from applying the Job at all.
    kept = [ARGO_HOOK] if job.annotation(ARGO_HOOK).as_comma_list() == ["Skip"] else []
    for key in _HOOK_ANNOTATIONS:
        if key not in kept:
            edits += job.annotation(key).remove()
    edits += _sync_no_later_than_servers(release, job)
    # A Job that deletes itself would be created again by the next upgrade or sync.
    edits += (job / "spec" / "ttlSecondsAfterFinished").remove()
    if hooks.is_hook(job):
        reason = "the Job would run on every upgrade; named after its pod template, it runs once"
    else:
        reason = _IMMUTABLE
    yield Fix(RERUN, job.root, reason, edits)


def _rename_and_rerun_if_needed(release: Release, job: Resource, secrets: list[str]) -> list[Edit]:
    """Gives the Job its hashed name, and has it run again if its Secret is gone from the cluster.

    A new annotation on the pod template changes the hash, and the server is restarted too. Later
    upgrades keep that annotation, so that the name stays.
    """
    if (live := release.live) is None:
        return rename_by_template_digest(job, job.data)
    edits: list[Edit] = []
    field = restarts.annotations(release.workloads[job]) / _RUN_ANNOTATION
    deployed_jobs = [
        workload
        for resource, workload in live.deployed.release.workloads.items()
        if resource.original_name == job.original_name
    ]
    run_id = next(
        (
            restarts.annotations(each).as_str(_RUN_ANNOTATION)
            for each in deployed_jobs
            if each.is_job
        ),
        "",
    )
    for secret in release.analysis(webhook_secrets):
        is_read = deployed_jobs and secret.name in secrets and "Secret" in live.cluster.kinds_read
        if is_read and not live.cluster.objects.find(
            "Secret", secret.name, release.namespace_of(job)
        ):
            run_id = str(live.apply.started)
            if secret.server:
                edits += restarts.restart(secret.server, "certificate", run_id)
    content = job.data
    if run_id:
        edits += field.update(run_id)
        content = data.with_value(content, field.path, run_id)
    return edits + rename_by_template_digest(job, content)


def _first_wave(release: Release) -> int:
    """The earliest sync wave of any webhook server."""
    return min((argo.wave(server.resource) for server in release.servers), default=0)


def _sync_no_later_than_servers(release: Release, job: Resource) -> list[Edit]:
    """Moves the Job to the servers' first sync wave, if it is in a later one.

    Argo CD would otherwise wait for the server, which waits for this Job's Secret.
    """
    first = release.analysis(_first_wave)
    # Its hook weight goes with its other hook annotations.
    is_late = argo.wave(job, by_weight=False) > first
    return job.annotation(argo.SYNC_WAVE).update(str(first)) if is_late else []


RULE = rule(ID, __doc__, plan, (*HAZARDS, *account_hooks.HAZARDS, *hidden_hooks.HAZARDS), Options)
