"""The live objects that bear on webhooks, as a Release, with a record of what could not be read."""

import re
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

_ENDPOINT_KINDS = (*builtin.CONFIGURATIONS, builtin.DEFINITIONS, builtin.API_SERVICES)
_ROUTING_KINDS = (builtin.SERVICES, builtin.ENDPOINT_SLICES)
_KINDS_BESIDE_SERVERS = (*_ROUTING_KINDS, builtin.JOBS, builtin.CERTIFICATES, builtin.BUDGETS)
_EVENTS = builtin.collection("v1", "Event")


class Snapshot(NamedTuple):
    """What doctor has read from a cluster. `release` holds the live objects.

    `namespace` narrows what is examined, and is empty for the whole cluster. `unread` and
    `unread_histories` hold the error of each read that failed. `namespaces_by_crd` and `events`
    cache what is read on demand.
    """

    connection: Connection
    namespace: str
    release: Release
    unread: dict[ObjectRef, ApiError]
    histories: dict[ReleaseRef, History]
    unread_histories: dict[ReleaseRef, ApiError]
    namespaces_by_crd: dict[str, set[str]]
    events: dict[str, list[Object]]

    @property
    def endpoints(self) -> list[WebhookEndpoint]:
        """The webhooks, conversion webhooks and APIServices to examine.

        A CRD with one version is left out, since its conversion webhook is never called.
        """
        return [
            endpoint
            for endpoint in self.release.analysis(webhook_endpoints)
            if endpoint.is_called and self._is_examined(endpoint)
        ]

    @property
    def operators(self) -> list[Operator]:
        """The operators to examine, of those that register their webhook at run time.

        They run in the examined namespace, or in one that an examined webhook calls into.
        """
        namespaces = {self.namespace, *_service_namespaces(self)}
        operators = self.release.operators
        return [
            operator
            for operator in operators
            if not self.namespace or operator.resource.namespace in namespaces
        ]

    def _is_examined(self, endpoint: WebhookEndpoint) -> bool:
        """Whether an endpoint is served from the examined namespace, or was installed there."""
        service = endpoint.service
        if not self.namespace or self.namespace == _installed_from(endpoint.resource):
            return True
        if service and service.namespace == self.namespace:
            return True
        # Two installs of an operator may register one name. The webhook configuration then belongs
        # to the install whose Service it calls.
        return any(
            operator.resource.namespace == self.namespace
            and (service is None or operator.service.host == service.host)
            for operator in self.registrars(endpoint)
        )

    def was_read(self, collection: ApiResource, namespace: str = "", name: str = "") -> bool:
        """Whether no read failed that covers these objects, so that absence means absence."""
        return not any(
            query.collection == collection
            and query.namespace in ("", namespace)
            and query.name in ("", name)
            for query in self.unread
        )

    def knows_workloads(self, namespace: str) -> bool:
        """Whether every kind of workload could be read in the namespace."""
        return all(self.was_read(kind, namespace) for kind in builtin.WORKLOADS)

    def namespaces_holding(self, crd_name: str) -> set[str]:
        """The namespaces that have objects of a CRD. It may raise an `ApiError`."""
        if crd_name not in self.namespaces_by_crd:
            items: Iterable[Object] = ()
            if crd := self.connection.get(builtin.DEFINITIONS, "", crd_name):
                spec = crd["spec"]
                stored = next(version for version in spec["versions"] if version["storage"])
                items = self.connection.each(builtin.custom(spec, stored), only_metadata=True)
            self.namespaces_by_crd[crd_name] = {
                item["metadata"].get("namespace", "") for item in items
            } - {""}
        return self.namespaces_by_crd[crd_name]

    def warnings_about(self, resource: Resource) -> list[Object]:
        """An object's Warning events, or none if events cannot be read."""
        namespace = resource.namespace
        if namespace not in self.events:
            self.events[namespace] = []
            with suppress(ApiError):
                listed = self.connection.each(_EVENTS, namespace)
                self.events[namespace] = [
                    event for event in listed if event.get("type") == "Warning"
                ]
        uid = resource.as_str("metadata", "uid")
        return [
            event for event in self.events[namespace] if event["involvedObject"].get("uid") == uid
        ]

    def history_of(self, resource: Resource) -> History | None:
        """The history of the Helm release that owns an object, if that was read."""
        return self.histories.get(owner_of(resource))

    def history_behind(self, endpoint: WebhookEndpoint) -> History | None:
        """The history of the Helm release that owns the endpoint, or else its server."""
        owned = [endpoint.resource, *(server.resource for server in self.servers(endpoint))]
        return next(filter(None, map(self.history_of, owned)), None)

    def registrars(self, endpoint: WebhookEndpoint) -> list[Operator]:
        """The operators that register the webhook: their flags name its configuration."""
        operators = self.release.operators if endpoint.webhook else []
        return [
            operator
            for operator in operators
            if operator.configuration_name == endpoint.resource.name
        ]

    def servers(self, endpoint: WebhookEndpoint) -> list[Workload]:
        """The pods that serve an endpoint, and the workloads that run those pods.

        Where the Service selects none, they are the ones whose flags name the webhook
        configuration, if they run in the Service's namespace or there is no Service.
        """
        service = endpoint.service
        if selected := self.release.backends_of(service):
            return selected
        configured = [operator.workload for operator in self.registrars(endpoint)]
        named = (
            container.workload
            for container in self.release.containers_by_configured_name.get(
                endpoint.resource.name, ()
            )
        )
        configured += dict.fromkeys(workload for workload in named if not workload.is_job)
        return [
            server for server in configured if not service or server.namespace == service.namespace
        ]

    def secrets(self, endpoint: WebhookEndpoint) -> list[WebhookSecret]:
        """The certificate Secrets of the endpoint's servers, if the API server verifies TLS."""
        used = {
            secret.name: secret
            for server in (self.servers(endpoint) if endpoint.is_verified else [])
            for secret in server_secrets.secrets_of(self.release, server, server.namespace)
        }
        return list(used.values())

    def certificates_of(self, endpoint: WebhookEndpoint) -> list[Resource]:
        """cert-manager's Certificates for the server's Secrets, or for the caBundle."""
        found: list[Resource] = []
        for secret in self.secrets(endpoint):
            found += issuance.certificates_for_secret(self.release, secret.namespace, secret.name)
        injected = issuance.injected_certificate(self.release, endpoint.resource)
        return list(dict.fromkeys([*found, injected] if injected else found))


