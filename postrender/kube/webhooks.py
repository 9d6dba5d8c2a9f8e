"""Admission webhooks: where they are served, and which requests they intercept."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from postrender.kube import kinds, selectors
from postrender.kube.resource import Field, Resource
from postrender.kube.selectors import Selector

WRITES = ("CREATE", "UPDATE")
ANY_OPERATION = (*WRITES, "DELETE", "CONNECT")


def names_resource(pattern: str, resource: str) -> bool:
    """As the API server matches: `pods` is not `pods/exec`, and `pods/*` is both."""
    wanted, _, wanted_part = pattern.partition("/")
    parent, _, part = resource.partition("/")
    return wanted in ("*", parent) and wanted_part in ("*", part)


class RequestRule(NamedTuple):
    groups: Collection[str]
    resources: Collection[str]
    operations: Collection[str]
    scope: str = "*"

    def reaches(self, group: str, operations: Collection[str], namespaced: bool) -> bool:
        return (
            ("*" in self.groups or group in self.groups)
            and ("*" in self.operations or any(op in self.operations for op in operations))
            and self.scope in ("*", "Namespaced" if namespaced else "Cluster")
        )


class Coverage(NamedTuple):
    rules: tuple[RequestRule, ...]
    namespaces: Selector
    objects: Selector

    def intercepts(
        self,
        group: str,
        resource: str,
        operations: Collection[str] = WRITES,
        *,
        namespaced: bool = True,
    ) -> bool:
        """Whether a rule names exactly this resource or subresource. Selectors are not asked."""
        return any(
            rule.reaches(group, operations, namespaced)
            and any(names_resource(pattern, resource) for pattern in rule.resources)
            for rule in self.rules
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
        groups = {group for rule in self.rules for group in rule.groups}
        return "*" not in groups and groups.isdisjoint(kinds.BUILT_IN_GROUPS)

    @property
    def only_deletes(self) -> bool:
        return {op for rule in self.rules for op in rule.operations} == {"DELETE"}


class ServiceRef(NamedTuple):
    namespace: str
    name: str
    port: int = 443

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.name}.{self.namespace}.svc"

    @property
    def is_api_server(self) -> bool:
        """It trusts itself, so such a webhook needs no caBundle."""
        return (self.namespace, self.name) == ("default", "kubernetes")


def service_of(client: Field) -> ServiceRef | None:
    """The Service of a webhook's or a conversion's clientConfig, or of an APIService's spec."""
    service = client / "service"
    if not service:
        return None
    port = (service / "port").integer(443)
    return ServiceRef((service / "namespace").word(), (service / "name").word(), port)


def port_of(service: Resource, number: int) -> Field | None:
    ports = (service / "spec" / "ports").items()
    return next((port for port in ports if (port / "port").word() == str(number)), None)


class Webhook:
    """One entry of a rendered configuration."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.resource = field.resource
        self.name = (field / "name").word()
        self.client = field / "clientConfig"
        self.service = service_of(self.client)
        self.is_beta = self.resource.api_version.endswith("/v1beta1")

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
                (rule / "apiGroups").words(),
                (rule / "resources").words(),
                (rule / "operations").words(),
                (rule / "scope").text() or "*",
            )
            for rule in (self.field / "rules").items()
        )
        namespaces = selectors.read(self.field / "namespaceSelector")
        return Coverage(rules, namespaces, selectors.read(self.field / "objectSelector"))
