"""Finds the Secrets that hold the certificates of a release's webhook servers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from postrender.analysis.certificates import issuance
from postrender.analysis.certificates.pem_fields import (
    certificate_values,
    values_of,
)
from postrender.analysis.certificates.unmounted_secrets import CERTIFICATE_WORD, UnmountedSecrets
from postrender.analysis.endpoints import ca_bundles
from postrender.analysis.release import Release
from postrender.kube.resource import Resource
from postrender.kube.workloads import Workload

TLS_TYPE = "kubernetes.io/tls"


class WebhookSecret(NamedTuple):
    """A Secret that holds a webhook server's certificate.

    `objects` has the Secret as the release shows it: rendered or, under doctor, live. It is empty
    in a render when a Job, a controller or the user makes the Secret. `server` is None if only
    an inject-ca-from-secret annotation names it.
    """

    namespace: str
    name: str
    server: Workload | None
    mounted: bool
    objects: list[Resource]


def webhook_secrets(release: Release) -> list[WebhookSecret]:
    """The certificate Secrets of the admission webhooks' servers, and those that inject a CA."""
    found = [
        secret
        for server, namespace in release.servers.items()
        for secret in secrets_of(release, server, namespace)
    ]
    for configuration in release.configurations:
        namespace, _, name = (
            configuration.annotation(issuance.INJECT_FROM_SECRET).as_str().partition("/")
        )
        if name:
            found.append(
                WebhookSecret(namespace, name, None, False, release.find("Secret", name, namespace))
            )
    return found


def serving_secrets(release: Release) -> list[WebhookSecret]:
    """The certificate Secrets of the release's admission webhooks.

    For a release with no admission webhook, they are those of its conversion webhooks and
    APIServices.
    """
    if release.all_webhooks:
        return release.analysis(webhook_secrets)
    return [
        secret
        for service in dict.fromkeys(bundle.service for bundle in release.analysis(ca_bundles))
        if service
        for server in release.backends_of(service)
        for secret in secrets_of(release, server, service.namespace)
    ]


def secrets_of(release: Release, server: Workload, namespace: str) -> Iterator[WebhookSecret]:
    """A server's certificate Secrets: mounted, named in a setting, or read through the API."""
    cache = release.analysis(_new_cache)
    if (server, namespace) not in cache:
        cache[server, namespace] = list(_named_in_pod(release, server, namespace))
    named = cache[server, namespace]
    yield from named
    known = {secret.name for secret in named}
    for name in release.analysis(UnmountedSecrets).of(server, namespace, has_other=bool(named)):
        if name not in known:
            rendered = release.find("Secret", name, namespace)
            yield WebhookSecret(namespace, name, server, False, rendered)


def _new_cache(release: Release) -> dict[tuple[Workload, str], list[WebhookSecret]]:
    """An empty cache for `_named_in_pod`. `Release.analysis` keeps one for each release."""
    return {}


def _named_in_pod(release: Release, server: Workload, namespace: str) -> Iterator[WebhookSecret]:
    """The likely certificate Secrets that a volume, a flag or an environment variable names.

    A rendered Secret with entries is judged by their keys. Any other is judged by its name, and by
    the volume and mount paths, flag or variable that refers to it.
    """
    hints = {mount.secret: " ".join([mount.volume, *mount.paths]) for mount in server.mounts}
    mounted = set(hints)
    for container in server.containers:
        settings = {flag.name: container.setting(flag.name) for flag in container.flags.all}
        settings |= container.env_values
        for key, value in settings.items():
            if value and "secret" in key.lower() and "namespace" not in key.lower():
                hints.setdefault(value, key.lower().replace("webhook", "cert"))
    for name, hint in hints.items():
        rendered = release.find("Secret", name, namespace)
        if any(values_of(secret) for secret in rendered):
            is_for_certificate = any(certificate_values(secret) for secret in rendered)
        else:
            is_for_certificate = bool(re.search(CERTIFICATE_WORD, f"{name} {hint}".lower()))
        if is_for_certificate:
            yield WebhookSecret(namespace, name, server, name in mounted, rendered)
