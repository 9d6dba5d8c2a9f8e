"""Where a release keeps its webhook certificates: caBundles, Secrets, and which belong together."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from postrender.analysis import issuance
from postrender.analysis.callees import callees
from postrender.analysis.issuance import is_injected
from postrender.analysis.pem_fields import (
    certificate_values,
    content_of,
    has_key,
    is_blank,
    is_of_the_ca,
    is_real,
    values_of,
)
from postrender.analysis.release import Release
from postrender.analysis.unmounted_secrets import CERTIFICATE_WORD, UnmountedSecrets
from postrender.kube import hooks, kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload
from postrender.manifests.data import KeyPath

TLS_TYPE = "kubernetes.io/tls"


class Bundle(NamedTuple):
    field: Field
    service: ServiceRef | None


def bundles(release: Release) -> list[Bundle]:
    return [Bundle(c.bundle, c.service) for c in release.analysis(callees) if c.is_verified]


class WebhookSecret(NamedTuple):
    """`rendered` is empty when a Job, a controller or the user makes the Secret."""

    namespace: str
    name: str
    server: Workload | None
    mounted: bool
    rendered: list[Resource]


def webhook_secrets(release: Release) -> list[WebhookSecret]:
    found = [
        secret
        for server, namespace in release.servers.items()
        for secret in secrets_of(release, server, namespace)
    ]
    for configuration in release.configurations:
        namespace, _, name = (
            configuration.annotation(issuance.INJECT_FROM_SECRET).word().partition("/")
        )
        if name:
            found.append(
                WebhookSecret(namespace, name, None, False, release.find("Secret", name, namespace))
            )
    return found


def serving_secrets(release: Release) -> list[WebhookSecret]:
    """The webhooks' Secrets or, where there is no admission webhook, those of the other servers."""
    if release.webhooks or release.operators:
        return release.analysis(webhook_secrets)
    return [
        secret
        for service in dict.fromkeys(bundle.service for bundle in release.analysis(bundles))
        if service
        for server in release.behind(service)
        for secret in secrets_of(release, server, service.namespace)
    ]


def secrets_of(release: Release, server: Workload, namespace: str) -> Iterator[WebhookSecret]:
    """A server's certificate Secrets: those that it mounts, is told of, or gets through the API."""
    named = list(_named_in_pod(release, server, namespace))
    yield from named
    known = {secret.name for secret in named}
    for name in release.analysis(UnmountedSecrets).of(server, namespace, has_other=bool(named)):
        if name not in known:
            rendered = release.find("Secret", name, namespace)
            yield WebhookSecret(namespace, name, server, False, rendered)


def _named_in_pod(release: Release, server: Workload, namespace: str) -> Iterator[WebhookSecret]:
    """The Secrets that a volume, a flag or an environment variable names, if they look fitting."""
    hints = {mount.secret: " ".join([mount.volume, *mount.paths]) for mount in server.mounts}
    mounted = set(hints)
    for container in server.containers:
        settings = {flag.name: container.setting(flag.name) for flag in container.flags.all}
        settings |= container.environment
        for key, value in settings.items():
            if value and "secret" in key.lower() and "namespace" not in key.lower():
                hints.setdefault(value, key.lower().replace("webhook", "cert"))
    for name, hint in hints.items():
        rendered = release.find("Secret", name, namespace)
        if any(values_of(secret) for secret in rendered):
            fits = any(certificate_values(secret) for secret in rendered)
        else:
            fits = bool(re.search(CERTIFICATE_WORD, f"{name} {hint}".lower()))
        if fits:
            yield WebhookSecret(namespace, name, server, name in mounted, rendered)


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
        for server in release.behind(bundle.service):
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
    from postrender.analysis import x509

    trusted = [each for field in own.authorities for each in x509.in_field(field)]
    return [
        secret
        for secret in release.of_kind("Secret")
        if secret not in own.secrets
        and any(x509.chains_to(x509.in_field(v), trusted) for v in certificate_values(secret))
    ]


def is_placeholder(release: Release, bundle: Field) -> bool:
    """Blank, or a throwaway CA in a field that something else fills."""
    if is_blank(bundle):
        return True
    holder = bundle.resource
    if not is_real(bundle) or holder in release.analysis(rendered_with):
        return False
    if holder.kind in kinds.CONFIGURATIONS and holder.name in release.told:
        return True
    return issuance.shows_injector(release, holder) or bundle.path in (
        release.analysis(_beside_blanks).get(holder, ())
    )


def _beside_blanks(release: Release) -> dict[Resource, set[KeyPath]]:
    """Those whose server fills another caBundle, and its empty Secret or a CRD that it is told."""
    called = release.analysis(bundles)
    filling, told = set(), set()
    for service in filter(None, {each.service for each in called if is_blank(each.field)}):
        for server in release.behind(service):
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