def take(connection: Connection, namespace: str, profiles: Profiles) -> Snapshot:
    """Reads a snapshot, in rounds. Each round reads what the last one has shown to matter."""
    host = Host(kubectl_flags=tuple(connection.kubectl.flags))
    snapshot = Snapshot(connection, namespace, Release([], "", host, profiles), {}, {}, {}, {}, {})
    workloads = [ObjectRef(kind, namespace) for kind in builtin.WORKLOADS]
    snapshot = _with_objects(snapshot, [*map(ObjectRef, _ENDPOINT_KINDS), *workloads])
    snapshot = _with_objects(snapshot, _related_objects(snapshot) if snapshot.endpoints else [])
    if namespace:
        snapshot = _with_objects(snapshot, _servers_elsewhere(snapshot))
        snapshot = _with_objects(snapshot, _cycle_members(snapshot))
    # Only the Secrets that look like a server's certificate are ever read.
    secrets = {
        ObjectRef(builtin.SECRETS, secret.namespace, secret.name)
        for endpoint in snapshot.endpoints
        for secret in snapshot.secrets(endpoint)
    }
    return _with_histories(_with_objects(snapshot, sorted(secrets)))


def _installed_from(resource: Resource) -> str:
    """The namespace of the Helm release, or the destination of the Argo CD app, that owns it."""
    # APP:GROUP/KIND:NAMESPACE/NAME, where a cluster-scoped object has the app's destination.
    tracking_id = resource.annotation("argocd.argoproj.io/tracking-id").as_str()
    tracked = re.match(r"[^:]*:[^:]*:(?P<namespace>[^:/]*)", tracking_id)
    return owner_of(resource).namespace or (tracked["namespace"] if tracked else "")


def _service_namespaces(snapshot: Snapshot) -> set[str]:
    """The namespaces of the Services that the examined endpoints call."""
    return {endpoint.service.namespace for endpoint in snapshot.endpoints if endpoint.service}


