"""What made a server's certificate Secret. That decides whether it is safe to delete."""

from typing import Literal

from postrender.analysis import certificates
from postrender.analysis.cert_jobs import cert_jobs
from postrender.analysis.certificates import WebhookSecret
from postrender.cluster.callees import Callee
from postrender.cluster.snapshot import Snapshot
from postrender.kube import hooks, managers
from postrender.kube.managers import owner_of
from postrender.kube.resource import Resource

Origin = Literal["cert-manager", "job", "render", "placeholder", "server", "unknown"]

_CERTGEN_KEYS = {"ca", "cert", "key"}
_DEPLOYERS = ("helm", "argocd", "kustomize-controller")


def origin_of(snapshot: Snapshot, callee: Callee, secret: WebhookSecret) -> Origin:
    """A placeholder comes empty with the render, and the server fills it."""
    if any(c.word("spec", "secretName") == secret.name for c in snapshot.issued(callee)):
        return "cert-manager"
    if jobs_making(snapshot, callee, secret) or registers_mounted_ca(snapshot, callee, secret):
        return "job"
    if not secret.rendered:
        return "unknown"
    if snapshot.registrars(callee) and not secret.mounted:
        return "placeholder"
    live = secret.rendered[0]
    if set((live / "data").mapping()) == _CERTGEN_KEYS and not _is_deployed(live):
        return "job"
    writers = [managers.name_of(e) for e in managers.entries(live) if e / "fieldsV1" / "f:data"]
    is_rendered = bool(writers) and all(map(is_deployer, writers))
    if _is_deployed(live):
        is_filled = any(map(certificates.is_real, certificates.certificate_values(live)))
        return "render" if is_rendered and is_filled else "placeholder"
    is_by_hand = is_rendered or any(writer.startswith("kubectl") for writer in writers)
    # A server that is told the Secret's name may only read it, unless a profile knows the server.
    is_known = secret.server and any(c.profile.stated for c in secret.server.containers)
    return "server" if is_known and not secret.mounted and not is_by_hand else "unknown"


def registers_mounted_ca(snapshot: Snapshot, callee: Callee, secret: WebhookSecret) -> bool:
    """Such an operator's chart makes the Secret by a Job, which may have removed itself."""
    return secret.mounted and any(
        operator.ca_file_flag and operator.container.profile.harmful_hooks
        for operator in snapshot.registrars(callee)
    )


def jobs_making(snapshot: Snapshot, callee: Callee, secret: WebhookSecret) -> list[Resource]:
    def is_for_it(named: list[str], words: list[str]) -> bool:
        # A Job that names no Secret uses its default, for the Service that it is told.
        is_told_service = bool(callee.service and callee.service.name in words)
        return secret.name in named if named else is_told_service

    return [
        job.workload.resource
        for job in snapshot.release.analysis(cert_jobs)
        if job.role in ("creates", "maintains") and job.workload.namespace == secret.namespace
        if is_for_it(job.secrets, [w for c in job.workload.containers for w in c.words])
    ]


def is_deployer(manager: str) -> bool:
    return manager.startswith(_DEPLOYERS)


def _is_deployed(secret: Resource) -> bool:
    """Whether the next deploy makes it again. A hook may be for the first install only."""
    writers = map(managers.name_of, managers.entries(secret))
    return not hooks.is_hook(secret) and (all(owner_of(secret)) or any(map(is_deployer, writers)))
