"""doctor's verdict on a chain is the real API server's."""

import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509 import ExtendedKeyUsageOID as Purpose

from tests.support import pki
from tests.support.doctor import findings
from tests.support.live_site import live_site
from tests.support.programs import helm, program, run

site = pytest.fixture(live_site)

IS_CA = x509.BasicConstraints(ca=True, path_length=None)
REFUSED, UNTRUSTED, EXPIRED = "certificate-refused", "ca-mismatch", "certificate-expired"


def extended_key_usage(*listed):
    return x509.ExtendedKeyUsage(listed)


def key_usage(*, signs_certificates):
    return x509.KeyUsage(True, False, False, False, False, signs_certificates, False, False, False)


def made_by_helm(host, folder, ca_name):
    """A chain from Helm's own genCA and genSignedCert."""
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: c\nversion: 1.0.0")
    (folder / "templates/c.yaml").write_text(
        f'{{{{ $ca := genCA "{ca_name}" 9 }}}}'
        f'{{{{ $leaf := genSignedCert "server" nil (list "{host}") 9 $ca }}}}'
        '{{ dict "pem" (list $ca.Cert $ca.Key $leaf.Cert $leaf.Key) | toJson }}'
    )
    rendered = run(helm(4), "template", folder).stdout
    pems = [pem.encode() for pem in json.loads(rendered[rendered.index("{") :])["pem"]]
    return pki.loaded(*pems[2:]), [], [pki.loaded(*pems[:2])]


def signed_by_openssl(host, folder, ca, digest):
    """A chain whose leaf openssl signs with that digest."""
    folder.mkdir()
    leaf = pki.issue()
    (folder / "ca").write_bytes(ca.pem + ca.key_pem)
    (folder / "leaf").write_bytes(leaf.key_pem)
    request = ("req", "-x509", "-key", "leaf", "-subj", "/CN=server", "-CA", "ca", digest)
    extensions = ("-config=/dev/null", f"-addext=subjectAltName=DNS:{host}")
    pem = run(program("openssl"), *request, *extensions, cwd=folder).stdout
    return pki.loaded(pem.encode(), leaf.key_pem), [], [ca]


def chains(host, folder):
    """Each is the leaf, what the server sends with it, and the caBundle, with the fault if any."""
    root = pki.issue()

    def under(**options):
        ca = pki.issue(**options)
        return pki.issue(host, ca), [], [ca]

    def leaf(**options):
        return pki.issue(host, root, **options), [], [root]

    def through(top=root, *, sent=True, **options):
        link = pki.issue(ca=top, **options)
        return pki.issue(host, link), [link] * sent, [top]

    def within(domain):
        return under(extensions=[IS_CA, x509.NameConstraints([x509.DNSName(domain)], None)])

    pinned, link = pki.issue(host), pki.issue(ca=root)
    old_root = pki.issue(days=(-9, -1), key=root.key)
    policy = x509.CertificatePolicies(
        [x509.PolicyInformation(x509.ObjectIdentifier("1.2.3"), None)]
    )
    unknown = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00")
    return {
        "plain": (leaf(), None),
        "helm": (made_by_helm(host, folder / "a", "ca"), None),
        "helm-one-name": (made_by_helm(host, folder / "b", "server"), None),
        "pinned-leaf": ((pinned, [], [pinned]), None),
        "pinned-link": ((pki.issue(host, link), [], [link]), None),
        "bare-leaf": (leaf(extensions=[]), None),
        "leaf-is-ca": (leaf(extensions=[IS_CA, key_usage(signs_certificates=True)]), None),
        "any-purpose": (
            leaf(extensions=[extended_key_usage(Purpose.ANY_EXTENDED_KEY_USAGE)]),
            None,
        ),
        "for-servers": (leaf(extensions=[extended_key_usage(Purpose.SERVER_AUTH)]), None),
        "ca-for-servers": (
            under(extensions=[IS_CA, extended_key_usage(Purpose.SERVER_AUTH)]),
            None,
        ),
        "nameless-leaf": (leaf(subject=""), None),
        "nameless-ca": (under(subject=""), None),
        "ed25519": (under(key=ed25519.Ed25519PrivateKey.generate()), None),
        "small-rsa": (under(key=rsa.generate_private_key(65537, 1024)), None),
        "p521": (under(key=ec.generate_private_key(ec.SECP521R1())), None),
        "sha224": (signed_by_openssl(host, folder / "c", root, "-sha224"), REFUSED),
        "sha512": (signed_by_openssl(host, folder / "d", root, "-sha512"), None),
        "critical-policy": (leaf(extensions=[policy]), None),
        "link": (through(), None),
        "renewed-ca": ((pki.issue(host, root), [], [old_root, root]), None),
        "within-names": (within("svc"), None),
        "for-clients": (leaf(extensions=[extended_key_usage(Purpose.CLIENT_AUTH)]), REFUSED),
        "ca-for-clients": (
            under(extensions=[IS_CA, extended_key_usage(Purpose.CLIENT_AUTH)]),
            REFUSED,
        ),
        "unconstrained-ca": (under(extensions=[key_usage(signs_certificates=True)]), REFUSED),
        "no-ca": (under(extensions=[x509.BasicConstraints(False, None)]), REFUSED),
        "ca-may-not-sign": (
            under(extensions=[IS_CA, key_usage(signs_certificates=False)]),
            REFUSED,
        ),
        "too-long": (through(pki.issue(extensions=[x509.BasicConstraints(True, 0)])), REFUSED),
        "outside-names": (within("example"), REFUSED),
        "unknown-extension": (leaf(extensions=[unknown]), REFUSED),
        "sha1": (signed_by_openssl(host, folder / "e", root, "-sha1"), REFUSED),
        "link-not-sent": (through(sent=False), UNTRUSTED),
        "stranger": ((pki.issue(host, pki.issue()), [], [root]), UNTRUSTED),
        "expired-link": (through(days=(-9, -1)), EXPIRED),
        "expired-ca": (under(days=(-9, -1)), EXPIRED),
        "other-name": ((pki.issue("other.svc", root), [], [root]), "certificate-name-mismatch"),
    }


def test_doctor_and_the_api_server_agree(site, tmp_path):
    cases, webhooks = chains(site.host, tmp_path), []
    for name, ((leaf, links, trusted), _) in cases.items():
        server = site.serve(leaf, b"".join(link.pem for link in links))
        webhooks.append(site.webhook(name, server, bundle=b"".join(ca.pem for ca in trusted)))
    site.register(*webhooks)
    expected = {name: fault for name, (_, fault) in cases.items() if fault}
    refused = {name for name in cases if site.api.try_pod(site.namespace, {"for": name})[0] != 201}
    assert refused == set(expected)
    found = {
        (list(cases)[int(place["field"].split("[")[1].split("]")[0])], finding["id"])
        for finding in findings("-n", site.namespace)
        for place in finding["locations"]
    }
    assert found == set(expected.items())
