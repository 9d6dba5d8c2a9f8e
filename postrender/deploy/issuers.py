"""Reads the cert-manager issuer that the user has named, so that a typo stops the deploy."""

from collections.abc import Mapping
from typing import Any

from postrender.analysis import endpoints
from postrender.analysis.certificates import issuance
from postrender.analysis.live import Live
from postrender.analysis.release import Release
from postrender.cluster.connection import ApiResource, Connection
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import ObjectRef
from postrender.rules.cert_manager.declarations import ID, Options
from postrender.schemas.declared import build


def with_named_issuer(
    connection: Connection, live: Live, release: Release, options: Mapping[str, Mapping[str, Any]]
) -> Live:
    """Adds the issuer to the live objects. Its kind counts as read only if the cluster answered."""
    rule_options = build(Options, options.get(ID, {}))
    if not rule_options.issuer or not live.cluster.has_cert_manager:
        return live
    kind, is_namespaced = rule_options.issuer_kind, rule_options.issuer_kind == "Issuer"
    collection = ApiResource(f"{issuance.GROUP}/v1", kind, f"{kind.lower()}s", is_namespaced)
    services = [bundle.service for bundle in release.analysis(endpoints.ca_bundles)]
    services += [operator.service for operator in release.operators]
    namespaces = {each.namespace if is_namespaced else "" for each in services if each}
    try:
        found = [
            issuer
            for namespace in sorted(namespaces)
            for issuer in ObjectRef(collection, namespace, rule_options.issuer).fetch(connection)
        ]
    except ApiError:
        # Many who may use a ClusterIssuer may not read it, and that is no evidence against it.
        return live
    objects = live.cluster.objects.after([*live.cluster.objects.resources, *found])
    return live._replace(
        cluster=live.cluster._replace(objects=objects, kinds_read=live.cluster.kinds_read | {kind})
    )
