"""Admission webhooks: where they are served, and which requests they intercept."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from postrender.kube import kinds, selectors
from postrender.kube.resource import Field, Resource
from postrender.kube.selectors import Selector
from postrender.manifests import data

WRITES = ("CREATE", "UPDATE")
ANY_OPERATION = (*WRITES, "DELETE", "CONNECT")


def names_resource(pattern: str, resource: str) -> bool:
    """Whether a pattern in a webhook's `resources` matches a resource or a subresource.

    As in the API server, `pods` does not match `pods/exec`, and `pods/*` matches both.
    """
    wanted, _, wanted_part = pattern.partition("/")
    parent, _, part = resource.partition("/")
    return wanted in ("*", parent) and wanted_part in ("*", part)


class RequestRule(NamedTuple):
    """One entry of a webhook's `rules`."""

    groups: Collection[str]
    resources: Collection[str]
    operations: Collection[str]
    scope: str = "*"

    def reaches(self, group: str, operations: Collection[str], namespaced: bool) -> bool:
        """Whether the rule matches this API group, scope and any of the operations."""
        return (
            ("*" in self.groups or group in self.groups)
            and ("*" in self.operations or any(map(self.operations.__contains__, operations)))
            and self.scope in ("*", "Namespaced" if namespaced else "Cluster")
        )


class Coverage:
    """The requests that a webhook intercepts: its rules, namespaceSelector and objectSelector."""

    def __init__(
        self, rules: tuple[RequestRule, ...], namespaces: Selector, objects: Selector
    ) -> None:
        self.rules = rules
        self.namespaces = namespaces
        self.objects = objects
        self.groups = {group for rule in rules for group in rule.groups}

    def names_group(self, group: str) -> bool:
        """Whether any rule matches this API group."""
        return group in self.groups or "*" in self.groups

    def intercepts(
        self,
        group: str,
        resource: str,
        operations: Collection[str] = WRITES,
        *,
        namespaced: bool = True,
    ) -> bool:
        """Whether a rule matches any of the operations on this resource or subresource.

        Wildcards count, and `pods` does not match `pods/exec`. The selectors are not checked.
        """
        return any(
            names_resource(pattern, resource)
            for rule in self.rules
            if rule.reaches(group, operations, namespaced)
            for pattern in rule.resources
        )

    def touches(self, group: str, resource: str) -> bool:
        """Whether any request to a namespaced resource, or to a part of it, is intercepted."""
        return any(
            rule.reaches(group, ANY_OPERATION, True)
            and any(pattern.partition("/")[0] in ("*", resource) for pattern in rule.resources)
            for rule in self.rules
        )

    @property
    def is_custom_only(self) -> bool:
        """Whether the rules match only the API groups of custom resources."""
        return "*" not in self.groups and self.groups.isdisjoint(kinds.BUILT_IN_GROUPS)

    @property
    def only_deletes(self) -> bool:
        """Whether DELETE is the only operation in the rules."""
        return {op for rule in self.rules for op in rule.operations} == {"DELETE"}


class WebhookKey(NamedTuple):
    """Identifies a webhook across revisions, even if postrender renames its configuration."""

    configuration: str  # The name that the chart gives the webhook configuration.
    webhook: str  # Empty for the webhooks that an operator registers itself.


class ServiceRef(NamedTuple):
    """The Service and port that the API server calls."""

    namespace: str
    name: str
    port: int = 443

    @property
    def without_port(self) -> "ServiceRef":
        """The same Service with the default port, for comparing Services whatever their ports."""
        return ServiceRef(self.namespace, self.name)

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.name}.{self.namespace}.svc"

    @property
    def is_api_server(self) -> bool:
        """Whether this is the API server's own Service, for which it needs no caBundle."""
        return (self.namespace, self.name) == ("default", "kubernetes")


