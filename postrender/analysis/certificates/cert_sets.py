"""Which rendered Secrets and caBundles belong together, and so have to change together."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from postrender.analysis.certificates.ca_bundles import bundles
from postrender.analysis.certificates.issuance import is_injected
from postrender.analysis.certificates.pem_fields import (
    certificate_values,
    content_of,
    has_key,
    is_blank,
    is_of_the_ca,
    is_real,
)
from postrender.analysis.certificates.server_secrets import serving_secrets
from postrender.analysis.certificates.unmounted_secrets import UnmountedSecrets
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
        """Where the render holds the CA's certificate."""
        in_secrets = [value for secret in self.secrets for value in certificate_values(secret)]
        return self.bundles or [value for value in in_secrets if is_of_the_ca(value)] or in_secrets

    @property
    def members(self) -> list[Resource]:
        return list(dict.fromkeys([*self.secrets, *(field.resource for field in self.bundles)]))

    def can_freeze(self, release: Release) -> bool:
        """A hook is made anew on each upgrade, whatever an ignore rule says."""
        recreated = release.host.runs_hooks and any(map(hooks.is_hook, self.members))
        return bool(self.secrets) and not recreated


def certificate_sets(release: Release) -> list[CertificateSet]:
    with_bundles = _sets_with_bundles(release)
    taken = {secret for each in with_bundles for secret in each.secrets}
    return with_bundles + _sets_without_bundles(release, taken)


def _sets_without_bundles(release: Release, taken: set[Resource]) -> list[CertificateSet]:
    """Rendered key pairs for a webhook's Service, where no rendered caBundle holds their CA."""
    filled: dict[Resource, list[Field]] = defaultdict(list)
    for field, service in release.analysis(bundles):
        if service is None or not is_blank(field) or is_injected(field.resource):
            continue
        for secret in release.analysis(UnmountedSecrets).for_host(service) - taken:
            filled[secret].append(field)
    return [
        CertificateSet([secret], [], tuple(filled[secret]))
        for secret in release.of_kind("Secret")
        if secret in filled
    ]


def _sets_with_bundles(release: Release) -> list[CertificateSet]:
    real = [bundle for bundle in release.analysis(bundles) if is_real(bundle.field)]
    if not real:
        return []
    groups = _Groups()
    for bundle in real:
        groups.join(bundle.field.resource, content_of(bundle.field))
        for server in release.backends_of(bundle.service):
            groups.join(bundle.field.resource, server)
    holders = {s: certificate_values(s) for s in release.of_kind("Secret")}
    holders = {s: values for s, values in holders.items() if any(map(is_real, values))}
    for secret, values in holders.items():
        for value in filter(is_real, values):
            groups.join(secret, content_of(value))
    trusted = {groups.root(bundle.field.resource) for bundle in real}
    mounted = [s for used in release.analysis(serving_secrets) for s in used.rendered]
    paired = {groups.root(secret) for secret in mounted if has_key(secret)} & trusted
    links = [
        (secret, used.server or secret)
        for used in release.analysis(serving_secrets)
        for secret in used.rendered
        # Where a Secret holds the very CA, the server's other Secrets are for something else.
        if secret in holders and has_key(secret) and groups.root(used.server) not in paired
    ]
    for secret, user in links:
        groups.join(secret, user)
    found: dict[Hashable, CertificateSet] = defaultdict(lambda: CertificateSet([], []))
    for bundle in real:
        found[groups.root(bundle.field.resource)].bundles.append(bundle.field)
    for secret in holders:
        if groups.root(secret) in found:
            found[groups.root(secret)].secrets.append(secret)
    return list(found.values())


def rendered_with(release: Release) -> dict[Resource, CertificateSet]:
    """For each member of a set whose serving certificate comes with the render, that set."""
    sets = release.analysis(certificate_sets)
    return {member: each for each in sets if each.secrets for member in each.members}


def dependants(release: Release, own: CertificateSet) -> list[Resource]:
    """Other Secrets that the set's CA has signed, such as a client's certificate."""
    from postrender.analysis.certificates import x509

    trusted = [each for field in own.authorities for each in x509.in_field(field)]
    return [
        secret
        for secret in release.of_kind("Secret")
        if secret not in own.secrets
        and any(x509.chains_to(x509.in_field(v), trusted) for v in certificate_values(secret))
    ]


class _Groups:
    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        while (parent := self._parent.get(item, item)) != item:
            self._parent[item] = self._parent.get(parent, parent)
            item = parent
        return item

    def join(self, left: Hashable, right: Hashable) -> None:
        self._parent[self.root(left)] = self.root(right)
