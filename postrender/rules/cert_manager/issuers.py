"""The Issuers and Certificates that take over. Clusters store their names, so tests pin them."""

import ipaddress
from typing import Any

from postrender.analysis.certificates.issuance import GROUP
from postrender.analysis.release import Release
from postrender.kube import argo
from postrender.kube.resource import HELM_FILENAME, Edit
from postrender.rules.cert_manager.declarations import MOST_HOURS, YEAR_HOURS, Options
from postrender.rules.cert_manager.sources import Refusal, Serving


def objects(release: Release, serving: list[Serving], options: Options) -> list[Edit]:
    first, wanted = serving[0], []
    issuer = {"kind": options.issuer_kind, "name": options.issuer}
    if not options.issuer:
        root, ca = f"{first.name}-self-signed", f"{first.certificate_name}-ca"
        issuer = {"kind": "Issuer", "name": ca}
        # The caBundle is refreshed only with the serving certificate, so a CA that is about to
        # be renewed has to outlast that.
        ca_hours = max(10 * YEAR_HOURS, *(2 * _hours(each, options) for each in serving))
        authority = {
            "isCA": True,
            "commonName": "webhook-ca",
            "secretName": ca,
            "duration": f"{ca_hours}h",
            # With the same key, a renewed CA still verifies the certificate that is being served.
            "privateKey": {"rotationPolicy": "Never"},
            "issuerRef": {"kind": "Issuer", "name": root},
        }
        wanted += [
            ("Issuer", root, {"selfSigned": {}}),
            ("Certificate", ca, authority),
            ("Issuer", ca, {"ca": {"secretName": ca}}),
        ]
    wanted += [
        ("Certificate", each.certificate_name, _spec(each, issuer, options)) for each in serving
    ]
    taken = {r.name for r in release.resources if r.group == GROUP or r.kind == "Secret"}
    secrets = [each.secret_name(options) for each in serving]
    for name in (*(name for _, name, _ in wanted), *secrets):
        if name in taken:
            raise Refusal(f"the release already has an object named {name}")
    return [_added(first, *each) for each in wanted]


def _hours(own: Serving, options: Options) -> int:
    """The serving certificate's lifetime. A server that loads it only at start needs all of it."""
    if options.duration:
        return int(options.duration.removesuffix("h"))
    if own.hours is not None:
        return min(max(own.hours, YEAR_HOURS), MOST_HOURS)
    # The known certificate Jobs ask for a century or more, which no CA of the user's would outlast.
    return YEAR_HOURS if options.issuer else MOST_HOURS


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _spec(own: Serving, issuer: dict[str, str], options: Options) -> dict[str, Any]:
    spec = {
        "secretName": own.secret_name(options),
        "dnsNames": [host for host in own.hosts if not _is_address(host)],
        "ipAddresses": list(filter(_is_address, own.hosts)),
        "duration": f"{_hours(own, options)}h",
        "issuerRef": issuer,
    }
    return {key: value for key, value in spec.items() if value}


def _added(beside: Serving, kind: str, name: str, spec: Any) -> Edit:
    server = beside.server.resource
    # In a later wave than the server's, Argo CD would wait for a pod that waits for the Secret.
    inherited = {key: server.annotation(key).as_str() for key in (HELM_FILENAME, argo.SYNC_WAVE)}
    metadata: dict[str, Any] = {"name": name, "namespace": beside.namespace}
    if annotations := {key: value for key, value in inherited.items() if value}:
        metadata["annotations"] = annotations
    content = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec}
    return Edit("add", server.sibling(content))
