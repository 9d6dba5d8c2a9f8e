"""The live objects that bear on webhooks, as a Release, with a record of what could not be read."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

from postrender.analysis import certificates
from postrender.analysis.certificates import INJECT_FROM, WebhookSecret
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.callees import Callee, callees
from postrender.cluster.connection import Collection, Connection, Object
from postrender.cluster.helm_history import HelmHistory
from postrender.cluster.kubectl import Unreadable
from postrender.kube import kinds
from postrender.kube.host import Host
from postrender.kube.managers import owner_of
from postrender.kube.resource import Resource
from postrender.kube.workloads import Workload
from postrender.manifests.data import KeyPath
from postrender.manifests.document import Document
from postrender.manifests.spool import Spool
from postrender.profiles import Profiles

_CALLERS = (*builtin.CONFIGURATIONS, builtin.DEFINITIONS, builtin.API_SERVICES)
_BESIDE_SERVERS = (builtin.SERVICES, builtin.ENDPOINT_SLICES, builtin.JOBS, builtin.CERTIFICATES)
_NOWHERE = Document(Spool(), b"", "", 0, 0)


class LiveResource(Resource):
    def __init__(self, content: dict[str, Any]) -> None:
        super().__init__(_NOWHERE, (), content.get("apiVersion", ""), content["kind"])
        self.edited = content

    @cached_property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    def line_of(self, path: KeyPath) -> int:
        return 0


class Query(NamedTuple):
    collection: Collection
    namespace: str = ""
    name: str = ""


class Snapshot:
    def __init__(self, connection: Connection, namespace: str, profiles: Profiles) -> None:
        self.connection = connection
        self.unread: dict[Query, Unreadable] = {}
        self.histories: dict[tuple[str, str], HelmHistory] = {}
        self.unread_histories: dict[tuple[str, str], Unreadable] = {}
        self._holding: dict[str, set[str]] = {}
        self._namespace = namespace
        self.profiles = profiles
        self._resources: list[Resource] = []
        self._read([*map(Query, _CALLERS), *(Query(kind, namespace) for kind in builtin.WORKLOADS)])
        self.callees = [callee for callee in callees(self.release) if self._is_chosen(callee)]
        if self.callees:
            self._read(self._surroundings())
        # Only the Secrets that look like a server's certificate are ever read.
        secrets = {used[:2] for callee in self.callees for used in self.secrets(callee)}
        self._read(Query(builtin.SECRETS, *place) for place in sorted(secrets))
        self._read_histories()

    def _is_chosen(self, callee: Callee) -> bool:
        """One with a URL belongs to the namespace that it was installed from."""
        if not self._namespace:
            return True
        if callee.service:
            return callee.service.namespace == self._namespace
        return owner_of(callee.resource)[1] == self._namespace or bool(self.registrars(callee))

    def _surroundings(self) -> list[Query]:
        homes = {callee.service.namespace for callee in self.callees if callee.service}
        sources = [callee.resource.annotation(INJECT_FROM).word() for callee in self.callees]
        issuing = {source.partition("/")[0] for source in sources if "/" in source}
        watched = {operator.watched_namespace_flag.value for operator in self.release.operators}
        labelled = {*homes, *kinds.SYSTEM_NAMESPACES, "default", *watched} - {""}
        return [
            *(Query(kind, home) for home in sorted(homes) for kind in _BESIDE_SERVERS),
            *(Query(builtin.CERTIFICATES, home) for home in sorted(issuing - homes)),
            *(Query(builtin.NAMESPACES, name=name) for name in sorted(labelled)),
        ]

    def _read(self, queries: Iterable[Query]) -> None:
        with ThreadPoolExecutor(max_workers=4) as pool:
            answers = {query: pool.submit(self._fetch, query) for query in queries}
        for query, answer in answers.items():
            try:
                self._resources += map(LiveResource, answer.result())
            except Unreadable as error:
                self.unread[query] = error
        self.release = Release(list(self._resources), "", Host(), self.profiles)

    def _fetch(self, query: Query) -> list[Object]:
        if query.name:
            found = self.connection.get(*query)
            return [found] if found else []
        return list(filter(_matters, self.connection.each(query.collection, query.namespace)))

    def _read_histories(self) -> None:
        owned = [callee.resource for callee in self.callees]
        owned += [server.resource for callee in self.callees for server in self.servers(callee)]
        owned += [operator.resource for operator in self.release.operators]
        owners = {owner for owner in map(owner_of, owned) if all(owner)}
        for owner in sorted(owners, key=lambda each: each[::-1]):
            try:
                if history := HelmHistory(self.connection, *owner, self.profiles):
                    self.histories[owner] = history
            except Unreadable as error:
                self.unread_histories[owner] = error

    def was_read(self, collection: Collection, namespace: str = "", name: str = "") -> bool:
        return not any(
            query.collection == collection
            and query.namespace in ("", namespace)
            and query.name in ("", name)
            for query in self.unread
        )

    def knows_workloads(self, namespace: str) -> bool:
        return all(self.was_read(kind, namespace) for kind in builtin.WORKLOADS)

    def namespaces_holding(self, definition: str) -> set[str]:
        """Where objects of a CRD exist. It is read on demand, and may be `Unreadable`."""
        if definition not in self._holding:
            items: Iterable[Object] = ()
            if found := self.connection.get(builtin.DEFINITIONS, "", definition):
                spec = found["spec"]
                stored = next(version for version in spec["versions"] if version["storage"])
                items = self.connection.each(builtin.custom(spec, stored), only_metadata=True)
            self._holding[definition] = {i["metadata"].get("namespace", "") for i in items} - {""}
        return self._holding[definition]

    def history_of(self, resource: Resource) -> HelmHistory | None:
        return self.histories.get(owner_of(resource))

    def history_behind(self, callee: Callee) -> HelmHistory | None:
        """Of its own release, or else of its server's."""
        owned = [callee.resource, *(server.resource for server in self.servers(callee))]
        return next(filter(None, map(self.history_of, owned)), None)

    def registrars(self, callee: Callee) -> list[Operator]:
        """The operators whose flags name the webhook's configuration."""
        operators = self.release.operators if callee.webhook else []
        return [operator for operator in operators if operator.name == callee.resource.name]

    def servers(self, callee: Callee) -> list[Workload]:
        """Both the pods and what runs them. Where no Service selects any, their flags tell."""
        service = callee.service
        if selected := self.release.behind(service):
            return selected
        told = [operator.workload for operator in self.registrars(callee)]
        named = (c.workload for c in self.release.told.get(callee.resource.name, ()))
        told += dict.fromkeys(workload for workload in named if not workload.is_job)
        return [server for server in told if not service or server.namespace == service.namespace]

    def secrets(self, callee: Callee) -> list[WebhookSecret]:
        used = {
            secret.name: secret
            for server in (self.servers(callee) if callee.is_verified else [])
            for secret in certificates.secrets_of(self.release, server, server.namespace)
        }
        return list(used.values())

    def issued(self, callee: Callee) -> list[Resource]:
        """cert-manager's Certificates for the server's Secrets, or for the caBundle."""
        secrets = {used[:2] for used in self.secrets(callee)}
        source = callee.resource.annotation(INJECT_FROM).word()
        return [
            each
            for each in self.release.analysis(_certificates)
            if (each.namespace, each.word("spec", "secretName")) in secrets
            or f"{each.namespace}/{each.name}" == source
        ]


def _certificates(release: Release) -> list[Resource]:
    return [each for each in release.resources if each.kind == builtin.CERTIFICATES.kind]


def _matters(item: Object) -> bool:
    """Pods that have finished or are leaving serve nothing, and most CRDs call nothing."""
    if item["kind"] == "Pod":
        finished = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return not finished and "deletionTimestamp" not in item["metadata"]
    return item["kind"] != kinds.CRD or "webhook" in item["spec"].get("conversion", ())
