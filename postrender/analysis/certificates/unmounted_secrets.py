"""Finds the certificate Secrets that a server reads or writes through the API.

No volume names such a Secret. What it holds, and what the server's roles allow, give it away.
"""

import re
from collections import defaultdict
from functools import cached_property

from postrender.analysis.certificates import pem_fields
from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.kube.resource import Resource
from postrender.kube.webhooks import ServiceRef
from postrender.kube.workloads import Workload

CERTIFICATE_WORD = r"cert(?!-manager)|tls|pki|ssl|(?<![a-z])ca(?![a-z])"
_WEBHOOK_WORD = "webhook|admission"
_WRITES = ("update", "patch")


class UnmountedSecrets:
    """Looks up a server's unmounted Secrets: by their contents, by RBAC, or else by their name."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._found: dict[tuple[Workload, str, bool], list[str]] = {}

    def of(self, server: Workload, namespace: str, *, has_other: bool) -> list[str]:
        """The names of a server's unmounted certificate Secrets.

        With `has_other`, the server has a known Secret already, so a suggestive name is not enough.
        """
        key = server, namespace, has_other
        if key not in self._found:
            names = self._by_contents(server) + self._by_rbac(server, namespace)
            if not (names or has_other):
                names = self._by_name(server, namespace)
            self._found[key] = list(dict.fromkeys(names))
        return self._found[key]

    def for_host(self, service: ServiceRef) -> set[Resource]:
        """The rendered Secrets with a key, and with a certificate for the Service's DNS name."""
        wildcard = f"*.{service.namespace}.svc"
        found = self._key_pairs.get(service.host, []) + self._key_pairs.get(wildcard, [])
        return {secret for secret in found if secret.namespace in ("", service.namespace)}

    def _by_contents(self, server: Workload) -> list[str]:
        """The Secrets whose certificate is for one of the server's Services."""
        services = self._services.get(server, ()) if self._key_pairs else ()
        return sorted(secret.name for service in services for secret in self.for_host(service))

    def _by_rbac(self, server: Workload, namespace: str) -> list[str]:
        """The empty key-pair Secrets that the server may write through `resourceNames`."""
        return [
            name
            for name in self._writable_by_name(server)
            if any(map(_is_empty_key_pair, self._release.find("Secret", name, namespace)))
        ]

    def _by_name(self, server: Workload, namespace: str) -> list[str]:
        """Secrets that the server may write, and whose name suggests a webhook's certificate.

        Only those count that are not rendered, or are rendered with no certificate in them.
        """
        release = self._release
        names = [
            name
            for name in self._writable_by_name(server)
            if re.search(CERTIFICATE_WORD, name)
            and not any(map(pem_fields.values_of, release.find("Secret", name, namespace)))
        ]
        empty = self._empty_webhook_secrets
        candidates = [*empty.get(namespace, ()), *empty.get("", ())]
        if candidates:
            permissions = release.analysis(Permissions)
            grants = permissions.grants_of(permissions.account_of(server))
            names += [
                name
                for name in candidates
                if any(grant.allows("", "secrets", _WRITES, name) for grant in grants)
            ]
        return names

    def _writable_by_name(self, server: Workload) -> list[str]:
        """The Secrets in the resourceNames of the rules that let the server write Secrets."""
        if not self._has_named_grants:
            return []
        permissions = self._release.analysis(Permissions)
        grants = permissions.grants_of(permissions.account_of(server))
        return [
            name for grant in grants if grant.allows("", "secrets", _WRITES) for name in grant.names
        ]

    @cached_property
    def _has_named_grants(self) -> bool:
        """Whether any role's text may have Secrets in `resourceNames`. This parses no role."""
        roles = self._release.of_kind("Role", "ClusterRole")
        return any(
            role.may_contain(b"resourceNames") and role.may_contain(b"secrets") for role in roles
        )

    @cached_property
    def _candidates(self) -> list[Resource]:
        """The Secrets whose text mentions a certificate."""
        words = b"cert", b"tls", b".pem", b".crt"
        return [secret for secret in self._release.of_kind("Secret") if secret.may_contain(*words)]

    @cached_property
    def _empty_webhook_secrets(self) -> dict[str, list[str]]:
        """By namespace, the names of the empty key-pair Secrets that are named for a webhook."""
        found = defaultdict(list)
        for secret in self._candidates:
            if re.search(_WEBHOOK_WORD, secret.name) and _is_empty_key_pair(secret):
                found[secret.namespace].append(secret.name)
        return found

    @cached_property
    def _key_pairs(self) -> dict[str, list[Resource]]:
        """By each DNS name of its certificate, the Secrets that hold a certificate and a key."""
        found = defaultdict(list)
        for secret in self._candidates:
            contents = (
                pem_fields.content_of(value) or b""
                for value in pem_fields.certificate_values(secret)
            )
            if pem_fields.has_key(secret) and any(
                b"BEGIN CERTIFICATE" in content for content in contents
            ):
                from postrender.analysis.certificates import x509

                for stored in x509.serving_chains(secret):
                    for name in x509.names(stored.chain[0]):
                        found[name.lower()].append(secret)
        return found

    @cached_property
    def _services(self) -> dict[Workload, list[ServiceRef]]:
        """The Services through which the API server calls each server."""
        release, found = self._release, defaultdict(list)
        called = (endpoint.service for endpoint in release.analysis(webhook_endpoints))
        for service in dict.fromkeys(filter(None, called)):
            for server in release.backends_of(service):
                found[server].append(service)
        return found


def _is_empty_key_pair(secret: Resource) -> bool:
    """Whether a Secret has an entry for a private key, and all its PEM entries are blank."""
    values = pem_fields.certificate_values(secret)
    return pem_fields.has_key(secret) and all(map(pem_fields.is_blank, values))
