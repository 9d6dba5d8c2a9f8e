"""Tells a caBundle that holds a real CA from one that something fills at run time."""

from collections import defaultdict

from postrender.analysis.certificates import issuance
from postrender.analysis.certificates.cert_sets import sets_by_member
from postrender.analysis.certificates.pem_fields import certificate_values, has_content, is_blank
from postrender.analysis.certificates.server_secrets import secrets_of
from postrender.analysis.endpoints import ca_bundles
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.manifests.data import KeyPath


def is_placeholder(release: Release, bundle: Field) -> bool:
    """Whether a caBundle is blank, or holds a throwaway CA that is replaced at run time.

    A CA counts as throwaway if no rendered Secret belongs with it, and the render shows what
    replaces it: a container that is passed the webhook configuration's name, an injector, or the
    server itself.
    """
    if is_blank(bundle):
        return True
    holder = bundle.resource
    if not has_content(bundle) or holder in release.analysis(sets_by_member):
        return False
    if holder.kind in kinds.CONFIGURATIONS and holder.name in release.containers_by_configured_name:
        return True
    return issuance.shows_injector(release, holder) or bundle.path in (
        release.analysis(_filled_by_their_server).get(holder, ())
    )


def _filled_by_their_server(release: Release) -> dict[Resource, set[KeyPath]]:
    """By object, the paths of the caBundles that the webhook's server fills at run time.

    The evidence is that the server has a blank caBundle, and also either has an empty certificate
    Secret or has a flag that names the CRD which holds the field.
    """
    all_bundles = release.analysis(ca_bundles)
    with_empty_secret: set[ServiceRef] = set()
    flag_values: dict[ServiceRef, set[str | None]] = defaultdict(set)
    for service in {bundle.service for bundle in all_bundles if is_blank(bundle.field)}:
        if service is None:
            continue
        for server in release.backends_of(service):
            for secret in secrets_of(release, server, service.namespace):
                if secret.objects and all(map(is_blank, certificate_values(secret.objects[0]))):
                    with_empty_secret.add(service)
            for container in server.containers:
                flag_values[service.without_port] |= {flag.value for flag in container.flags.all}
    found = defaultdict(set)
    for field, service in all_bundles:
        holder = field.resource
        is_named = service is not None and holder.name in flag_values[service.without_port]
        if service in with_empty_secret or (is_named and holder.kind == kinds.CRD):
            found[holder].add(field.path)
    return found
