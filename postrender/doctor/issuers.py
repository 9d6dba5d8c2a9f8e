"""What a cert-manager Certificate's status shows, and the steps that have it issued again.

No step deletes its Secret: if cert-manager or the issuer is down, no new pod could start.
"""

import json
from datetime import UTC, datetime, timedelta

from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, readiness
from postrender.kube.resource import Resource

# An issuer outside the cluster may need some minutes.
_ISSUING_TIME = timedelta(minutes=10)
# The condition that `cmctl renew` sets.
_RENEW = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}


def fault(certificate: Resource) -> str:
    """A sentence on why the Certificate is not ready or not renewed, or "" if all is well."""
    if not readiness.condition(certificate, "Ready", "True"):
        unready = readiness.condition(certificate, "Ready", "False")
        cause = unready.as_str("message") if unready else "cert-manager has not seen it"
        return f"The Certificate is not ready: {cause.rstrip('.') or 'no reason is given'}."
    due = _time(certificate, "renewalTime")
    if due and due + _ISSUING_TIME < datetime.now(UTC):
        return f"cert-manager has not renewed the Certificate, due at {due:%Y-%m-%d %H:%M} UTC."
    return ""


def is_pending(certificate: Resource) -> bool:
    """Whether cert-manager is issuing the Certificate, has failed to, or is overdue to.

    That is so if it has an Issuing condition or a `fault`. Asking for a renewal then adds nothing.
    """
    is_tried = any(readiness.condition(certificate, "Issuing", each) for each in ("True", "False"))
    return is_tried or bool(fault(certificate))


def planned_renewal(certificate: Resource, end: datetime) -> datetime | None:
    """When cert-manager will replace the certificate that expires at `end`, if it will."""
    if fault(certificate) or _time(certificate, "notAfter") != end:
        return None
    return _time(certificate, "renewalTime")


def unblock(snapshot: Snapshot, certificate: Resource) -> list[str]:
    """The steps that find and repair what keeps a Certificate from being issued.

    An issuer's error shows on the CertificateRequest, and not in the Certificate's events.
    """
    controller = "--all-namespaces", "--selector=app.kubernetes.io/name=cert-manager"
    requests = "certificaterequests.cert-manager.io", "--output=wide"
    return [
        commands.run(snapshot, "get", "pods", *controller),
        "start cert-manager if no pod of it runs",
        commands.run(snapshot, "get", *requests, namespace=certificate.namespace),
        "repair the issuer of any request that is not ready",
    ]


def request_renewal(snapshot: Snapshot, certificate: Resource) -> str:
    """The step that has cert-manager issue a Certificate again, as `cmctl renew` does."""
    patch = [{"op": "add", "path": "/status/conditions/-", "value": _RENEW}]
    flags = "--subresource=status", "--type=json", "-p", json.dumps(patch, separators=(",", ":"))
    return commands.run(
        snapshot, "patch", _target(certificate), *flags, namespace=certificate.namespace
    )


def wait_for_renewal(snapshot: Snapshot, certificate: Resource) -> str:
    """The step that waits for the Certificate's next revision. It may stay Ready meanwhile."""
    revision = (certificate / "status" / "revision").integer(0) + 1
    flags = f"--for=jsonpath={{.status.revision}}={revision}", "--timeout=5m"
    return commands.run(
        snapshot, "wait", *flags, _target(certificate), namespace=certificate.namespace
    )


def _target(certificate: Resource) -> str:
    return f"certificate.cert-manager.io/{certificate.name}"


def _time(certificate: Resource, key: str) -> datetime | None:
    text = certificate.as_str("status", key)
    return datetime.fromisoformat(text) if text else None
