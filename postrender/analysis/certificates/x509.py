"""Reads and compares X.509 certificates. It is slow to import, so import it where needed."""

import ipaddress
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509 import Certificate
from cryptography.x509.oid import ExtendedKeyUsageOID

from postrender.analysis.certificates import pem_fields
from postrender.kube.resource import Field, Resource

_BOTH_USES = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
_SERIAL_BITS = 128

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_LONGEST_PATH = 6

# What the library raises for a damaged certificate. It decodes most parts only when they are read.
MALFORMED = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)

E = TypeVar("E", bound=x509.ExtensionType)


def parse(pem: bytes) -> list[Certificate]:
    """The certificates in PEM text. Malformed blocks are skipped."""
    found = []
    for block in _PEM.findall(pem):
        with suppress(*MALFORMED):
            found.append(x509.load_pem_x509_certificate(block))
    return found


def in_field(field: Field) -> list[Certificate]:
    """The certificates in a caBundle or in a Secret's entry."""
    return parse(pem_fields.content_of(field) or b"")


class StoredChain(NamedTuple):
    """A certificate chain, leaf first, and the Secret's entry that holds it."""

    field: Field
    chain: list[Certificate]


def serving_chains(secret: Resource) -> list[StoredChain]:
    """The Secret's chains whose leaf has a subject alternative name, which a CA has not."""
    stored = [
        StoredChain(field, in_field(field)) for field in pem_fields.certificate_values(secret)
    ]
    return [each for each in stored if each.chain and names(each.chain[0])]


def has_expired(certificate: Certificate) -> bool:
    return certificate.not_valid_after_utc < datetime.now(UTC)


def last_day(certificate: Certificate) -> str:
    """The date on which a certificate expires, as YYYY-MM-DD."""
    return f"{certificate.not_valid_after_utc:%Y-%m-%d}"


def signed(certificate: Certificate, issuer: Certificate) -> bool:
    """Whether `issuer` signed the certificate directly."""
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *MALFORMED):
        return False
    return True


def paths(chain: list[Certificate], trusted: list[Certificate]) -> Iterator[list[Certificate]]:
    """Each path of signatures from the chain's leaf to a trusted certificate."""
    issuers = dict.fromkeys([*trusted, *chain[1 : _LONGEST_PATH + 1]])
    waiting = [chain[:1]] if chain else []
    while waiting:
        path = waiting.pop()
        if path[-1] in trusted:
            yield path
        elif len(path) < _LONGEST_PATH:
            waiting += [
                [*path, issuer]
                for issuer in issuers
                if issuer not in path and signed(path[-1], issuer)
            ]


def chains_to(chain: list[Certificate], trusted: list[Certificate]) -> bool:
    """Whether a chain leads to one of the trusted certificates."""
    return any(paths(chain, trusted))


def read_extension(certificate: Certificate, kind: type[E]) -> E | None:
    """A certificate's extension of this kind, or None. It raises if they cannot be read."""
    return next((e.value for e in certificate.extensions if isinstance(e.value, kind)), None)


def extension(certificate: Certificate, kind: type[E]) -> E | None:
    """A certificate's extension of this kind. None if it has none, or they cannot be read."""
    try:
        return read_extension(certificate, kind)
    except MALFORMED:
        return None


def names(certificate: Certificate) -> list[str]:
    """The DNS and IP subject alternative names. The API server ignores the common name."""
    if (listed := extension(certificate, x509.SubjectAlternativeName)) is None:
        return []
    return [
        *listed.get_values_for_type(x509.DNSName),
        *map(str, listed.get_values_for_type(x509.IPAddress)),
    ]


def difference(new: Certificate, old: Certificate) -> str:
    """How a new certificate's settings differ from an old one's, in a few words, or ""."""
    new_life, old_life = (
        certificate.not_valid_after_utc - certificate.not_valid_before_utc
        for certificate in (new, old)
    )
    # Helm reads the clock once for each end.
    if abs(new_life - old_life) > timedelta(minutes=1):
        return "another lifetime"
    try:
        if _key_type(new) != _key_type(old):
            return "another type of key"
        if set(names(new)) != set(names(old)) or new.subject != old.subject:
            return "other names"
    except MALFORMED:
        return "a key or a subject that cannot be compared"
    return ""


def _key_type(certificate: Certificate) -> tuple[object, int]:
    """The algorithm and size of a certificate's public key."""
    return certificate.public_key_algorithm_oid, getattr(certificate.public_key(), "key_size", 0)


def unique_lines(pem: bytes) -> list[bytes]:
    """From each PEM block, one full line that no other certificate or key has."""
    blocks = re.findall(rb"-----BEGIN [^\n]*\n(.*?)-----END ", pem, re.DOTALL)
    full_lines = (re.findall(rb"[A-Za-z0-9+/]{64}", block) for block in blocks)
    # The last holds a part of the signature, or of the key.
    return [lines[-1] for lines in full_lines if lines]


def is_for(certificate: Certificate, name: str) -> bool:
    """Whether a certificate is valid for a DNS name or an IP address."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(name)) in names(certificate)
    return pem_fields.covers(names(certificate), name)


def is_helm_generated(certificate: x509.Certificate, started: int) -> bool:
    """Whether Helm's genCA, or a function like it, made the certificate since `started`.

    The date alone would not do: a script may make a certificate in the second in which Helm starts.
    """
    uses = extension(certificate, x509.ExtendedKeyUsage) or ()
    return (
        started <= certificate.not_valid_before_utc.timestamp() <= time.time()
        and certificate.serial_number.bit_length() <= _SERIAL_BITS
        and list(uses) == _BOTH_USES
    )


def is_key_of(pem: bytes, certificates: Iterable[x509.Certificate]) -> bool:
    """Whether PEM text is the private key of one of the certificates."""
    try:
        key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
        return any(certificate.public_key() == key.public_key() for certificate in certificates)
    except MALFORMED:
        return False
