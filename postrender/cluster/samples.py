"""Finds requests for which the API server would call a webhook.

Only built-in and custom resources are used, since another API server might ignore a dry run.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from postrender.cluster import builtin, minimal
from postrender.cluster.connection import ApiResource, Connection, Object
from postrender.cluster.kubectl import ApiError
from postrender.kube import kinds
from postrender.kube.selectors import Labels, labels_matching, matches
from postrender.kube.webhooks import Webhook

_NAMESPACES_TRIED = 2
_MAX_OBJECTS_LISTED = 500


class Sample(NamedTuple):
    """A request to send as a dry run: a creation of `content`, or without that an empty update."""

    collection: ApiResource
    namespace: str
    name: str
    labels: Labels
    content: Object | None

    @property
    def title(self) -> str:
        place = f" in {self.namespace}" if self.namespace else ""
        return f"a dry run of one {self.collection.kind}{place}"

    @property
    def operation(self) -> str:
        return "UPDATE" if self.content is None else "CREATE"


class Samples:
    """Makes samples for webhooks. `errors` holds the last error met in making each webhook's."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.errors: dict[Webhook, ApiError] = {}

    @cached_property
    def _namespaces(self) -> dict[str, Labels]:
        """The labels of each namespace that is not terminating."""
        listed = self._connection.each(builtin.NAMESPACES, only_metadata=True)
        return {
            metadata["name"]: metadata.get("labels", {})
            for metadata in (item["metadata"] for item in listed)
            if "deletionTimestamp" not in metadata
        }

    @cached_property
    def _crd_names(self) -> list[str]:
        """The names of the cluster's CRDs."""
        listed = self._connection.each(builtin.DEFINITIONS, only_metadata=True)
        return [item["metadata"]["name"] for item in listed]

    def reaches(self, webhook: Webhook, sample: Sample) -> bool:
        """Whether the webhook's rules and selectors match the sample."""
        coverage, collection = webhook.coverage, sample.collection
        if collection.namespaced:
            namespace_labels = self._namespaces.get(sample.namespace)
            selected = namespace_labels is not None and matches(
                coverage.namespaces, namespace_labels
            )
        else:
            selected = collection != builtin.NAMESPACES or matches(
                coverage.namespaces, sample.labels
            )
        return (
            selected
            and matches(coverage.objects, sample.labels)
            and _has_rule(webhook, collection, sample.operation)
        )

    def of(self, webhook: Webhook) -> Iterator[Sample]:
        """The samples that the webhook matches, with the likeliest to be admitted first."""
        try:
            for collection, content in self._kinds(webhook):
                candidates = self._candidates(webhook, collection, content)
                yield from (sample for sample in candidates if self.reaches(webhook, sample))
        except ApiError as error:
            self.errors[webhook] = error

    def _kinds(self, webhook: Webhook) -> Iterator[tuple[ApiResource, Object]]:
        """Each kind to try, with a minimal object: built-in kinds, then the webhook's CRDs."""
        yield from minimal.BUILT_IN.items()
        built_in_groups = {group for group, _ in kinds.BUILT_IN}
        if all(built_in_groups.issuperset(rule.groups) for rule in webhook.coverage.rules):
            return
        for name in self._crd_names:
            plural, _, group = name.partition(".")
            if not any(
                webhook.coverage.intercepts(group, plural, namespaced=namespaced)
                for namespaced in (True, False)
            ):
                continue
            spec = (self._connection.get(builtin.DEFINITIONS, "", name) or {}).get("spec", {})
            # The stored version needs no conversion, which could fail for reasons of its own.
            for version in sorted(spec.get("versions", ()), key=lambda each: not each["storage"]):
                if version["served"]:
                    yield builtin.custom(spec, version), minimal.custom(version)

    def _candidates(
        self, webhook: Webhook, collection: ApiResource, content: Object
    ) -> Iterator[Sample]:
        """Samples of one kind: creations if the webhook takes CREATE, or else updates.

        For a custom resource, a copy of an existing object comes first. Secrets get no updates,
        since those would take a list of them all.
        """
        if _has_rule(webhook, collection, "CREATE"):
            if collection not in minimal.BUILT_IN:
                yield from islice(self._copies(webhook, collection), 1)
            for namespace in self._namespaces_to_try(webhook) if collection.namespaced else [""]:
                yield _creation(webhook, collection, namespace, {}, content)
        elif _has_rule(webhook, collection, "UPDATE") and collection != builtin.SECRETS:
            for item in self._existing(webhook, collection):
                metadata = item["metadata"]
                labels = metadata.get("labels", {})
                yield Sample(
                    collection, metadata.get("namespace", ""), metadata["name"], labels, None
                )

    def _copies(self, webhook: Webhook, collection: ApiResource) -> Iterator[Sample]:
        """Creations of copies of existing objects, which the webhook matches.

        A copy of a real object meets patterns and validation rules that a made-up one may not.
        """
        for item in self._existing(webhook, collection):
            metadata = item["metadata"]
            content = {key: value for key, value in item.items() if key != "status"}
            namespace, labels = metadata.get("namespace", ""), metadata.get("labels", {})
            copy = _creation(webhook, collection, namespace, labels, content)
            if self.reaches(webhook, copy):
                yield copy

    def _existing(self, webhook: Webhook, collection: ApiResource) -> list[Object]:
        """The first objects of a kind, or none if they cannot be listed."""
        try:
            return list(islice(self._connection.each(collection), _MAX_OBJECTS_LISTED))
        except ApiError as error:
            self.errors[webhook] = error
            return []

    def _namespaces_to_try(self, webhook: Webhook) -> list[str]:
        """The namespaces to create a sample in, among those that the webhook selects.

        The server's namespace comes first, since whoever deploys it may write there.
        """
        server_namespace = webhook.service.namespace if webhook.service else ""
        selector = webhook.coverage.namespaces
        selected = [name for name, labels in self._namespaces.items() if matches(selector, labels)]
        if not selected:
            self.errors[webhook] = ApiError("its selector matches no namespace")
        selected.sort(
            key=lambda name: (
                name != server_namespace,
                name != "default",
                name in kinds.SYSTEM_NAMESPACES,
            )
        )
        return selected[:_NAMESPACES_TRIED]


def _has_rule(webhook: Webhook, collection: ApiResource, operation: str) -> bool:
    """Whether one of the webhook's rules matches this operation on this resource and version."""
    version = collection.api_version.rpartition("/")[2]
    return any(
        rule.reaches(collection.group, (operation,), collection.namespaced)
        and not {"*", version}.isdisjoint(rule_field.as_str_list("apiVersions"))
        and any(name.removesuffix("/*") in ("*", collection.plural) for name in rule.resources)
        for rule, rule_field in zip(
            webhook.coverage.rules, (webhook.field / "rules").items(), strict=True
        )
    )


def _creation(
    webhook: Webhook, collection: ApiResource, namespace: str, labels: Labels, content: Object
) -> Sample:
    """A sample that creates `content`, labelled so that the webhook's selectors match it."""
    selector, name = webhook.coverage.objects, minimal.NAME
    if collection == builtin.NAMESPACES:
        selector += webhook.coverage.namespaces
        labels = {kinds.NAME_LABEL: name}
    labels = labels_matching(selector, labels)
    if collection == builtin.NAMESPACES:
        name = labels.get(kinds.NAME_LABEL, name)
    header = {"apiVersion": collection.api_version, "kind": collection.kind}
    metadata = {"name": name, "labels": labels}
    return Sample(collection, namespace, name, labels, {**content, **header, "metadata": metadata})
