"""Certificates for tests."""

import ipaddress
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519


class Pair(NamedTuple):
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self):
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(
            serialization.Encoding.PEM, form, serialization.NoEncryption()
        )


def issue(name=None, ca=None, days=(-30, 365), *, extensions=None, key=None, subject=None):
    """A serving certificate, or without a name a CA. `days` is its validity, counted from now.

    `extensions` take the place of basicConstraints, and are critical.
    """
    key = key or ec.generate_private_key(ec.SECP256R1())
    if subject is None:
        subject = "CN=server" if name else "CN=sub-ca" if ca else "CN=ca"
    subject = x509.Name.from_rfc4514_string(subject)
    start, end = (datetime.now(UTC) + timedelta(days=offset) for offset in days)
    builder = x509.CertificateBuilder(
        ca.certificate.subject if ca else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        start,
        end,
    )
    if extensions is None:
        extensions = [x509.BasicConstraints(ca=name is None, path_length=None)]
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    if name:
        alt_name = (
            x509.IPAddress(ipaddress.ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
        )
        builder = builder.add_extension(x509.SubjectAlternativeName([alt_name]), critical=False)
    signer = ca.key if ca else key
    digest = None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return Pair(builder.sign(signer, digest), key)


def encoded(content):
    """The bytes as base64 text, as in a Secret or a caBundle."""
    return b64encode(content).decode()


def secret_data(ca, server):
    """A Secret's data with the CA and the server's pair, under the Spark operator's keys."""
    files = {
        "ca-cert": ca.pem,
        "ca-key": ca.key_pem,
        "server-cert": server.pem,
        "server-key": server.key_pem,
    }
    return {f"{name}.pem": encoded(content) for name, content in files.items()}


def fresh_secret_data(service, namespace):
    """A Secret's data with a new CA, and a new certificate for this Service."""
    ca = issue()
    return secret_data(ca, issue(f"{service}.{namespace}.svc", ca))


def loaded(certificate, key):
    """The Pair for a PEM certificate and key."""
    return Pair(
        x509.load_pem_x509_certificate(certificate), serialization.load_pem_private_key(key, None)
    )
