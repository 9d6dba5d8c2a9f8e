"""Finds how a chart provides each certificate: its Secrets or Jobs, and who trusts it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from postrender.analysis import endpoints, routing
from postrender.analysis.certificates import cert_sets, origin, pem_fields, server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.certificates.pem_fields import content_of, is_ca_entry, is_private_key
from postrender.analysis.endpoints import CaBundle
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload
from postrender.rules.cert_manager.declarations import CannotConvert, Options

# The keys of a Secret that cert-manager writes. It has none for the CA's private key.
CERTIFICATE, KEY, CA = "tls.crt", "tls.key", "ca.crt"
# Stands for the CA's private key where a Secret's keys are mapped to cert-manager's.
_CA_KEY = "the CA's key"
_NAME_LIMIT = 253


class CertificateSource(NamedTuple):
    """Where one CA and its certificates come from today, and what trusts them.

    Either the chart renders `secrets`, or its `jobs` create the Secret `job_secret_name`. `bundles`
    are the caBundles that trust the CA, and `operators` register it themselves.
    """

    secrets: list[Resource]
    jobs: list[Workload]
    job_secret_name: str
    bundles: list[CaBundle]
    operators: list[Operator]

    @property
    def place(self) -> Field:
        """The field at which findings about this certificate are reported."""
        return self.secrets[0] / "data" if self.secrets else self.jobs[0].resource.root

    @property
    def trusting_objects(self) -> list[Resource]:
        """The objects that hold its caBundles: webhook configurations, CRDs and APIServices."""
        return list(dict.fromkeys(bundle.field.resource for bundle in self.bundles))

    @property
    def secret_names(self) -> list[str]:
        return [secret.name for secret in self.secrets] or [self.job_secret_name]


class ServingSecret(NamedTuple):
    """A certificate's Secret that a webhook server mounts.

    `keys` maps each of its keys to cert-manager's key for the same thing. `hosts` are the names
    that the certificate has to cover. `hours` is the lifetime of the chart's certificate, if the
    render shows it.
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
        """The name of the Secret that cert-manager writes, with a hash of the hosts and issuer.

        A new name replaces the pods, and a new pod cannot start before the new certificate is
        there. Under a fixed name it could load the old certificate first, and keep it for good.
        """
        issuer = [options.issuer_kind, options.issuer] if options.issuer else []
        return naming.with_digest(self.certificate_name, [sorted(self.hosts), issuer], _NAME_LIMIT)


def find(release: Release) -> list[CertificateSource]:
    """The release's certificates that the chart renders, and those that its Jobs create."""
    bundles_by_object: dict[Resource, list[CaBundle]] = defaultdict(list)
    for bundle in release.analysis(endpoints.ca_bundles):
        bundles_by_object[bundle.field.resource].append(bundle)
    rendered = []
    for certificates in release.analysis(cert_sets.certificate_sets):
        objects = dict.fromkeys(
            field.resource for field in (*certificates.bundles, *certificates.filled)
        )
        trusting = [bundle for each in objects for bundle in bundles_by_object[each]]
        if certificates.secrets:
            rendered.append(CertificateSource(certificates.secrets, [], "", trusting, []))
    return rendered + list(_made_by_jobs(release, bundles_by_object))


def _made_by_jobs(
    release: Release, bundles_by_object: dict[Resource, list[CaBundle]]
) -> Iterator[CertificateSource]:
    """A source for each Secret that Jobs create and that a webhook's server mounts.

    A Job's flag has to name the object that holds the caBundle, unless the server registers its
    webhook itself.
    """
    for name, jobs in release.analysis(origin.jobs_by_secret).items():
        configured_names = {
            flag.value
            for job in jobs
            for container in job.containers
            for flag in container.flags.all
        }
        filled = [
            bundle
            for trusting_object, bundles in bundles_by_object.items()
            if trusting_object.name in configured_names
            and any(_servers_mounting(release, bundle.service, name) for bundle in bundles)
            for bundle in bundles
        ]
        operators = [
            operator
            for operator in release.operators
            if _servers_mounting(release, operator.service, name)
        ]
        deleting_jobs = [
            job.workload
            for job in release.analysis(cert_jobs)
            if job.role == "deletes" and job.secrets == [name]
        ]
        if filled or operators:
            yield CertificateSource([], [*jobs, *deleting_jobs], name, filled, operators)


def _servers_mounting(release: Release, service: ServiceRef | None, secret: str) -> list[Workload]:
    """The workloads behind the Service that mount the Secret of this name."""
    return [
        server
        for server in routing.servers(release, service)
        if any(mount.secret == secret for mount in server.mounts)
    ]


def serving_secrets(release: Release, source: CertificateSource) -> list[ServingSecret]:
    """The source's Secrets that servers mount. Raises if cert-manager cannot replace them."""
    _require_no_hidden_hooks(release, source)
    services = [bundle.service for bundle in source.bundles] + [
        operator.service for operator in source.operators
    ]
    # By a Secret's name and namespace: each DNS name that is called, with its server.
    called: dict[tuple[str, str], dict[str, Workload]] = defaultdict(dict)
    for service in dict.fromkeys(services):
        if service is None or not kinds.is_namespace_name(service.namespace):
            raise CannotConvert(
                "one of its webhooks is not called through a Service of a known namespace"
            )
        mounted = [
            name for name in source.secret_names if _servers_mounting(release, service, name)
        ]
        if not mounted:
            raise CannotConvert(_why_not_mounted(release, source, service))
        for name in mounted:
            called[name, service.namespace][service.host] = _servers_mounting(
                release, service, name
            )[0]
    if len({namespace for _, namespace in called}) > 1:
        raise CannotConvert("its servers are in several namespaces")
    found = []
    for (name, namespace), hosts in called.items():
        rendered = [secret for secret in source.secrets if secret.name == name]
        keys, names = (
            _keys_and_hosts_from_secret(rendered[0], source)
            if rendered
            else _keys_and_hosts_from_jobs(source)
        )
        if _CA_KEY in keys.values() and not {CERTIFICATE, KEY} <= set(keys.values()):
            raise CannotConvert("the server needs the CA's key")
        if not {CERTIFICATE, KEY} <= set(keys.values()):
            raise CannotConvert(f"the Secret {name} does not hold one certificate with its key")
        all_hosts = list(dict.fromkeys([*hosts, *names]))
        hours = _lifetime_hours(rendered[0]) if rendered else None
        found.append(
            ServingSecret(name, namespace, keys, all_hosts, next(iter(hosts.values())), hours)
        )
    return found


