"""Who makes a server's certificate and fills its caBundle, in a render or in a cluster.

A `holder` is an object with a caBundle: a webhook configuration, a CRD or an APIService.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from postrender.analysis.certificates import cert_sets, issuance, pem_fields, server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds, managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, same_field
from postrender.kube.workloads import Container, Workload
from postrender.profiles.facts import Profile

# An issuer is cert-manager or OpenShift. A placeholder comes empty, and the server fills it.
Origin = Literal["issuer", "job", "render", "placeholder", "server", "unknown"]

# The keys of a Secret that kube-webhook-certgen has made.
_CERTGEN_KEYS = {"ca", "cert", "key"}
# How the field managers of Helm, Argo CD and Flux begin.
_DEPLOYERS = ("helm", "argocd", "kustomize-controller")

NEVER_FILLED = Hazard(
    "ca-never-filled",
    "warning",
    "A caBundle is blank, and nothing will fill it.",
    cause="The chart leaves the CA out of one webhook, or lacks the annotation that injects it.",
    repair="Give it the CA of the server's certificate, or have that injected with the annotation "
    "cert-manager.io/inject-ca-from.",
)
HAZARDS = (NEVER_FILLED,)


def unfilled_bundle_problems(
    release: Release, bundle: Field, service: ServiceRef | None
) -> Iterator[Problem]:
    """A problem if the server has a certificate, and nothing writes its CA into a blank caBundle.

    `missing_certificate_problems` covers a server that has no certificate.
    """
    holder = bundle.resource
    if service is None or not pem_fields.is_blank(bundle) or issuance.is_injected(holder):
        return
    # Helm 3 passes no hooks to a post-renderer. One of them may copy the CA from the server's
    # Secret, so that Secret counts only where the hooks are in the input.
    servers = release.backends_of(service) if release.host.shows_hooks else []
    has_certificate = holder in release.analysis(cert_sets.sets_by_member) or any(
        _is_issued(release, secret) or any(map(_holds_key, secret.objects))
        for server in servers
        for secret in server_secrets.secrets_of(release, server, service.namespace)
    )
    if has_certificate and not may_be_filled(release, holder):
        message = "The caBundle is blank and nothing will fill it, so calls cannot succeed."
        yield NEVER_FILLED.at(bundle, message, NEVER_FILLED.repair)


def shows_ca_source(release: Release, bundle: Field) -> bool:
    """Whether the render holds the CA, or shows an injector or a program that may write it."""
    holder = bundle.resource
    return (
        pem_fields.has_content(bundle)
        or issuance.shows_injector(release, holder)
        or may_be_filled(release, holder)
    )


def missing_certificate_problems(
    release: Release, bundle: Field, service: ServiceRef | None
) -> Iterator[Problem]:
    """A problem if a caBundle is blank, and its server has no certificate and cannot make one.

    It covers admission webhooks only. It needs the hooks, the servers and their ServiceAccounts to
    be in the render, and reports nothing if the live caBundle is filled.
    """
    holder, servers = bundle.resource, release.backends_of(service)
    if service is None or not servers or not release.host.shows_hooks:
        return
    if holder.kind not in kinds.CONFIGURATIONS or not pem_fields.is_blank(bundle):
        return
    if issuance.is_injected(holder) or may_be_filled(release, holder):
        return
    if (
        release.live
        and (live_bundle := same_field(bundle, release.live.in_cluster(holder)))
        and pem_fields.has_content(live_bundle)
    ):
        return
    for server in servers:
        # The roles of a ServiceAccount that is made elsewhere cannot be seen.
        if not release.find("ServiceAccount", server.service_account, service.namespace):
            return
        if any(server_secrets.secrets_of(release, server, service.namespace)):
            return
    yield NEVER_FILLED.at(
        bundle,
        "The caBundle is blank, and the render has no certificate, no injector and no role that "
        "could fill it, so calls cannot succeed.",
        "Turn on the chart's certificate, such as its switch for cert-manager, or its RBAC.",
    )


def _holds_key(secret: Resource) -> bool:
    """Whether a Secret holds a private key, and not only an empty entry for one."""
    return any(
        pem_fields.has_content(value) and pem_fields.is_private_key(value)
        for value in pem_fields.certificate_values(secret)
    )


def may_be_filled(release: Release, holder: Resource) -> bool:
    """Whether a program of the release, or an unknown injector, may write the caBundle."""
    permissions = release.analysis(Permissions)
    if any("inject" in key for key in holder.annotations.keys() - issuance.ANNOTATIONS):
        return True
    if holder.kind in kinds.CONFIGURATIONS:
        return holder.name in release.containers_by_configured_name or permissions.anyone_may_write(
            holder.kind, holder.name
        )
    return any(
        permissions.allows(workload, holder.group, kinds.plural(holder.kind), "update", "patch")
        for workload in release.workloads.values()
    )


def hooks_filling(release: Release, holder: Resource) -> list[Resource]:
    """The hooks that run on each upgrade and may write this webhook configuration."""
    return [
        resource
        for resource, job in release.workloads.items()
        if release.host.reruns(resource)
        and release.analysis(Permissions).may_write(job, holder.name)
    ]


def may_be_created(release: Release, secret: WebhookSecret) -> bool:
    """Whether anything in the render may create a Secret that is not rendered itself."""
    workloads = release.workloads.values()
    return (
        _is_issued(release, secret)
        or any(secret.name in job.secrets for job in release.analysis(cert_jobs))
        # A program that is passed the Secret's name may be the one that makes it.
        or any(_has_flag_value(workload, secret.name) for workload in workloads)
        or any(
            release.analysis(Permissions).allows(job, "", "secrets", "create")
            for job in workloads
            if job.is_job
        )
    )


def _has_flag_value(workload: Workload, value: str) -> bool:
    containers = workload.containers
    return any(flag.value == value for container in containers for flag in container.flags.all)


def of_live_secret(release: Release, secret: WebhookSecret, service: ServiceRef | None) -> Origin:
    """Who made a live certificate Secret, judged by its issuer, its keys and its field managers.

    doctor chooses its remedy by this. It must not advise deleting a Secret that nothing makes
    again, so the answer is "unknown" wherever the evidence is not clear.
    """
    if _is_issued(release, secret):
        return "issuer"
    if jobs_making(release, secret, service) or registers_mounted_ca(secret):
        return "job"
    if not secret.objects:
        return "unknown"
    profiles = _server_profiles(secret)
    # An operator that registers its own webhook and mounts no certificate fills the Secret itself.
    if any(profile.registers for profile in profiles) and not secret.mounted:
        return "placeholder"
    live = secret.objects[0]
    if set((live / "data").mapping()) == _CERTGEN_KEYS and not _is_reapplied(live):
        return "job"
    data_managers = [
        managers.name_of(entry) for entry in managers.entries(live) if entry / "fieldsV1" / "f:data"
    ]
    is_rendered = bool(data_managers) and all(
        manager.startswith(_DEPLOYERS) for manager in data_managers
    )
    if _is_reapplied(live):
        is_filled = any(map(pem_fields.has_content, pem_fields.certificate_values(live)))
        return "render" if is_rendered and is_filled else "placeholder"
    is_by_hand = is_rendered or any(manager.startswith("kubectl") for manager in data_managers)
    # A server that is passed the Secret's name may only read it, unless a profile knows the server.
    is_known = any(profile.as_written for profile in profiles)
    return "server" if is_known and not secret.mounted and not is_by_hand else "unknown"


def _server_profiles(secret: WebhookSecret) -> list[Profile]:
    """The profile of each container of the server that uses the Secret."""
    return [container.profile for container in secret.server.containers] if secret.server else []


def _is_issued(release: Release, secret: WebhookSecret) -> bool:
    """Whether cert-manager or OpenShift issues the Secret."""
    place = secret.namespace, secret.name
    by_openshift = place in release.analysis(issuance.openshift_secrets)
    return by_openshift or bool(issuance.certificates_for_secret(release, *place))


def registers_mounted_ca(secret: WebhookSecret) -> bool:
    """Whether the Secret is mounted by an operator that gets its certificate from a hook Job.

    That Job may have removed itself, so the operator's profile is the evidence: the operator reads
    its CA from a file, and its chart is known to have certificate hooks.
    """
    return secret.mounted and any(
        profile.registers and profile.registers.ca_file_flag and profile.harmful_hooks
        for profile in _server_profiles(secret)
    )


def jobs_making(
    release: Release, secret: WebhookSecret, service: ServiceRef | None
) -> list[Resource]:
    """The certificate Jobs that create or maintain a Secret."""

    def makes_the_secret(secret_names: list[str], args: list[str]) -> bool:
        # A Job that names no Secret uses its default, for the Service in its arguments.
        return (
            secret.name in secret_names if secret_names else bool(service and service.name in args)
        )

    return [
        job.workload.resource
        for job in release.analysis(cert_jobs)
        if job.role in ("creates", "maintains") and job.workload.namespace == secret.namespace
        if makes_the_secret(
            job.secrets, [arg for container in job.workload.containers for arg in container.args]
        )
    ]


def secret_made_by(container: Container) -> str:
    """The name of the Secret that a certificate Job's container makes, or "" if unknown."""
    facts = container.profile.secret
    return container.setting(facts.name_flag, facts.default_name) if facts else ""


def jobs_by_secret(release: Release) -> dict[str, list[Workload]]:
    """The certificate Jobs by the name of the Secret that they make or read.

    Only a Job with a profile counts, since that says which flag names the Secret.
    """
    found = defaultdict(list)
    for job in release.analysis(cert_jobs):
        for name in dict.fromkeys(filter(None, map(secret_made_by, job.workload.containers))):
            found[name].append(job.workload)
    return found


def _is_reapplied(secret: Resource) -> bool:
    """Whether Helm, Argo CD or Flux applies the Secret on each deploy.

    A hook does not count, since it may run on install only.
    """
    is_applied = any(
        managers.name_of(entry).startswith(_DEPLOYERS) for entry in managers.entries(secret)
    )
    owner = managers.owner_of(secret)
    is_in_a_release = bool(owner.name and owner.namespace)
    return not hooks.is_hook(secret) and (is_in_a_release or is_applied)