def service_of(client: Field) -> ServiceRef | None:
    """The Service of a webhook's or a conversion's clientConfig, or of an APIService's spec."""
    service = client / "service"
    if not service:
        return None
    port = (service / "port").integer(443)
    return ServiceRef(service.as_str("namespace"), service.as_str("name"), port)


def port_of(service: Resource, number: int) -> Field | None:
    """The TCP entry of a Service's `ports` with this number. A UDP one may have the same."""
    ports = (service / "spec" / "ports").items()
    tcp_ports = (port for port in ports if port.as_str("protocol") in ("", "TCP"))
    return next((port for port in tcp_ports if port.as_str("port") == str(number)), None)


class AdmissionWebhook(ABC):
    """An admission webhook of a release, whether the chart renders it or an operator registers it.

    A rendered one is a `Webhook`, and its settings are fields. A self-registered one is an
    `Operator`, and its settings are flags. Code that only reads a webhook takes this class. Code
    that edits one needs the subclass.

    `resource` is the object with those settings: the webhook configuration, or the operator's
    workload. `service` is None for a webhook that is called by URL.
    """

    resource: Resource
    service: ServiceRef | None

    @property
    @abstractmethod
    def key(self) -> WebhookKey:
        """What identifies the webhook from one revision to the next."""

    @property
    @abstractmethod
    def aliases(self) -> list[str]:
        """Every name that a user may call it by: its own, and its configuration's old and new."""

    @property
    @abstractmethod
    def is_mutating(self) -> bool:
        """Whether it may change the objects that it admits."""

    @property
    @abstractmethod
    def fails_closed(self) -> bool:
        """Whether requests are rejected while its server is down."""

    @property
    @abstractmethod
    def coverage(self) -> Coverage:
        """The requests that an outage of its server affects."""


class Webhook(AdmissionWebhook):
    """One entry in the `webhooks` of a webhook configuration, with its API version's defaults."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.resource = field.resource
        self.name = field.as_str("name")
        self.client = field / "clientConfig"
        self.service = service_of(self.client)
        self.is_beta = self.resource.api_version.endswith("/v1beta1")

    @property
    def key(self) -> WebhookKey:
        return WebhookKey(self.resource.original_name, self.name)

    @property
    def aliases(self) -> list[str]:
        return [self.name, self.resource.name, self.resource.original_name]

    @property
    def is_mutating(self) -> bool:
        return self.resource.kind == kinds.MUTATING

    @property
    def timeout(self) -> int:
        return (self.field / "timeoutSeconds").integer(30 if self.is_beta else 10)

    @property
    def match_policy(self) -> str:
        return (self.field / "matchPolicy").text() or ("Exact" if self.is_beta else "Equivalent")

    @property
    def fails_closed(self) -> bool:
        default = "Ignore" if self.is_beta else "Fail"
        return (self.field / "failurePolicy").choice("Fail", "Ignore", default=default) == "Fail"

    @cached_property
    def coverage(self) -> Coverage:
        rules = tuple(
            RequestRule(
                rule.as_str_list("apiGroups"),
                rule.as_str_list("resources"),
                rule.as_str_list("operations"),
                (rule / "scope").text() or "*",
            )
            for rule in (self.field / "rules").items()
        )
        namespaces = selectors.read(self.field / "namespaceSelector")
        return Coverage(rules, namespaces, selectors.read(self.field / "objectSelector"))


def same_field(field: Field, other: Resource | None) -> Field | None:
    """The same field in another version of its resource. Webhooks are matched by name."""
    if other is None:
        return None
    place, steps = other.root, field.path
    if steps[0] == "webhooks":
        _, index, *inner_steps = steps
        name = data.get(field.resource.data, ("webhooks", index, "name"))
        webhooks = (other / "webhooks").items()
        found = [webhook for webhook in webhooks if (webhook / "name").value == name]
        if not found:
            return None
        place, steps = found[0], tuple(inner_steps)
    for step in steps:
        place /= str(step)
    return place
