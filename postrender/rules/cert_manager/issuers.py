"""Builds the Issuers and Certificates to add. Clusters store their names, so those never change."""

import ipaddress
from typing import Any

from postrender.analysis.certificates.issuance import GROUP
from postrender.analysis.release import Release
from postrender.kube import argo
from postrender.kube.resource import HELM_FILENAME, Edit
from postrender.rules.cert_manager.declarations import (
    MOST_HOURS,
    YEAR_HOURS,
    CannotConvert,
    Options,
)
from postrender.rules.cert_manager.sources import ServingSecret


def add_objects(release: Release, serving: list[ServingSecret], options: Options) -> list[Edit]:
    """Adds a Certificate for each serving Secret and, unless the user names an issuer, a CA.

    Raises CannotConvert if a Secret or a cert-manager object of the release has one of the names.
    """
    first = serving[0]
    wanted = []
    issuer = {"kind": options.issuer_kind, "name": options.issuer}
    if not options.issuer:
        self_signed, ca = f"{first.name}-self-signed", f"{first.certificate_name}-ca"
        issuer = {"kind": "Issuer", "name": ca}
        # The caBundle is refreshed only with the serving certificate, so a CA that is about to
        # be renewed has to outlast that.
        ca_hours = max(10 * YEAR_HOURS, *(2 * _lifetime_hours(each, options) for each in serving))
        ca_spec = {
            "isCA": True,
            "commonName": "webhook-ca",
            "secretName": ca,
            "duration": f"{ca_hours}h",
            # With the same key, a renewed CA still verifies the certificate that is being served.
            "privateKey": {"rotationPolicy": "Never"},
            "issuerRef": {"kind": "Issuer", "name": self_signed},
        }
        wanted += [
            ("Issuer", self_signed, {"selfSigned": {}}),
            ("Certificate", ca, ca_spec),
            ("Issuer", ca, {"ca": {"secretName": ca}}),
        ]
    wanted += [
        ("Certificate", each.certificate_name, _certificate_spec(each, issuer, options))
        for each in serving
    ]
    taken = {
        resource.name
        for resource in release.resources
        if resource.group == GROUP or resource.kind == "Secret"
    }
    secrets = [each.secret_name(options) for each in serving]
    for name in (*(name for _, name, _ in wanted), *secrets):
        if name in taken:
            raise CannotConvert(f"the release already has an object named {name}")
    return [_add_object(first, kind, name, spec) for kind, name, spec in wanted]


def _lifetime_hours(secret: ServingSecret, options: Options) -> int:
    """The serving certificate's lifetime in hours.

    The option `duration` wins. Otherwise it is the chart's lifetime, kept between one year and 100,
    since a server that loads the certificate only at start needs all of it.
    """
    if options.duration:
        return int(options.duration.removesuffix("h"))
    if secret.hours is not None:
        return min(max(secret.hours, YEAR_HOURS), MOST_HOURS)
    # The known certificate Jobs ask for a century or more, which no CA of the user's would outlast.
    return YEAR_HOURS if options.issuer else MOST_HOURS


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _certificate_spec(
    secret: ServingSecret, issuer: dict[str, str], options: Options
) -> dict[str, Any]:
    spec = {
        "secretName": secret.secret_name(options),
        "dnsNames": [host for host in secret.hosts if not _is_ip_address(host)],
        "ipAddresses": list(filter(_is_ip_address, secret.hosts)),
        "duration": f"{_lifetime_hours(secret, options)}h",
        "issuerRef": issuer,
    }
    return {key: value for key, value in spec.items() if value}


def _add_object(secret: ServingSecret, kind: str, name: str, spec: Any) -> Edit:
    """Adds one cert-manager object, in the server's namespace, template file and sync wave."""
    server = secret.server.resource
    # In a later wave than the server's, Argo CD would wait for a pod that waits for the Secret.
    inherited = {key: server.annotation(key).as_str() for key in (HELM_FILENAME, argo.SYNC_WAVE)}
    metadata: dict[str, Any] = {"name": name, "namespace": secret.namespace}
    if annotations := {key: value for key, value in inherited.items() if value}:
        metadata["annotations"] = annotations
    content = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec}
    return Edit("add", server.sibling(content))
