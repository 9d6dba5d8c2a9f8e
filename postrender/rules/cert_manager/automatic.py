"""The evidence that `cert-manager.enabled=auto` needs before it replaces a certificate."""

import time

from postrender.analysis.certificates import issuance, pem_fields
from postrender.analysis.release import Release
from postrender.rules.cert_manager.sources import CertificateSource

# Far longer than Argo CD lets a render take.
_RENDER_SECONDS = 600


def shows_cert_manager(release: Release) -> bool:
    """Whether the live cluster, or the API versions that the host passes on, have cert-manager."""
    if (live := release.live) is None:
        version = f"{issuance.GROUP}/v1"
        return not {version, f"{version}/Certificate"}.isdisjoint(release.host.api_versions)
    if live.cluster.has_cert_manager is None:
        # One failed request must not take the certificate away from cert-manager again.
        return any(resource.group == issuance.GROUP for resource in live.deployed.release.resources)
    return live.cluster.has_cert_manager


def is_generated_by_this_render(release: Release, supply: CertificateSource) -> bool:
    """Whether Helm has just made the certificate. One that the user supplies is theirs to keep."""
    if not supply.secrets:
        return False
    from postrender.analysis.certificates import x509

    started = release.live.apply.started if release.live else int(time.time()) - _RENDER_SECONDS
    found = [
        certificate
        for secret in supply.secrets
        for value in pem_fields.certificate_values(secret)
        for certificate in x509.in_field(value)
    ]
    # With a CA from the chart's values, the user has chosen who signs.
    found += [each for bundle in supply.bundles for each in x509.in_field(bundle.field)]
    return bool(found) and all(x509.is_helm_generated(each, started) for each in found)
