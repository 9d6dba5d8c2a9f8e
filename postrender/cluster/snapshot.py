"""The live objects that bear on webhooks, as a Release, with a record of what could not be read."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from postrender.analysis import cycles
from postrender.analysis.certificates import issuance, server_secrets
from postrender.analysis.certificates.issuance import INJECT_FROM
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.endpoints import WebhookEndpoint, webhook_endpoints
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.cluster import builtin, reader
from postrender.cluster.connection import ApiResource, Connection, Object
from postrender.cluster.helm_history import History, read_history
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import ObjectRef
from postrender.kube import kinds
from postrender.kube.host import Host
from postrender.kube.managers import ReleaseRef, owner_of
from postrender.kube.resource import Resource
from postrender.kube.workloads import Workload
from postrender.profiles.matching import Profiles

_CALLERS = (*builtin.CONFIGURATIONS, builtin.DEFINITIONS, builtin.API_SERVICES)
_ROUTES = (builtin.SERVICES, builtin.ENDPOINT_SLICES)
_BESIDE_SERVERS = (*_ROUTES, builtin.JOBS, builtin.CERTIFICATES, builtin.BUDGETS)
_EVENTS = builtin.collection("v1", "Event")


class Snapshot(NamedTuple):
    """`namespace` narrows what is examined. `holding` and `events` remember later reads."""

    connection: Connection
    namespace: str
    release: Release
    unread: dict[ObjectRef, ApiError]
    histories: dict[ReleaseRef, History]
    unread_histories: dict[ReleaseRef, ApiError]
    holding: dict[str, set[str]]
    events: dict[str, list[Object]]

    @property
    def endpoints(self) -> list[WebhookEndpoint]:
        return [
            c
            for c in self.release.analysis(webhook_endpoints)
            if c.is_called and self._is_chosen(c)
        ]

    @property
    def operators(self) -> list[Operator]:
        """Those in the examined namespace, and those elsewhere that serve one of its webhooks."""
        homes = {self.namespace, *_homes(self)}
        operators = self.release.operators
        return [op for op in operators if not self.namespace or op.resource.namespace in homes]

    def _is_chosen(self, endpoint: WebhookEndpoint) -> bool:
        """Whether it is served from the examined namespace, or was installed from there."""
        service = endpoint.service
        if self.namespace in (
            "",
            _installed_from(endpoint.resource),
            service and service.namespace,
        ):
            return True
        # An operator's webhook configuration that another install has taken is that install's.
        return any(
            operator.resource.namespace == self.namespace
            and (service is None or operator.service.host == service.host)
            for operator in self.registrars(endpoint)
        )

    def was_read(self, collection: ApiResource, namespace: str = "", name: str = "") -> bool:
        return not any(
            query.collection == collection
            and query.namespace in ("", namespace)
            and query.name in ("", name)
            for query in self.unread
        )

    def knows_workloads(self, namespace: str) -> bool:
        return all(self.was_read(kind, namespace) for kind in builtin.WORKLOADS)

    def namespaces_holding(self, definition: str) -> set[str]:
        """Where objects of a CRD exist. It is read on demand, and may be an `ApiError`."""
        if definition not in self.holding:
            items: Iterable[Object] = ()
            if found := self.connection.get(builtin.DEFINITIONS, "", definition):
                spec = found["spec"]
                stored = next(version for version in spec["versions"] if version["storage"])
                items = self.connection.each(builtin.custom(spec, stored), only_metadata=True)
            self.holding[definition] = {i["metadata"].get("namespace", "") for i in items} - {""}
        return self.holding[definition]

    def warnings_about(self, resource: Resource) -> list[Object]:
        """Its Warning events. They are read on demand, and there are none if that is forbidden."""
        home = resource.namespace
        if home not in self.events:
            self.events[home] = []
            with suppress(ApiError):
                listed = self.connection.each(_EVENTS, home)
                self.events[home] = [event for event in listed if event.get("type") == "Warning"]
        uid = resource.as_str("metadata", "uid")
        return [event for event in self.events[home] if event["involvedObject"].get("uid") == uid]

    def history_of(self, resource: Resource) -> History | None:
        return self.histories.get(owner_of(resource))

    def history_behind(self, endpoint: WebhookEndpoint) -> History | None:
        """Of its own release, or else of its server's."""
        owned = [endpoint.resource, *(server.resource for server in self.servers(endpoint))]
        return next(filter(None, map(self.history_of, owned)), None)

    def registrars(self, endpoint: WebhookEndpoint) -> list[Operator]:
        """The operators whose flags name the webhook's configuration."""
        operators = self.release.operators if endpoint.webhook else []
        return [operator for operator in operators if operator.name == endpoint.resource.name]

    def servers(self, endpoint: WebhookEndpoint) -> list[Workload]:
        """Both the pods and what runs them. Where no Service selects any, their flags tell."""
        service = endpoint.service
        if selected := self.release.backends_of(service):
            return selected
        told = [operator.workload for operator in self.registrars(endpoint)]
        named = (
            c.workload
            for c in self.release.containers_by_configured_name.get(endpoint.resource.name, ())
        )
        told += dict.fromkeys(workload for workload in named if not workload.is_job)
        return [server for server in told if not service or server.namespace == service.namespace]

    def secrets(self, endpoint: WebhookEndpoint) -> list[WebhookSecret]:
        used = {
            secret.name: secret
            for server in (self.servers(endpoint) if endpoint.is_verified else [])
            for secret in server_secrets.secrets_of(self.release, server, server.namespace)
        }
        return list(used.values())

    def issued(self, endpoint: WebhookEndpoint) -> list[Resource]:
        """cert-manager's Certificates for the server's Secrets, or for the caBundle."""
        found = [
            c
            for used in self.secrets(endpoint)
            for c in issuance.certificates_for_secret(self.release, *used[:2])
        ]
        injected = issuance.injected_certificate(self.release, endpoint.resource)
        return list(dict.fromkeys([*found, injected] if injected else found))