def _servers_elsewhere(snapshot: Snapshot) -> list[ObjectRef]:
    """The workloads behind the webhooks that point out of the examined namespace."""
    namespaces = _service_namespaces(snapshot) - {snapshot.namespace}
    return [
        ObjectRef(kind, namespace) for namespace in sorted(namespaces) for kind in builtin.WORKLOADS
    ]


def _related_objects(snapshot: Snapshot) -> list[ObjectRef]:
    """The objects to read once the endpoints are known.

    They are the Services, EndpointSlices, Jobs, Certificates and PodDisruptionBudgets in each
    called Service's namespace, the Services in the namespaces of the owning releases, the
    Certificates whose CA is injected, and each Namespace whose labels a selector is tried on.
    """
    namespaces = _service_namespaces(snapshot)
    sources = [
        endpoint.resource.annotation(INJECT_FROM).as_str() for endpoint in snapshot.endpoints
    ]
    owners = {
        snapshot.namespace or owner_of(endpoint.resource).namespace
        for endpoint in snapshot.endpoints
    }
    issuing = {source.partition("/")[0] for source in sources if "/" in source}
    watched = {operator.watched_namespace_flag.value for operator in snapshot.release.operators}
    of_pod_webhooks = {
        service.namespace
        for service in cycles.webhooks_by_intercepted_server(
            snapshot.release, snapshot.release.webhooks
        )
    }
    labels_needed = {
        *namespaces,
        *of_pod_webhooks,
        *kinds.SYSTEM_NAMESPACES,
        "default",
        *watched,
    } - {""}
    return [
        *(
            ObjectRef(kind, namespace)
            for namespace in sorted(namespaces)
            for kind in _KINDS_BESIDE_SERVERS
        ),
        *(
            ObjectRef(builtin.SERVICES, namespace)
            for namespace in sorted(owners - namespaces - {""})
        ),
        *(
            ObjectRef(builtin.CERTIFICATES, namespace)
            for namespace in sorted(issuing - namespaces - {""})
        ),
        *(ObjectRef(builtin.NAMESPACES, name=name) for name in sorted(labels_needed)),
    ]


def _cycle_members(snapshot: Snapshot) -> list[ObjectRef]:
    """The servers in other namespaces that form a start-up cycle with an examined one."""
    cycle_of = snapshot.release.analysis(cycles.existing)
    examined = [
        cycle_of[endpoint.webhook]
        for endpoint in snapshot.endpoints
        if endpoint.webhook in cycle_of
    ]
    namespaces = {member.namespace for cycle in examined for member in cycle.members}
    namespaces -= {snapshot.namespace, *_service_namespaces(snapshot)}
    return [
        ObjectRef(kind, namespace)
        for namespace in sorted(namespaces)
        for kind in (*_ROUTING_KINDS, *builtin.WORKLOADS)
    ]


def _with_objects(snapshot: Snapshot, queries: list[ObjectRef]) -> Snapshot:
    """The snapshot with these objects read and added, and the failed reads recorded."""
    resources, errors = reader.read_each(snapshot.connection, queries, keeps=_is_relevant)
    release = snapshot.release.after([*snapshot.release.resources, *resources])
    return snapshot._replace(release=release, unread=snapshot.unread | errors)


def _with_histories(snapshot: Snapshot) -> Snapshot:
    """The snapshot with the history of each Helm release that owns a webhook or a server."""
    owned = [endpoint.resource for endpoint in snapshot.endpoints]
    owned += [
        server.resource for endpoint in snapshot.endpoints for server in snapshot.servers(endpoint)
    ]
    owned += [operator.resource for operator in snapshot.release.operators]
    histories, unread = {}, {}
    owners = {owner for owner in map(owner_of, owned) if owner.name and owner.namespace}
    for owner in sorted(owners, key=lambda each: (each.namespace, each.name)):
        try:
            history = read_history(
                snapshot.connection, owner.name, owner.namespace, snapshot.release.profiles
            )
            if history:
                histories[owner] = history
        except ApiError as error:
            unread[owner] = error
    return snapshot._replace(histories=histories, unread_histories=unread)


def _is_relevant(item: Object) -> bool:
    """Whether a listed object is worth keeping.

    Pods that have finished or are terminating serve nothing, and most CRDs have no webhook.
    """
    if item["kind"] == "Pod":
        finished = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return not finished and "deletionTimestamp" not in item["metadata"]
    return item["kind"] != kinds.CRD or "webhook" in item["spec"].get("conversion", ())
