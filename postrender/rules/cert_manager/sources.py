"""How a chart supplies a certificate today: which Secrets, who makes them, and who trusts them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from postrender.analysis import routing
from postrender.analysis.certificates import (
    ca_bundles,
    cert_sets,
    origin,
    pem_fields,
    server_secrets,
)
from postrender.analysis.certificates.ca_bundles import CaBundle
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.certificates.pem_fields import content_of, is_of_the_ca, is_private_key
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload
from postrender.rules.cert_manager.declarations import Options

CERTIFICATE, KEY, CA = "tls.crt", "tls.key", "ca.crt"
_CA_KEY = "the CA's key"
_NAME_LIMIT = 253


class Refusal(Exception):
    """Why a supply cannot be handed over, as the end of a sentence."""


class CertificateSource(NamedTuple):
    """It has rendered `secrets`, or else `jobs` that make the Secret named `made`."""

    secrets: list[Resource]
    jobs: list[Workload]
    made: str
    bundles: list[CaBundle]
    operators: list[Operator]

    @property
    def place(self) -> Field:
        return self.secrets[0] / "data" if self.secrets else self.jobs[0].resource.root

    @property
    def holders(self) -> list[Resource]:
        return list(dict.fromkeys(bundle.field.resource for bundle in self.bundles))

    @property
    def names(self) -> list[str]:
        return [secret.name for secret in self.secrets] or [self.made]


class Serving(NamedTuple):
    """A Secret that a server mounts. `keys` maps each of its keys to cert-manager's.

    `hours` is the lifetime of the chart's certificate, if the render shows it.
    """

    name: str
    namespace: str
    keys: dict[str, str]
    hosts: list[str]
    server: Workload
    hours: int | None

    @property
    def certificate_name(self) -> str:
        return f"{self.name}-issued"

    def secret_name(self, options: Options) -> str:
        """The Secret that cert-manager writes. Other DNS names, or another issuer, give another.

        That replaces the pods, and a new pod cannot start before the new certificate is there.
        Under one name it could load the old certificate first, and keep it for good.
        """
        issuer = [options.issuer_kind, options.issuer] if options.issuer else []
        return naming.with_digest(self.certificate_name, [sorted(self.hosts), issuer], _NAME_LIMIT)


def find(release: Release) -> list[CertificateSource]:
    by_holder: dict[Resource, list[CaBundle]] = defaultdict(list)
    for bundle in release.analysis(ca_bundles.bundles):
        by_holder[bundle.field.resource].append(bundle)
    rendered = []
    for own in release.analysis(cert_sets.certificate_sets):
        holders = dict.fromkeys(field.resource for field in (*own.bundles, *own.filled))
        trusting = [bundle for holder in holders for bundle in by_holder[holder]]
        if own.secrets:
            rendered.append(CertificateSource(own.secrets, [], "", trusting, []))
    return rendered + list(_made_by_jobs(release, by_holder))


def _made_by_jobs(
    release: Release, by_holder: dict[Resource, list[CaBundle]]
) -> Iterator[CertificateSource]:
    for name, own in release.analysis(origin.made_by_jobs).items():
        told = {flag.value for job in own for c in job.containers for flag in c.flags.all}
        filled = [
            bundle
            for holder, bundles in by_holder.items()
            if holder.name in told and any(_mounts(release, b.service, name) for b in bundles)
            for bundle in bundles
        ]
        operators = [op for op in release.operators if _mounts(release, op.service, name)]
        cleaners = [
            job.workload
            for job in release.analysis(cert_jobs)
            if job.role == "deletes" and job.secrets == [name]
        ]
        if filled or operators:
            yield CertificateSource([], [*own, *cleaners], name, filled, operators)


def _mounts(release: Release, service: ServiceRef | None, secret: str) -> list[Workload]:
    return [
        w for w in routing.servers(release, service) if any(m.secret == secret for m in w.mounts)
    ]


def serving(release: Release, supply: CertificateSource) -> list[Serving]:
    _require_sight(release, supply)
    services = [b.service for b in supply.bundles] + [op.service for op in supply.operators]
    called: dict[tuple[str, str], dict[str, Workload]] = defaultdict(dict)
    for service in dict.fromkeys(services):
        if service is None or not kinds.is_namespace_name(service.namespace):
            raise Refusal(
                "one of its webhooks is not called through a Service of a known namespace"
            )
        mounted = [name for name in supply.names if _mounts(release, service, name)]
        if not mounted:
            raise Refusal(_why_not_mounted(release, supply, service))
        for name in mounted:
            called[name, service.namespace][service.host] = _mounts(release, service, name)[0]
    if len({namespace for _, namespace in called}) > 1:
        raise Refusal("its servers are in several namespaces")
    found = []
    for (name, namespace), hosts in called.items():
        rendered = [secret for secret in supply.secrets if secret.name == name]
        keys, names = _of_secret(rendered[0], supply) if rendered else _of_jobs(supply)
        if _CA_KEY in keys.values() and not {CERTIFICATE, KEY} <= set(keys.values()):
            raise Refusal("the server needs the CA's key")
        if not {CERTIFICATE, KEY} <= set(keys.values()):
            raise Refusal(f"the Secret {name} does not hold one certificate with its key")
        own = list(dict.fromkeys([*hosts, *names]))
        hours = _lifetime_hours(rendered[0]) if rendered else None
        found.append(Serving(name, namespace, keys, own, next(iter(hosts.values())), hours))
    return found


def _why_not_mounted(release: Release, supply: CertificateSource, service: ServiceRef) -> str:
    for server in release.backends_of(service):
        for used in server_secrets.secrets_of(release, server, service.namespace):
            if used.name in supply.names:
                return (
                    f"{server.resource.title} does not mount the Secret {used.name}, so it has to "
                    "read it by its name and its keys, which would change"
                )
    return f"no pod behind the Service {service.name} mounts the certificate"


def _lifetime_hours(secret: Resource) -> int | None:
    from postrender.analysis.certificates import x509

    for stored in x509.serving_chains(secret):
        lifetime = stored.chain[0].not_valid_after_utc - stored.chain[0].not_valid_before_utc
        # Helm reads the clock twice, so now and then a render's lifetime is a second longer.
        return math.ceil((lifetime.total_seconds() - 60) / 3600)
    return None


def _require_sight(release: Release, supply: CertificateSource) -> None:
    if release.host.shows_hooks:
        return
    is_stub = any(
        not any(webhook.coverage.rules for webhook in release.webhooks_of[holder])
        for holder in supply.holders
        if holder.kind in kinds.CONFIGURATIONS
    )
    if is_stub or any(op.container.profile.harmful_hooks for op in supply.operators):
        raise Refusal("the chart has hooks that are hidden, and would still run")


def _of_jobs(supply: CertificateSource) -> tuple[dict[str, str], list[str]]:
    keys: dict[str, str] = {}
    hosts: list[str] = []
    for job in supply.jobs:
        own = [c for c in job.containers if origin.secret_made_by(c) == supply.made]
        if own and len(own) < len(job.containers):
            raise Refusal(f"{job.resource.title} also does other work")
        for container in own:
            facts = container.profile.secret
            if facts and (not facts.hosts_flag or container.flags.get(facts.hosts_flag)):
                keys[container.setting(facts.ca_flag, facts.ca)] = CA
                keys[container.setting(facts.certificate_flag, facts.certificate)] = CERTIFICATE
                keys[container.setting(facts.key_flag, facts.key)] = KEY
                hosts += filter(None, container.setting(facts.hosts_flag).split(","))
    if any("$(" in host for host in hosts):
        raise Refusal(
            "a name of the certificate comes from a variable that the render does not show"
        )
    return keys, hosts


def _of_secret(secret: Resource, supply: CertificateSource) -> tuple[dict[str, str], list[str]]:
    from postrender.analysis.certificates import x509

    values = pem_fields.values_of(secret)
    if other := {f.path[-1] for f in values} - {
        f.path[-1] for f in pem_fields.certificate_values(secret)
    }:
        raise Refusal(f"{secret.title} also holds {min(map(str, other))}")
    keys = {str(field.path[-1]): _role(field) for field in values}
    leaves = {content_of(field) for field in values if _role(field) == CERTIFICATE}
    if len(leaves) > 1:
        raise Refusal(f"{secret.title} holds several certificates")
    stored = [held.chain[0] for held in x509.serving_chains(secret)]
    if not stored and leaves & {content_of(bundle.field) for bundle in supply.bundles}:
        raise Refusal("the server needs the CA's key")
    return keys, [name for leaf in stored for name in x509.names(leaf)]


def _role(field: Field) -> str:
    content = content_of(field) or b""
    if b"PRIVATE KEY" in content and b"BEGIN CERTIFICATE" in content:
        raise Refusal(f"{field.resource.title} holds a key and a certificate in one file")
    is_key = is_private_key(field)
    if is_of_the_ca(field):
        return _CA_KEY if is_key else CA
    return KEY if is_key else CERTIFICATE


def new_key(own: Serving, key: str) -> str:
    if own.keys.get(key) == _CA_KEY:
        raise Refusal("the server needs the CA's key")
    if key not in own.keys:
        raise Refusal(f"a pod needs the key {key}, which cert-manager does not write")
    return own.keys[key]
