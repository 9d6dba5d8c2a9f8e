"""Reads the live objects that bear on one render. What may not be read is left out, and named."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from postrender.analysis import certificates, issuance
from postrender.analysis.release import Release
from postrender.cluster.kubectl import Kubectl, Unreadable
from postrender.cluster.snapshot import LiveResource
from postrender.errors import HostError
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import Labels

_AT_ONCE = 4
_NO_SUCH_TYPE = "doesn't have a resource type"


class _Query(NamedTuple):
    """With no names, every object of the kind."""

    kind: str
    namespace: str = ""
    names: tuple[str, ...] = ()


class LiveObjects:
    def __init__(self, kubectl: Kubectl, release: Release, *, is_upgrade: bool) -> None:
        self._kubectl = kubectl
        self.resources: list[Resource] = []
        self.unread: dict[str, str] = {}
        queries = _queries(release, is_upgrade)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for found in pool.map(self._read, queries):
                self.resources += found
        self.kinds_read = frozenset(query.kind for query in queries) - self.unread.keys()

    def _output(self, subject: str, *arguments: str) -> str | None:
        try:
            return self._kubectl.run(["get", *arguments])
        except (Unreadable, HostError) as error:
            if _NO_SUCH_TYPE not in str(error):
                self.unread[subject] = str(error)
            return None

    def _read(self, query: _Query) -> list[Resource]:
        flags = ["--output=json", "--show-managed-fields", "--ignore-not-found"]
        flags += [f"--namespace={query.namespace}"] if query.namespace else []
        answer = self._output(query.kind, kinds.plural(query.kind), *flags, "--", *query.names)
        content = json.loads(answer) if answer else {"items": []}
        return [LiveResource(item) for item in content.get("items", [content])]

    def populated(self, resources: set[str]) -> dict[str, dict[str, Labels]]:
        """For each custom resource, the labels of the namespaces that hold one."""
        found: dict[str, dict[str, Labels]] = {}
        for resource in sorted(resources):
            listing = ("--all-namespaces", "--output=jsonpath={.items[*].metadata.namespace}")
            names = (self._output(resource, *listing, "--", resource) or "").split()
            if names:
                namespaces = self._read(_Query("Namespace", "", tuple(sorted(set(names)))))
                found[resource] = {each.name: each.labels for each in namespaces}
        return found

    def has_cert_manager(self) -> bool | None:
        groups = self._output("API groups", "--raw=/apis")
        if groups is None:
            return None
        return any(group["name"] == issuance.GROUP for group in json.loads(groups)["groups"])


def _queries(release: Release, is_upgrade: bool) -> list[_Query]:
    wanted = release.of_kind("ClusterRole", "ClusterRoleBinding")
    if is_upgrade:
        holders = (bundle.field.resource for bundle in release.analysis(certificates.bundles))
        wanted += [holder for holder in holders if holder.kind not in kinds.CONFIGURATIONS]
        wanted += filter(hooks.is_hook, release.of_kind("ServiceAccount"))
        wanted += _certificate_secrets(release)
    names: dict[tuple[str, str], set[str]] = defaultdict(set)
    for resource in wanted:
        is_shared = kinds.is_cluster_scoped(resource.group, resource.kind)
        if resource.name:
            names[resource.kind, "" if is_shared else release.namespace_of(resource)].add(
                resource.name
            )
    # Their names are not known before the rules have run.
    listed = [_Query(kind) for kind in kinds.CONFIGURATIONS]
    return listed + [_Query(*place, tuple(sorted(own))) for place, own in names.items()]


def _certificate_secrets(release: Release) -> list[Resource]:
    found = [s for used in release.analysis(certificates.serving_secrets) for s in used.rendered]
    for own in release.analysis(certificates.certificate_sets):
        if own.secrets:
            found += [*own.secrets, *certificates.dependants(release, own)]
    return found