def _why_not_mounted(release: Release, source: CertificateSource, service: ServiceRef) -> str:
    """The reason to refuse where no pod behind the Service mounts the certificate."""
    for server in release.backends_of(service):
        for used in server_secrets.secrets_of(release, server, service.namespace):
            if used.name in source.secret_names:
                return (
                    f"{server.resource.title} does not mount the Secret {used.name}, so it has to "
                    "read it by its name and its keys, which would change"
                )
    return f"no pod behind the Service {service.name} mounts the certificate"


def _lifetime_hours(secret: Resource) -> int | None:
    """The lifetime of the serving certificate in a rendered Secret, or None if it has none."""
    from postrender.analysis.certificates import x509

    for stored in x509.serving_chains(secret):
        lifetime = stored.chain[0].not_valid_after_utc - stored.chain[0].not_valid_before_utc
        # Helm reads the clock twice, so now and then a render's lifetime is a second longer.
        return math.ceil((lifetime.total_seconds() - 60) / 3600)
    return None


def _require_no_hidden_hooks(release: Release, source: CertificateSource) -> None:
    """Raises if hooks are hidden, and the chart shows signs of having certificate hooks.

    The signs are a webhook configuration with no rules, and an operator whose profile has
    `harmfulHooks`.
    """
    if release.host.shows_hooks:
        return
    is_stub = any(
        not any(webhook.coverage.rules for webhook in release.webhooks_of[configuration])
        for configuration in source.trusting_objects
        if configuration.kind in kinds.CONFIGURATIONS
    )
    if is_stub or any(operator.container.profile.harmful_hooks for operator in source.operators):
        raise CannotConvert("the chart has hooks that are hidden, and would still run")


def _keys_and_hosts_from_jobs(source: CertificateSource) -> tuple[dict[str, str], list[str]]:
    """The Secret's keys, mapped to cert-manager's, and its DNS names, from the Jobs' flags."""
    keys: dict[str, str] = {}
    hosts: list[str] = []
    for job in source.jobs:
        generators = [
            container
            for container in job.containers
            if origin.secret_made_by(container) == source.job_secret_name
        ]
        if generators and len(generators) < len(job.containers):
            raise CannotConvert(f"{job.resource.title} also does other work")
        for container in generators:
            facts = container.profile.secret
            if facts and (not facts.hosts_flag or container.flags.get(facts.hosts_flag)):
                keys[container.setting(facts.ca_flag, facts.ca)] = CA
                keys[container.setting(facts.certificate_flag, facts.certificate)] = CERTIFICATE
                keys[container.setting(facts.key_flag, facts.key)] = KEY
                hosts += filter(None, container.setting(facts.hosts_flag).split(","))
    if any("$(" in host for host in hosts):
        raise CannotConvert(
            "a name of the certificate comes from an environment variable that the render does not "
            "show"
        )
    return keys, hosts


def _keys_and_hosts_from_secret(
    secret: Resource, source: CertificateSource
) -> tuple[dict[str, str], list[str]]:
    """A rendered Secret's keys, mapped to cert-manager's, and its certificate's DNS names."""
    from postrender.analysis.certificates import x509

    values = pem_fields.values_of(secret)
    certificate_keys = {field.path[-1] for field in pem_fields.certificate_values(secret)}
    other = {field.path[-1] for field in values} - certificate_keys
    if other:
        raise CannotConvert(f"{secret.title} also holds {min(map(str, other))}")
    keys = {str(field.path[-1]): _cert_manager_key(field) for field in values}
    leaves = {content_of(field) for field in values if _cert_manager_key(field) == CERTIFICATE}
    if len(leaves) > 1:
        raise CannotConvert(f"{secret.title} holds several certificates")
    stored = [serving_chain.chain[0] for serving_chain in x509.serving_chains(secret)]
    if not stored and leaves & {content_of(bundle.field) for bundle in source.bundles}:
        raise CannotConvert("the server needs the CA's key")
    return keys, [name for leaf in stored for name in x509.names(leaf)]


def _cert_manager_key(field: Field) -> str:
    """cert-manager's key for what this value of a Secret holds, or `_CA_KEY`, which it lacks."""
    content = content_of(field) or b""
    if b"PRIVATE KEY" in content and b"BEGIN CERTIFICATE" in content:
        raise CannotConvert(f"{field.resource.title} holds a key and a certificate in one file")
    is_key = is_private_key(field)
    if is_ca_entry(field):
        return _CA_KEY if is_key else CA
    return KEY if is_key else CERTIFICATE


def new_key(secret: ServingSecret, key: str) -> str:
    """cert-manager's key in place of one that a pod reads. Raises if there is none."""
    if secret.keys.get(key) == _CA_KEY:
        raise CannotConvert("the server needs the CA's key")
    if key not in secret.keys:
        raise CannotConvert(f"a pod needs the key {key}, which cert-manager does not write")
    return secret.keys[key]
