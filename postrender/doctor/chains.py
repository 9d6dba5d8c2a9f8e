"""Verifies a certificate chain as the API server does: by Go's rules, laxer than a browser's."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509 import Certificate
from cryptography.x509.oid import ExtendedKeyUsageOID, SignatureAlgorithmOID
from cryptography.x509.verification import (
    Criticality,
    ExtensionPolicy,
    PolicyBuilder,
    Store,
    VerificationError,
)

from postrender.analysis.certificates.x509 import MALFORMED, paths, read_extension

NOT_FOR_SERVERS = "its extended key usage lacks serverAuth"
_SERVER_USAGES = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_WEAK_SIGNATURES = {
    SignatureAlgorithmOID.RSA_WITH_MD5,
    SignatureAlgorithmOID.RSA_WITH_SHA1,
    SignatureAlgorithmOID.ECDSA_WITH_SHA1,
}
_POLICY_EXTENSIONS = (x509.CertificatePolicies, x509.PolicyConstraints, x509.InhibitAnyPolicy)
_CA_POLICY = ExtensionPolicy.permit_all().require_present(
    x509.BasicConstraints, Criticality.AGNOSTIC, None
)


class Verdict(NamedTuple):
    """The result of verifying a chain. Host names are not checked.

    `path` leads from the leaf to a trusted certificate, and is empty if there is none. `fault` is
    why the API server would refuse the chain, or "".
    """

    path: list[Certificate]
    fault: str = ""


def verify(chain: list[Certificate], trusted: list[Certificate]) -> Verdict:
    """Verifies a chain against the trusted CAs.

    It returns the best of the paths, since a caBundle may hold an old CA beside the new.
    """
    leaf = chain[0]
    if leaf.signature_algorithm_oid in _WEAK_SIGNATURES and leaf not in trusted:
        return Verdict([], "it is signed with SHA-1 or MD5")
    verdicts = [Verdict(path, _fault(path)) for path in paths(chain, trusted)]
    return max(verdicts, key=_rank, default=Verdict([]))


def _rank(verdict: Verdict) -> tuple[bool, bool, datetime]:
    """A sort key that prefers a path with no fault, then one valid now, then the last to end."""
    start, end = _validity(verdict.path)
    return not verdict.fault, start <= datetime.now(UTC) <= end, end


def _validity(path: list[Certificate]) -> tuple[datetime, datetime]:
    """The start and end of the time in which every certificate of the path is valid."""
    return max(c.not_valid_before_utc for c in path), min(c.not_valid_after_utc for c in path)


def _fault(path: list[Certificate]) -> str:
    """Why the API server would refuse the path, or ""."""
    try:
        return next(_misuses(path), "") or _verifier_objection(path)
    except MALFORMED:
        return "a certificate in its chain is malformed"


def _misuses(path: list[Certificate]) -> Iterator[str]:
    """Each way in which a key usage or a basic constraint forbids this use of a certificate."""
    for certificate in path:
        purposes = read_extension(certificate, x509.ExtendedKeyUsage)
        if purposes and _SERVER_USAGES.isdisjoint(purposes):
            is_leaf = certificate is path[0]
            yield NOT_FOR_SERVERS if is_leaf else "its CA's extended key usage lacks serverAuth"
    for issuer in path[1:]:
        constraints = read_extension(issuer, x509.BasicConstraints)
        is_old_root = issuer is path[-1] and issuer.version is x509.Version.v1
        if not is_old_root and not (constraints and constraints.ca):
            yield "its CA lacks basicConstraints with CA:TRUE"
        usage = read_extension(issuer, x509.KeyUsage)
        if usage and not usage.key_cert_sign:
            yield "its CA's key usage lacks keyCertSign"


def _verifier_objection(path: list[Certificate]) -> str:
    """The cryptography library's reason to refuse the path, or "".

    Dates are reported on their own, so the path is verified at a time when it is valid.
    """
    start, end = _validity(path)
    if start > end or not all(map(_is_supported, path)):
        return ""
    builder = PolicyBuilder().store(Store(path[-1:])).time(start)
    builder = builder.extension_policies(
        ca_policy=_CA_POLICY, ee_policy=ExtensionPolicy.permit_all()
    )
    try:
        # With these policies, this differs from the server verifier only in asking for no name.
        builder.build_client_verifier().verify(path[0], path[1:-1])
    except VerificationError as error:
        return str(error).partition(" (encountered")[0].rpartition("exhausted: ")[2]
    return ""


def _is_supported(certificate: Certificate) -> bool:
    """Whether the library's verifier can judge the certificate.

    It refuses some things that Go accepts, and no policy changes that.
    """
    key = certificate.public_key()
    is_usual_key = (isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048) or (
        isinstance(key, ec.EllipticCurvePublicKey) and key.key_size >= 256
    )
    has_critical_policy = any(
        extension.critical and isinstance(extension.value, _POLICY_EXTENSIONS)
        for extension in certificate.extensions
    )
    return (
        is_usual_key
        and certificate.version is x509.Version.v3
        and len(certificate.issuer) > 0
        and 0 < certificate.serial_number < 2**159
        and not has_critical_policy
    )
