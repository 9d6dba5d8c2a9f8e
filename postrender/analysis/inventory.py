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
    """An object of the release that a webhook intercepts.

    For the kind Pod, `resource` is the workload. A cluster-scoped object has no namespace.
    """

    kind: str
    resource: Resource
    namespace: str

    @property
    def is_workloads_pod(self) -> bool:
        """Whether this is a pod that a controller makes for `resource`, and not that object."""
        return self.kind != self.resource.kind


class _ResourceNames(NamedTuple):
    """The names that a webhook's rules may use for a kind, and the kind's scope."""

    plurals: tuple[str, ...]
    namespaced: bool


def joint_selector(coverage: Coverage) -> Selector:
    """The objectSelector and namespaceSelector as one, for the labels from `joint_labels`."""
    namespace_terms = (
        term._replace(key=_NAMESPACE_PREFIX + term.key) for term in coverage.namespaces
    )
    return (*coverage.objects, *namespace_terms)


def joint_labels(release: Release, namespace: str, labels: Labels) -> Iterator[Labels]:
    """An object's labels and its namespace's in one mapping, for a `joint_selector`.

    The namespace's keys get a prefix that no real label has. There are two results for the
    release's namespace, which has one more label if `helm --create-namespace` made it.
    """
    for namespace_labels in release.namespace_labels(namespace):
        yield {
            **labels,
            **{_NAMESPACE_PREFIX + key: value for key, value in namespace_labels.items()},
        }


def blocking_webhooks(
    release: Release, webhooks: Sequence[Webhook], operations: Collection[str]
) -> list[Webhook]:
    """The fail-closed webhooks that Helm's own `operations` on the release's objects would call."""
    intercepted = release.analysis(Inventory).intercepted
    return [
        webhook
        for webhook in webhooks
        if webhook.fails_closed
        # Helm writes a workload, and not its pods.
        if any(not match.is_workloads_pod for match in intercepted(webhook.coverage, operations))
    ]


class Inventory:
    """Finds the release's objects that a webhook intercepts, parsing only those kinds."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._indexes: dict[tuple[str, str], LabelIndex[Intercepted]] = {}
        self._names_by_kind: dict[tuple[str, str], _ResourceNames] = {}
        self._by_kind: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in release.resources:
            if resource.group != kinds.ADMISSION_GROUP:
                self._by_kind[resource.group, resource.kind].append(resource)
        self._by_kind["", "Pod"] = list(release.workloads)

    def intercepted(
        self, coverage: Coverage, operations: Collection[str], *, custom_only: bool = False
    ) -> Iterator[Intercepted]:
        """The objects on which a webhook with this coverage intercepts any of the operations.

        `custom_only` leaves out Kubernetes' built-in kinds. An object may come more than once.
        """
        for group, kind in self._by_kind:
            if not coverage.names_group(group) or (custom_only and group in kinds.BUILT_IN_GROUPS):
                continue
            plurals, namespaced = self._resource_names(group, kind)
            if any(
                coverage.intercepts(group, plural, operations, namespaced=namespaced)
                for plural in plurals
            ):
                has_namespace_labels = namespaced or kind == "Namespace"
                yield from self._select(
                    group,
                    kind,
                    joint_selector(coverage) if has_namespace_labels else coverage.objects,
                )

    def _resource_names(self, group: str, kind: str) -> _ResourceNames:
        """A kind's resource names: from its CRD if that is rendered, or else guessed."""
        if (group, kind) not in self._names_by_kind:
            self._names_by_kind[group, kind] = self._names_from_crd(group, kind) or _ResourceNames(
                tuple(dict.fromkeys((kinds.plural(kind), kind.lower(), kind.lower() + "s"))),
                not kinds.is_cluster_scoped(group, kind),
            )
        return self._names_by_kind[group, kind]

    def _names_from_crd(self, group: str, kind: str) -> _ResourceNames | None:
        """A custom kind's resource name and scope, or None if its CRD is not rendered."""
        if group in kinds.BUILT_IN_GROUPS:
            return None
        definitions = self._release.of_kind(kinds.CRD)
        # Schemas are long and speak of other kinds too, so the usual spelling is tried first.
        usual = f" kind: {kind}\n".encode()
        for definition in chain(
            (crd for crd in definitions if usual in crd.raw()[:_HEAD_BYTES]),
            (crd for crd in definitions if crd.may_contain(kind.encode())),
        ):
            spec = definition / "spec"
            if (spec.as_str("group"), spec.as_str("names", "kind")) == (group, kind):
                return _ResourceNames(
                    (spec.as_str("names", "plural"),), spec.as_str("scope") != "Cluster"
                )
        return None

    def _select(self, group: str, kind: str, selector: Selector) -> Iterator[Intercepted]:
        """The objects of one kind that a selector matches, without test hooks.

        Most callers want only the first, so all are parsed only for a selector that requires a
        label.
        """
        applied = (
            resource for resource in self._by_kind[group, kind] if not hooks.is_test(resource)
        )
        entries = (entry for resource in applied for entry in self._entries(resource, group, kind))
        if not any(term.operator in ("In", "Exists") for term in selector):
            return (match for match, labels in entries if matches(selector, labels))
        if (group, kind) not in self._indexes:
            self._indexes[group, kind] = LabelIndex(entries)
        return self._indexes[group, kind].select(selector)

    def _entries(
        self, resource: Resource, group: str, kind: str
    ) -> Iterator[tuple[Intercepted, Labels]]:
        """An object with each set of labels that a `joint_selector` selector may see on it."""
        release = self._release
        labels = release.workloads[resource].labels if kind == "Pod" else resource.labels
        if kind != "Namespace" and not self._resource_names(group, kind).namespaced:
            yield Intercepted(kind, resource, ""), labels
            return
        namespace = resource.name if kind == "Namespace" else release.namespace_of(resource)
        for joined_labels in joint_labels(release, namespace, labels):
            yield Intercepted(kind, resource, namespace), joined_labels
