"""The release's own objects, and which of them a webhook intercepts."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex, Labels, Term
from postrender.kube.webhooks import Coverage

_NAMESPACE_PREFIX = " namespace:"
_HEAD_BYTES = 4096


class Held(NamedTuple):
    """For the kind Pod, `resource` is the workload. A cluster-scoped object has no namespace."""

    kind: str
    resource: Resource
    namespace: str


class _Naming(NamedTuple):
    plurals: tuple[str, ...]
    namespaced: bool


class Inventory:
    """Objects are parsed only for the kinds that a webhook intercepts."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._indexes: dict[tuple[str, str], LabelIndex[Held]] = {}
        self._namings: dict[tuple[str, str], _Naming] = {}
        self._members: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if resource.group != kinds.ADMISSION_GROUP:
                self._members[resource.group, resource.kind].append(resource)
        self._members["", "Pod"] = list(release.workloads)

    def intercepted(
        self, coverage: Coverage, operations: Collection[str], *, custom_only: bool = False
    ) -> Iterator[Held]:
        for group, kind in self._members:
            if not coverage.names_group(group) or (custom_only and group in kinds.BUILT_IN_GROUPS):
                continue
            plurals, namespaced = self._naming(group, kind)
            if any(
                coverage.intercepts(group, r, operations, namespaced=namespaced) for r in plurals
            ):
                selector = coverage.objects
                if namespaced or kind == "Namespace":
                    selector += tuple(
                        Term(_NAMESPACE_PREFIX + term.key, term.operator, term.values)
                        for term in coverage.namespaces
                    )
                yield from self._index(group, kind).select(selector)

    def _naming(self, group: str, kind: str) -> _Naming:
        if (group, kind) not in self._namings:
            self._namings[group, kind] = self._defined(group, kind) or _Naming(
                tuple(dict.fromkeys((kinds.plural(kind), kind.lower(), kind.lower() + "s"))),
                not kinds.is_cluster_scoped(group, kind),
            )
        return self._namings[group, kind]

    def _defined(self, group: str, kind: str) -> _Naming | None:
        if group in kinds.BUILT_IN_GROUPS:
            return None
        definitions = self._release.of_kind(kinds.CRD)
        # Schemas are long and speak of other kinds too, so the usual spelling is tried first.
        usual = f" kind: {kind}\n".encode()
        for definition in chain(
            (each for each in definitions if usual in each.raw()[:_HEAD_BYTES]),
            (each for each in definitions if each.may_contain(kind.encode())),
        ):
            spec = definition / "spec"
            if (spec.word("group"), spec.word("names", "kind")) == (group, kind):
                return _Naming((spec.word("names", "plural"),), spec.word("scope") != "Cluster")
        return None

    def _index(self, group: str, kind: str) -> LabelIndex[Held]:
        if (group, kind) not in self._indexes:
            applied = (
                each for each in self._members[group, kind] if hooks.events(each) != ["test"]
            )
            entries = (entry for each in applied for entry in self._entries(each, group, kind))
            self._indexes[group, kind] = LabelIndex(entries)
        return self._indexes[group, kind]

    def _entries(self, resource: Resource, group: str, kind: str) -> Iterator[tuple[Held, Labels]]:
        release = self._release
        labels = release.workloads[resource].labels if kind == "Pod" else resource.labels
        if kind != "Namespace" and not self._naming(group, kind).namespaced:
            yield Held(kind, resource, ""), labels
            return
        namespace = resource.name if kind == "Namespace" else release.namespace_of(resource)
        for outer in release.namespace_labels(namespace):
            prefixed = {_NAMESPACE_PREFIX + key: value for key, value in outer.items()}
            yield Held(kind, resource, namespace), {**labels, **prefixed}
