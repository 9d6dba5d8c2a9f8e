"""Which rendered Secrets and caBundles belong together, and so have to change together."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from postrender.analysis.certificates.issuance import is_injected
from postrender.analysis.certificates.pem_fields import (
    certificate_values,
    content_of,
    has_content,
    has_key,
    is_blank,
    is_ca_entry,
)
from postrender.analysis.certificates.server_secrets import serving_secrets
from postrender.analysis.certificates.unmounted_secrets import UnmountedSecrets
from postrender.analysis.endpoints import ca_bundles
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.resource import Field, Resource


class CertificateSet(NamedTuple):
    """Rendered Secrets and the caBundles that trust them. They must change together.

    `filled` are the blank caBundles into which the release copies the Secret's CA at run time.
    """

    secrets: list[Resource]
    bundles: list[Field]
    filled: tuple[Field, ...] = ()

    @property
    def authorities(self) -> list[Field]:
        """The fields that hold the CA's certificate.

        They are the caBundles, or else the Secrets' entries that are named for a CA, or else all of
        their certificate and key entries.
        """
        in_secrets = [value for secret in self.secrets for value in certificate_values(secret)]
        return self.bundles or [value for value in in_secrets if is_ca_entry(value)] or in_secrets

    @property
    def members(self) -> list[Resource]:
        """The Secrets, and the objects that hold the caBundles."""
        return list(dict.fromkeys([*self.secrets, *(field.resource for field in self.bundles)]))

    def can_freeze(self, release: Release) -> bool:
        """Whether ignoring differences can hold the set at its deployed values.

        It cannot if the set has no rendered Secret. Nor can it if a member is a hook that the host
        runs, since that is made anew whatever an ignore rule says.
        """
        recreated = release.host.runs_hooks and any(map(hooks.is_hook, self.members))
        return bool(self.secrets) and not recreated


def certificate_sets(release: Release) -> list[CertificateSet]:
    """Each group of Secrets and caBundles that share a rendered certificate."""
    with_bundles = _sets_with_bundles(release)
    grouped_secrets = {secret for cert_set in with_bundles for secret in cert_set.secrets}
    return with_bundles + _sets_without_bundles(release, grouped_secrets)


def _sets_without_bundles(release: Release, grouped_secrets: set[Resource]) -> list[CertificateSet]:
    """Rendered key pairs for a webhook's Service, where no rendered caBundle holds their CA."""
    filled: dict[Resource, list[Field]] = defaultdict(list)
    for field, service in release.analysis(ca_bundles):
        if service is None or not is_blank(field) or is_injected(field.resource):
            continue
        for secret in release.analysis(UnmountedSecrets).for_host(service) - grouped_secrets:
            filled[secret].append(field)
    return [
        CertificateSet([secret], [], tuple(filled[secret]))
        for secret in release.of_kind("Secret")
        if secret in filled
    ]


def _sets_with_bundles(release: Release) -> list[CertificateSet]:
    """The sets around rendered caBundles: linked by the same CA, or by the same server."""
    filled_bundles = [
        bundle for bundle in release.analysis(ca_bundles) if has_content(bundle.field)
    ]
    if not filled_bundles:
        return []
    groups = _DisjointSets()
    for bundle in filled_bundles:
        groups.join(bundle.field.resource, content_of(bundle.field))
        for server in release.backends_of(bundle.service):
            groups.join(bundle.field.resource, server)
    certificates = {secret: certificate_values(secret) for secret in release.of_kind("Secret")}
    certificates = {
        secret: values for secret, values in certificates.items() if any(map(has_content, values))
    }
    for secret, values in certificates.items():
        for value in filter(has_content, values):
            groups.join(secret, content_of(value))
    groups_with_bundle = {groups.root(bundle.field.resource) for bundle in filled_bundles}
    mounted = [
        secret for serving in release.analysis(serving_secrets) for secret in serving.objects
    ]
    groups_with_key = {groups.root(secret) for secret in mounted if has_key(secret)}
    complete = groups_with_key & groups_with_bundle
    links = [
        (secret, serving.server or secret)
        for serving in release.analysis(serving_secrets)
        for secret in serving.objects
        # Where a Secret holds the very CA, the server's other Secrets are for something else.
        if secret in certificates
        and has_key(secret)
        and groups.root(serving.server) not in complete
    ]
    for link in links:
        groups.join(*link)
    found: dict[Hashable, CertificateSet] = defaultdict(lambda: CertificateSet([], []))
    for bundle in filled_bundles:
        found[groups.root(bundle.field.resource)].bundles.append(bundle.field)
    for secret in certificates:
        if groups.root(secret) in found:
            found[groups.root(secret)].secrets.append(secret)
    return list(found.values())


def sets_by_member(release: Release) -> dict[Resource, CertificateSet]:
    """For each member of a set whose serving certificate comes with the render, that set."""
    sets = release.analysis(certificate_sets)
    return {
        member: cert_set for cert_set in sets if cert_set.secrets for member in cert_set.members
    }


def other_secrets_signed_by(release: Release, cert_set: CertificateSet) -> list[Resource]:
    """Other Secrets that the set's CA has signed, such as a client's certificate."""
    from postrender.analysis.certificates import x509

    trusted = [
        certificate for field in cert_set.authorities for certificate in x509.in_field(field)
    ]
    return [
        secret
        for secret in release.of_kind("Secret")
        if secret not in cert_set.secrets
        and any(
            x509.chains_to(x509.in_field(value), trusted) for value in certificate_values(secret)
        )
    ]


class _DisjointSets:
    """Union-find: `join` merges the groups of two items, and `root` identifies an item's group."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        while (parent := self._parent.get(item, item)) != item:
            self._parent[item] = self._parent.get(parent, parent)
            item = parent
        return item

    def join(self, left: Hashable, right: Hashable) -> None:
        self._parent[self.root(left)] = self.root(right)
