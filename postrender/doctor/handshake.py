"""Fetches the certificate that a server really shows."""

import socket
import ssl

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate

from postrender.analysis.x509 import chains_to

_HANDSHAKE_SECONDS = 5


def _handshake(context: ssl.SSLContext, host: str, port: int, name: str) -> bytes:
    with (
        socket.create_connection((host, port), _HANDSHAKE_SECONDS) as raw,
        context.wrap_socket(raw, server_hostname=name) as tls,
    ):
        return tls.getpeercert(binary_form=True) or b""


def served(host: str, port: int, name: str, trusted: list[Certificate]) -> tuple[Certificate, bool]:
    """What the server shows, and whether `trusted`, or else the system's roots, signed it."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    leaf = x509.load_der_x509_certificate(_handshake(unchecked, host, port, name))
    if chains_to([leaf], trusted):
        return leaf, True
    # Only a verifying handshake sees the intermediates that the server sends.
    verifying = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    verifying.check_hostname = False
    verifying.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if trusted:
        verifying.load_verify_locations(
            cadata=b"".join(each.public_bytes(Encoding.DER) for each in trusted)
        )
    else:
        verifying.load_default_certs()
    try:
        _handshake(verifying, host, port, name)
    except ssl.SSLCertVerificationError:
        return leaf, False
    except ssl.SSLError:
        # The chain was accepted, and the server went on to ask for a client certificate.
        return leaf, True
    return leaf, True
