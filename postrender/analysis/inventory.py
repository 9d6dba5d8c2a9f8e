"""The release's own objects, and which of them a webhook intercepts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Resource
from postrender.kube.selectors import LabelIndex, Labels, Selector, matches
from postrender.kube.webhooks import Coverage, Webhook

_NAMESPACE_PREFIX = " namespace:"
_HEAD_BYTES = 4096


class Intercepted(NamedTuple):
    """For the kind Pod, `resource` is the workload. A cluster-scoped object has no namespace."""

    kind: str
    resource: Resource
    namespace: str


class _Naming(NamedTuple):
    plurals: tuple[str, ...]
    namespaced: bool


def joint(coverage: Coverage) -> Selector:
    """Both of its selectors as one, for labels that `placed` gives."""
    outer = (term._replace(key=_NAMESPACE_PREFIX + term.key) for term in coverage.namespaces)
    return (*coverage.objects, *outer)


def placed(release: Release, namespace: str, labels: Labels) -> Iterator[Labels]:
    """An object's labels, with each set that its namespace may have."""
    for outer in release.namespace_labels(namespace):
        yield {**labels, **{_NAMESPACE_PREFIX + key: value for key, value in outer.items()}}


def blocking_webhooks(
    release: Release, webhooks: Sequence[Webhook], operations: Collection[str]
) -> list[Webhook]:
    """The webhooks that fail closed, and that have to admit these operations on the release."""
    intercepted = release.analysis(Inventory).intercepted
    return [
        webhook
        for webhook in webhooks
        if webhook.fails_closed
        # Helm writes a workload, and not its pods.
        if any(
            held.kind == held.resource.kind for held in intercepted(webhook.coverage, operations)
        )
    ]


class Inventory:
    """Objects are parsed only for the kinds that a webhook intercepts."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._indexes: dict[tuple[str, str], LabelIndex[Intercepted]] = {}
        self._namings: dict[tuple[str, str], _Naming] = {}
        self._members: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if resource.group != kinds.ADMISSION_GROUP:
                self._members[resource.group, resource.kind].append(resource)
        self._members["", "Pod"] = list(release.workloads)

    def intercepted(
        self, coverage: Coverage, operations: Collection[str], *, custom_only: bool = False
    ) -> Iterator[Intercepted]:
        for group, kind in self._members:
            if not coverage.names_group(group) or (custom_only and group in kinds.BUILT_IN_GROUPS):
                continue
            plurals, namespaced = self._naming(group, kind)
            if any(
                coverage.intercepts(group, r, operations, namespaced=namespaced) for r in plurals
            ):
                is_placed = namespaced or kind == "Namespace"
                yield from self._select(
                    group, kind, joint(coverage) if is_placed else coverage.objects
                )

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
            if (spec.as_str("group"), spec.as_str("names", "kind")) == (group, kind):
                return _Naming((spec.as_str("names", "plural"),), spec.as_str("scope") != "Cluster")
        return None

    def _select(self, group: str, kind: str, selector: Selector) -> Iterator[Intercepted]:
        """Most callers want one object. Only a selector that asks for a label has all parsed."""
        applied = (each for each in self._members[group, kind] if hooks.events(each) != ["test"])
        entries = (entry for each in applied for entry in self._entries(each, group, kind))
        if not any(term.operator in ("In", "Exists") for term in selector):
            return (held for held, labels in entries if matches(selector, labels))
        if (group, kind) not in self._indexes:
            self._indexes[group, kind] = LabelIndex(entries)
        return self._indexes[group, kind].select(selector)

    def _entries(
        self, resource: Resource, group: str, kind: str
    ) -> Iterator[tuple[Intercepted, Labels]]:
        release = self._release
        labels = release.workloads[resource].labels if kind == "Pod" else resource.labels
        if kind != "Namespace" and not self._naming(group, kind).namespaced:
            yield Intercepted(kind, resource, ""), labels
            return
        namespace = resource.name if kind == "Namespace" else release.namespace_of(resource)
        for each in placed(release, namespace, labels):
            yield Intercepted(kind, resource, namespace), each
