"""A certificate that loads, but has a damaged part, gets an answer and no traceback."""

import ssl

import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import DNSName, IssuerAlternativeName

import postrender
from postrender.analysis.certificates import x509
from postrender.doctor import chains
from tests.support import pki
from tests.support.manifests import configuration, dump, secret

HOST = "heron.marsh.svc"
CA = pki.issue()
# The encoded OIDs of two extensions that have the same form.
ISSUER_ALT_NAME, SUBJECT_ALT_NAME = bytes.fromhex("0603551d12"), bytes.fromhex("0603551d11")


def as_pem(der):
    return ssl.DER_cert_to_PEM_cert(der).encode()


def test_a_render_with_a_repeated_extension_goes_through():
    pair = pki.issue(HOST, CA, extensions=[IssuerAlternativeName([DNSName(HOST)])])
    der = pair.certificate.public_bytes(Encoding.DER).replace(ISSUER_ALT_NAME, SUBJECT_ALT_NAME)
    data = {"tls.crt": pki.encoded(as_pem(der)), "tls.key": pki.encoded(pair.key_pem)}
    assert data["tls.crt"] in postrender.render(dump(secret(data=data), configuration())).output


# The library warns of a serial number that is not positive, and of an odd country name.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flipped", [0x01, 0x03, 0x10, 0x80])
def test_no_damaged_byte_makes_a_certificate_trusted_or_raises(flipped):
    pair = pki.issue(HOST, CA)
    der = pair.certificate.public_bytes(Encoding.DER)
    signed_part = pair.certificate.tbs_certificate_bytes
    start = der.index(signed_part)
    for at in range(start, start + len(signed_part)):
        damaged = der[:at] + bytes([der[at] ^ flipped]) + der[at + 1 :]
        for certificate in x509.parse(as_pem(damaged)):
            assert not chains.verify([certificate], [CA.certificate]).path
            assert chains.verify([certificate], [certificate]).path == [certificate]
            assert not x509.is_helm_generated(certificate, started=0)
            assert not x509.is_for(certificate, "another.example")
            assert not x509.is_key_of(CA.key_pem, [certificate])
            assert x509.difference(certificate, CA.certificate)
            assert not x509.signed(CA.certificate, certificate)
