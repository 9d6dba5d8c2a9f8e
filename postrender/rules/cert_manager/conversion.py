"""Builds the one fix that hands a certificate to cert-manager, or raises CannotConvert."""

from postrender.analysis import fail_closed, lockout
from postrender.analysis.certificates import issuance
from postrender.analysis.outcomes import Fix
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import KEEP_NAME, Edit
from postrender.rules.cert_manager import checksums, issuers, leftovers, readers, sources
from postrender.rules.cert_manager.declarations import (
    UNMANAGED,
    CannotConvert,
    Options,
)
from postrender.rules.cert_manager.sources import CertificateSource

# The resources that cert-manager has to write in order to issue a certificate.
_ISSUANCE_RESOURCES = (
    ("", "secrets"),
    *((issuance.GROUP, name) for name in ("issuers", "certificates", "certificaterequests")),
)


def _require_issuance_can_pass(release: Release, source: CertificateSource, namespace: str) -> None:
    """Raises if one of the server's fail-closed webhooks would block cert-manager's writes.

    The server waits for its Secret, so it could never admit them.
    """
    for configuration in source.trusting_objects:
        for webhook in release.webhooks_of.get(configuration, ()):
            coverage = webhook.coverage
            blocked = [
                name for group, name in _ISSUANCE_RESOURCES if coverage.intercepts(group, name)
            ]
            if blocked and webhook.fails_closed and lockout.reaches(release, coverage, namespace):
                raise CannotConvert(
                    f"the webhook {webhook.name} fails closed on {blocked[0]} in {namespace}, so "
                    "cert-manager could not issue the certificate that its server waits for"
                )


def convert(release: Release, source: CertificateSource, options: Options) -> Fix:
    """The fix that replaces one certificate's Secrets or Jobs with cert-manager's objects."""
    serving = sources.serving_secrets(release, source)
    _require_issuance_can_pass(release, source, serving[0].namespace)
    dropped = leftovers.unused_objects(release, source)
    readers.require_no_other_readers(release, source, serving, dropped)
    edits = issuers.add_objects(release, serving, options)
    for secret in serving:
        edits += readers.point_to_new_secret(release, secret, secret.secret_name(options), dropped)
    certificate = f"{serving[0].namespace}/{serving[0].certificate_name}"
    for bundle in source.bundles:
        trusting_object = bundle.field.resource
        edits += bundle.field.remove() + trusting_object.annotation(issuance.INJECT_FROM).update(
            certificate
        )
        if trusting_object.kind in kinds.CONFIGURATIONS:
            edits += trusting_object.annotation(KEEP_NAME).update("true")
    edits += _set_policy_in_place_of_job(release, source)
    checksum_edits, notes = checksums.make_stable(release, source)
    edits += checksum_edits
    edits += [Edit("drop", resource) for resource in dropped]
    reason = "nothing would renew the certificate, or keep it and its caBundles in step"
    return Fix(UNMANAGED, source.place, reason, _without_duplicates(edits), notes)


def _without_duplicates(edits: list[Edit]) -> list[Edit]:
    """The edits, with only the last one for each action and place."""
    return list({(edit.action, edit.resource, edit.path): edit for edit in edits}.values())


def _set_policy_in_place_of_job(release: Release, source: CertificateSource) -> list[Edit]:
    """Sets `failurePolicy: Fail` where the removed certificate Job would have set it.

    Raises CannotConvert if Fail from the start could block something vital.
    """
    set_to_fail_by_jobs = (
        release.analysis(fail_closed.set_to_fail_by_jobs) if source.jobs else set()
    )
    edits = []
    for configuration in source.trusting_objects:
        for webhook in release.webhooks_of.get(configuration, ()):
            if configuration.name in set_to_fail_by_jobs and not webhook.fails_closed:
                if blocked := next(fail_closed.lockouts(release, webhook), None):
                    raise CannotConvert(
                        f"its Job also sets failurePolicy: Fail after each install, and with Fail "
                        f"from the start the webhooks would block {blocked.what}"
                    )
                edits += (webhook.field / "failurePolicy").update("Fail")
    return edits
