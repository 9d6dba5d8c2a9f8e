"""Makes TLS handshakes, to see which certificates a server really presents."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.x509 import Certificate

from postrender.analysis.certificates import x509

_HANDSHAKE_SECONDS = 5


@contextmanager
def _handshake(context: ssl.SSLContext, host: str, port: int, name: str) -> Iterator[ssl.SSLSocket]:
    with (
        socket.create_connection((host, port), _HANDSHAKE_SECONDS) as raw,
        context.wrap_socket(raw, server_hostname=name) as tls,
    ):
        yield tls


def served_chain(host: str, port: int, name: str) -> list[Certificate]:
    """The chain that a server presents for the SNI `name`, leaf first, without verifying it.

    Raises OSError or ValueError.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with _handshake(context, host, port, name) as tls:
        # SSLSocket has this method only from Python 3.13.
        shown = tls._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
        chain = x509.parse("".join(each.public_bytes() for each in shown or ()).encode())
    if not chain:
        raise ValueError("it shows no certificate that can be read")
    return chain


def is_publicly_trusted(host: str, port: int, name: str) -> bool:
    """Whether one of this machine's system CAs has signed the server's certificate.

    Without a caBundle the API server uses its own system's CAs, for which ours stand in. `name` is
    only the SNI: a wrong hostname is a finding of its own, in `trust.py`.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_default_certs()
    try:
        with _handshake(context, host, port, name):
            return True
    except ssl.SSLCertVerificationError:
        return False


def shows_no_tls_server(error: Exception) -> bool:
    """Whether a handshake failed because the port is closed, or speaks another protocol.

    A server that sends a TLS alert, such as for want of a client certificate, is there.
    """
    if isinstance(error, ssl.SSLError):
        return "ALERT" not in (error.reason or "")
    return isinstance(error, ConnectionError)