def take(connection: Connection, namespace: str, profiles: Profiles) -> Snapshot:
    """Each round reads what the last one has shown to matter."""
    host = Host(kubectl_flags=tuple(connection.kubectl.flags))
    found = Snapshot(connection, namespace, Release([], "", host, profiles), {}, {}, {}, {}, {})
    workloads = [ObjectRef(kind, namespace) for kind in builtin.WORKLOADS]
    found = _with(found, [*map(ObjectRef, _CALLERS), *workloads])
    found = _with(found, _surroundings(found) if found.endpoints else [])
    if namespace:
        found = _with(found, _servers_elsewhere(found))
        found = _with(found, _ring_members(found))
    # Only the Secrets that look like a server's certificate are ever read.
    secrets = {used[:2] for endpoint in found.endpoints for used in found.secrets(endpoint)}
    return _with_histories(_with(found, [ObjectRef(builtin.SECRETS, *p) for p in sorted(secrets)]))


def _installed_from(resource: Resource) -> str:
    """The namespace of the Helm release, or the destination of the Argo CD app, that owns it."""
    # APP:GROUP/KIND:NAMESPACE/NAME, where a cluster-scoped object has the app's destination.
    tracked = resource.annotation("argocd.argoproj.io/tracking-id").as_str().split(":")
    return owner_of(resource)[1] or (tracked[2].partition("/")[0] if len(tracked) > 2 else "")


def _homes(found: Snapshot) -> set[str]:
    return {endpoint.service.namespace for endpoint in found.endpoints if endpoint.service}


def _servers_elsewhere(found: Snapshot) -> list[ObjectRef]:
    """The workloads behind the webhooks that point out of the examined namespace."""
    homes = _homes(found) - {found.namespace}
    return [ObjectRef(kind, home) for home in sorted(homes) for kind in builtin.WORKLOADS]


def _surroundings(found: Snapshot) -> list[ObjectRef]:
    homes = _homes(found)
    sources = [endpoint.resource.annotation(INJECT_FROM).as_str() for endpoint in found.endpoints]
    owners = {found.namespace or owner_of(endpoint.resource)[1] for endpoint in found.endpoints}
    issuing = {source.partition("/")[0] for source in sources if "/" in source}
    watched = {operator.watched_namespace_flag.value for operator in found.release.operators}
    gating = {s.namespace for s in cycles.gating_webhooks(found.release, found.release.webhooks)}
    labelled = {*homes, *gating, *kinds.SYSTEM_NAMESPACES, "default", *watched} - {""}
    return [
        *(ObjectRef(kind, home) for home in sorted(homes) for kind in _BESIDE_SERVERS),
        *(ObjectRef(builtin.SERVICES, home) for home in sorted(owners - homes - {""})),
        *(ObjectRef(builtin.CERTIFICATES, home) for home in sorted(issuing - homes - {""})),
        *(ObjectRef(builtin.NAMESPACES, name=name) for name in sorted(labelled)),
    ]


def _ring_members(found: Snapshot) -> list[ObjectRef]:
    """The servers in other namespaces that block those of this one, and are blocked by them."""
    known = found.release.analysis(cycles.existing)
    own = [known[endpoint.webhook] for endpoint in found.endpoints if endpoint.webhook in known]
    homes = {member.namespace for ring in own for member in ring.members}
    homes -= {found.namespace, *_homes(found)}
    return [
        ObjectRef(kind, home) for home in sorted(homes) for kind in (*_ROUTES, *builtin.WORKLOADS)
    ]


def _with(found: Snapshot, queries: list[ObjectRef]) -> Snapshot:
    resources, errors = reader.read_each(found.connection, queries, keeps=_matters)
    release = found.release.after([*found.release.resources, *resources])
    return found._replace(release=release, unread=found.unread | errors)


def _with_histories(found: Snapshot) -> Snapshot:
    owned = [endpoint.resource for endpoint in found.endpoints]
    owned += [server.resource for endpoint in found.endpoints for server in found.servers(endpoint)]
    owned += [operator.resource for operator in found.release.operators]
    histories, unread = {}, {}
    for owner in sorted(filter(all, set(map(owner_of, owned))), key=lambda each: each[::-1]):
        try:
            if history := read_history(found.connection, *owner, found.release.profiles):
                histories[owner] = history
        except ApiError as error:
            unread[owner] = error
    return found._replace(histories=histories, unread_histories=unread)


def _matters(item: Object) -> bool:
    """Pods that have finished or are leaving serve nothing, and most CRDs call nothing."""
    if item["kind"] == "Pod":
        finished = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return not finished and "deletionTimestamp" not in item["metadata"]
    return item["kind"] != kinds.CRD or "webhook" in item["spec"].get("conversion", ())
