"""Checks whether the API server will trust the certificate that the render provides."""

from collections.abc import Iterator

from postrender.analysis import endpoints, mesh
from postrender.analysis.certificates import cert_sets, issuance, origin, pem_fields, placeholders
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube.resource import Field
from postrender.kube.workloads import Workload

MISMATCH = Hazard(
    "rendered-ca-mismatch",
    "error",
    "The rendered CA did not sign the rendered certificate.",
    cause="The chart calls genCA twice, or the supplied CA belongs to another certificate.",
    repair="Take both from one CA. In a chart, call genCA once, in one template.",
)
EXPIRED = Hazard(
    "rendered-certificate-expired",
    "error",
    "A CA or a certificate in the render has expired.",
    cause="The render is old, or holds an old supplied certificate.",
    repair="Render the chart again, or supply a new certificate.",
)
UNRENEWED = Hazard(
    "certificate-never-renewed",
    "info",
    "An operator reads a certificate that a Job made once, and nothing renews it.",
    cause="The operator reloads its Secret, but registers its CA only at start.",
    repair="Set cert-manager.enabled=true and self-heal.enabled=true.",
)
SIDECAR = Hazard(
    "sidecar-in-cert-job",
    "info",
    "A mesh sidecar would keep a certificate Job from finishing.",
    cause="The namespace or the pod asks for a mesh proxy, which does not exit with the Job.",
    repair="Turn injection off on the Job's pod template.",
)
HAZARDS = (MISMATCH, EXPIRED, UNRENEWED, SIDECAR)


def find(release: Release) -> Iterator[Problem]:
    """Reports what keeps the API server from trusting a server, now or later.

    That is a faulty CA injection, a caBundle that stays empty, has expired or does not match, a
    certificate Job that a sidecar keeps from finishing, and a certificate that nothing renews.
    """
    for bundle in release.analysis(endpoints.ca_bundles):
        yield from issuance.problems(release, bundle.field.resource, bundle.service)
        yield from origin.unfilled_bundle_problems(release, *bundle)
        yield from origin.missing_certificate_problems(release, *bundle)
        is_pem = b"-----BEGIN" in (pem_fields.content_of(bundle.field) or b"")
        if is_pem and not placeholders.is_placeholder(release, bundle.field):
            yield from _check_rendered_ca(release, bundle)
    for job in release.analysis(cert_jobs):
        yield from _sidecar(release, job.workload)
    for operator in release.operators:
        if operator.container.profile.harmful_hooks and not issuance.issues_for(
            release, operator.workload
        ):
            yield UNRENEWED.at(operator.name_flag.field, UNRENEWED.summary)


def _check_rendered_ca(release: Release, bundle: endpoints.CaBundle) -> Iterator[Problem]:
    """Reports a rendered caBundle that has expired, or does not verify the rendered certificate.

    It also reports a rendered certificate that has expired, or lacks the Service's DNS name.
    """
    from postrender.analysis.certificates import x509

    trusted = x509.in_field(bundle.field)
    if not trusted:
        return
    if all(map(x509.has_expired, trusted)):
        yield _expired(bundle.field, "CA", max(map(x509.last_day, trusted)))
    certificates = release.analysis(cert_sets.sets_by_member).get(bundle.field.resource)
    if certificates is None or bundle.service is None:
        return
    stored = [serving for secret in certificates.secrets for serving in x509.serving_chains(secret)]
    for_service = [
        serving for serving in stored if x509.is_for(serving.chain[0], bundle.service.host)
    ]
    signed = [
        serving for serving in for_service or stored if x509.chains_to(serving.chain, trusted)
    ]
    if stored and not signed:
        yield MISMATCH.at(
            bundle.field,
            "The caBundle did not sign the certificate in the rendered Secret, so calls cannot "
            "succeed.",
        )
    elif signed and not for_service:
        yield issuance.LACKS_NAME.at(
            signed[0].field,
            f"The rendered certificate is not for {bundle.service.host}, so calls cannot succeed.",
            "Issue it for that name, or render the chart for the namespace that it goes into.",
        )
    elif signed and all(x509.has_expired(serving.chain[0]) for serving in signed):
        yield _expired(signed[0].field, "certificate", x509.last_day(signed[0].chain[0]))


def _expired(field: Field, what: str, day: str) -> Problem:
    return EXPIRED.at(field, f"The rendered {what} expired on {day}, so calls cannot succeed.")


def _sidecar(release: Release, job: Workload) -> Iterator[Problem]:
    """Reports a certificate Job into which a service mesh would inject a sidecar."""
    if service_mesh := mesh.mesh_of(release, job):
        yield SIDECAR.at(
            job.template / "metadata",
            "The mesh adds a sidecar to this certificate Job. Unless that is a native sidecar, it "
            "keeps the Job from finishing, and the install or sync waits for ever.",
            f"Give the Job's pod template {service_mesh.opt_out}.",
        )
