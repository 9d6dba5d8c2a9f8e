"""Tells a caBundle that holds a real CA from one that something fills at run time."""

from collections import defaultdict

from postrender.analysis.certificates import issuance
from postrender.analysis.certificates.ca_bundles import bundles
from postrender.analysis.certificates.cert_sets import rendered_with
from postrender.analysis.certificates.pem_fields import (
    certificate_values,
    is_blank,
    is_real,
)
from postrender.analysis.certificates.server_secrets import secrets_of
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field, Resource
from postrender.manifests.data import KeyPath


def is_placeholder(release: Release, bundle: Field) -> bool:
    """Blank, or a throwaway CA in a field that something else fills."""
    if is_blank(bundle):
        return True
    holder = bundle.resource
    if not is_real(bundle) or holder in release.analysis(rendered_with):
        return False
    if holder.kind in kinds.CONFIGURATIONS and holder.name in release.containers_by_configured_name:
        return True
    return issuance.shows_injector(release, holder) or bundle.path in (
        release.analysis(_beside_blanks).get(holder, ())
    )


def _beside_blanks(release: Release) -> dict[Resource, set[KeyPath]]:
    """Those whose server fills another caBundle, and its empty Secret or a CRD that it is told."""
    called = release.analysis(bundles)
    filling, told = set(), set()
    for service in filter(None, {each.service for each in called if is_blank(each.field)}):
        for server in release.backends_of(service):
            used = (each.rendered for each in secrets_of(release, server, service.namespace))
            if any(own and all(map(is_blank, certificate_values(own[0]))) for own in used):
                filling.add(service)
            told |= {(service[:2], f.value) for c in server.containers for f in c.flags.all}
    found = defaultdict(set)
    for field, to in called:
        is_told = to is not None and (to[:2], field.resource.name) in told
        if to in filling or (is_told and field.resource.kind == "CustomResourceDefinition"):
            found[field.resource].add(field.path)
    return found
