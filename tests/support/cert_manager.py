"""A stand-in for cert-manager in one namespace: self-signed and CA Issuers, and the CA injector.

It renews nothing, and injects into webhook configurations only. Like cainjector 1.21 it applies
server-side, and so comes to own a part of each webhook, and it keeps the CAs that it finds there.
"""

import json
from base64 import b64decode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import pki
from tests.support.control_plane import MUTATING, VALIDATING
from tests.support.custom_kinds import CERT_MANAGER_KINDS

DEFINITIONS = CERT_MANAGER_KINDS
_ISSUED_FOR = "stand-in/issued-for"


class CertManager:
    """Issues and injects certificates, but only when `reconcile` is called."""

    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self._cert_manager_api = f"/apis/cert-manager.io/v1/namespaces/{namespace}"
        self._secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self.injector_is_up = True

    def reconcile(self):
        """Issues each Certificate that is due, and injects its CA if the injector is up."""
        certificates = (self._api.get(f"{self._cert_manager_api}/certificates") or {}).get(
            "items", []
        )
        # A CA comes before what it signs.
        for certificate in sorted(certificates, key=lambda each: not each["spec"].get("isCA")):
            if (data := self._issue(certificate)) and self.injector_is_up:
                self._inject(certificate["metadata"]["name"], data["ca.crt"])

    def _issue(self, certificate):
        """The data of the Certificate's Secret, issued anew if its spec changed. None if it must
        wait.
        """
        spec = certificate["spec"]
        address, wanted = f"{self._secrets}/{spec['secretName']}", json.dumps(spec, sort_keys=True)
        secret = self._api.get(address)
        if secret and secret["metadata"].get("annotations", {}).get(_ISSUED_FOR) == wanted:
            return secret["data"]
        data = self._sign(spec)
        if not data:
            return None
        content = {
            "metadata": {"name": spec["secretName"], "annotations": {_ISSUED_FOR: wanted}},
            "data": data,
        }
        if secret:
            self._api.must("PATCH", address, content)
        else:
            self._api.must("POST", self._secrets, {**content, "type": "kubernetes.io/tls"})
        self._api.request(
            "PATCH",
            f"{self._cert_manager_api}/certificates/{certificate['metadata']['name']}/status",
            {"status": {"conditions": [{"type": "Ready", "status": "True"}]}},
        )
        return data

    def _sign(self, spec):
        """New Secret data for a Certificate, or None if its Issuer or CA is missing."""
        issuer = self._api.get(f"{self._cert_manager_api}/issuers/{spec['issuerRef']['name']}")
        if not issuer:
            return None
        if "selfSigned" in issuer["spec"]:
            pair = _new_pair(spec, None)
            root = pki.encoded(pair.pem)
        elif signer := self._api.get(f"{self._secrets}/{issuer['spec']['ca']['secretName']}"):
            pair = _new_pair(spec, _pair_from_secret(signer["data"]))
            root = signer["data"].get("ca.crt") or signer["data"]["tls.crt"]
        else:
            return None
        return {
            "ca.crt": root,
            "tls.crt": pki.encoded(pair.pem),
            "tls.key": pki.encoded(pair.key_pem),
        }

    def _inject(self, certificate, bundle):
        """Writes the CA into each webhook configuration that asks for this Certificate's."""
        for path in (MUTATING, VALIDATING):
            for configuration in self._api.items(path):
                annotations = configuration["metadata"].get("annotations", {})
                source = annotations.get("cert-manager.io/inject-ca-from")
                if source == f"{self._namespace}/{certificate}":
                    self._apply(path, configuration, bundle)

    def _apply(self, path, configuration, bundle):
        metadata = {key: configuration["metadata"][key] for key in ("name", "resourceVersion")}
        content = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{'Mutating' if path == MUTATING else 'Validating'}WebhookConfiguration",
            "metadata": metadata,
            "webhooks": [
                {
                    "name": webhook["name"],
                    "clientConfig": {"caBundle": _merged_ca_bundle(webhook, bundle)},
                }
                for webhook in configuration.get("webhooks", ())
            ],
        }
        if content["webhooks"]:
            self._api.apply(f"{path}/{metadata['name']}", content, "cert-manager-cainjector")


def _merged_ca_bundle(webhook, bundle):
    """The webhook's caBundle with `bundle` added. A placeholder is replaced."""
    found, new = (b64decode(each) for each in (webhook["clientConfig"].get("caBundle", ""), bundle))
    if b"BEGIN CERTIFICATE" not in found:
        return bundle
    return pki.encoded(found if new in found else found + new)


def _pair_from_secret(data):
    return pki.Pair(
        x509.load_pem_x509_certificate(b64decode(data["tls.crt"])),
        serialization.load_pem_private_key(b64decode(data["tls.key"]), None),
    )


def _new_pair(spec, ca):
    """A certificate and key for a Certificate's spec, self-signed if `ca` is None."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = spec.get("commonName", spec["secretName"])
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(ca.certificate.subject if ca else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=1))
        .not_valid_after(now + timedelta(days=90))
        .add_extension(x509.BasicConstraints(bool(spec.get("isCA")), None), critical=True)
    )
    if hosts := [x509.DNSName(host) for host in spec.get("dnsNames", ())]:
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
    return pki.Pair(builder.sign(ca.key if ca else key, hashes.SHA256()), key)
