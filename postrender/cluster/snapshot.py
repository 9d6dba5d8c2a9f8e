"""The live objects that bear on webhooks, as a Release, with a record of what could not be read."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

from postrender.analysis import certificates
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.cluster.kubectl import Kubectl, Unreadable
from postrender.kube import kinds
from postrender.kube.hooks import Host
from postrender.kube.resource import Resource
from postrender.kube.webhooks import Webhook
from postrender.manifests.data import KeyPath
from postrender.manifests.document import Document
from postrender.manifests.spool import Spool
from postrender.profiles import Profiles

_WORKLOADS = ("pods", "deployments.apps", "statefulsets.apps", "daemonsets.apps")
_ROUTES = ("services", "endpointslices.discovery.k8s.io")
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
    resource: str
    namespace: str = ""
    name: str = ""


class Snapshot:
    def __init__(self, kubectl: Kubectl, namespace: str, profiles: Profiles) -> None:
        self.kubectl = kubectl
        self.unread: dict[Query, str] = {}
        self._namespace = namespace
        self._profiles = profiles
        self._resources: list[Resource] = []
        self._read(
            [
                *(Query(kinds.plural(kind)) for kind in kinds.CONFIGURATIONS),
                *(Query(r, namespace) for r in _WORKLOADS),
            ]
        )
        homes = {webhook.service.namespace for webhook in self.webhooks() if webhook.service}
        queries = [Query(resource, home) for home in sorted(homes) for resource in _ROUTES]
        labelled = sorted({*homes, *kinds.SYSTEM_NAMESPACES, "default"}) if self.webhooks() else []
        self._read([*queries, *(Query("namespaces", "default", name) for name in labelled)])
        # Only the Secrets that look like a webhook server's certificate are ever read.
        secrets = {
            (used.namespace, used.name) for used in certificates.webhook_secrets(self.release)
        }
        self._read(
            Query("secrets", home, name)
            for home, name in sorted(secrets)
            if namespace in ("", home)
        )

    def _read(self, queries: Iterable[Query]) -> None:
        with ThreadPoolExecutor(max_workers=4) as pool:
            answers = {query: pool.submit(self.kubectl.get, *query) for query in queries}
        for query, answer in answers.items():
            try:
                self._resources += [
                    LiveResource(item) for item in answer.result() if _is_current(item)
                ]
            except Unreadable as error:
                self.unread[query] = str(error)
        self.release = Release(list(self._resources), "", Host(), self._profiles)

    def was_read(self, resource: str, namespace: str = "", name: str = "") -> bool:
        return not any(
            query.resource.partition(".")[0] == resource
            and query.namespace in ("", namespace)
            and query.name in ("", name)
            for query in self.unread
        )

    def knows_workloads(self, namespace: str) -> bool:
        return all(self.was_read(resource.partition(".")[0], namespace) for resource in _WORKLOADS)

    def registrars(self, webhook: Webhook) -> list[Operator]:
        """The operators whose flags name the webhook's configuration."""
        return [op for op in self.release.operators if op.name == webhook.resource.name]

    def webhooks(self) -> list[Webhook]:
        """Those of the chosen namespace. One with a URL belongs to whoever installed it."""

        def belongs(webhook: Webhook) -> bool:
            if webhook.service:
                return webhook.service.namespace == self._namespace
            installed_in = webhook.resource.annotation("meta.helm.sh/release-namespace").word()
            return installed_in == self._namespace or bool(self.registrars(webhook))

        return [
            webhook for webhook in self.release.webhooks if not self._namespace or belongs(webhook)
        ]


def _is_current(item: dict[str, Any]) -> bool:
    """Pods that have finished or are leaving serve no webhook."""
    if item["kind"] == "Pod":
        finished = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return not finished and "deletionTimestamp" not in item["metadata"]
    return True
