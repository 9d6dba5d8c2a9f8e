"""Tells the key pairs that Helm's template functions make. It is slow to import, like x509."""

import time
from collections.abc import Iterable

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

_BOTH_USES = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
_SERIAL_BITS = 128


def is_minted(certificate: x509.Certificate, started: int) -> bool:
    """Dated from this run, and in the form that genCA and its kin give.

    The date alone would not do: a script may make a certificate in the second in which Helm starts.
    """
    uses = [e.value for e in certificate.extensions if isinstance(e.value, x509.ExtendedKeyUsage)]
    return (
        started <= certificate.not_valid_before_utc.timestamp() <= time.time()
        and certificate.serial_number.bit_length() <= _SERIAL_BITS
        and [list(each) for each in uses] == [_BOTH_USES]
    )


def is_key_of(pem: bytes, certificates: Iterable[x509.Certificate]) -> bool:
    try:
        key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return any(certificate.public_key() == key.public_key() for certificate in certificates)
