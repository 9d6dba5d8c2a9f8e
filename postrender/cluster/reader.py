"""Reads objects from the cluster, into the same model that rules use for a render."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import ApiResource, Connection, Object
from postrender.cluster.kubectl import ApiError
from postrender.kube.host import Host
from postrender.kube.resource import Resource
from postrender.manifests.data import KeyPath
from postrender.manifests.document import Document
from postrender.manifests.spool import Spool

_CONCURRENT_REQUESTS = 4

# A live object has no source text.
_NO_DOCUMENT = Document(Spool(), b"", "", 0, 0)


class LiveResource(Resource):
    """An object from the cluster, which can be read like one in a render. It has no lines."""

    def __init__(self, content: dict[str, Any]) -> None:
        super().__init__(_NO_DOCUMENT, (), content.get("apiVersion", ""), content["kind"])
        self.edited = content

    @cached_property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    def line_of(self, path: KeyPath) -> int:
        return 0


class ObjectRef(NamedTuple):
    """Identifies one object in the cluster, or without a name every object of the kind."""

    collection: ApiResource
    namespace: str = ""
    name: str = ""

    @classmethod
    def of(cls, resource: Resource, namespace: str = "") -> "ObjectRef":
        """The reference to a resource. `namespace` is used if the resource names none."""
        collection = builtin.collection(resource.api_version, resource.kind)
        object_namespace = (resource.namespace or namespace) if collection.namespaced else ""
        return cls(collection, object_namespace, resource.name)

    @property
    def title(self) -> str:
        return f"{self.collection.kind}/{self.name}"

    @property
    def path(self) -> str:
        return self.collection.path(self.namespace, self.name)

    def delete_command(self, host: Host) -> str:
        """The kubectl command that deletes the object, for a remedy."""
        kind = self.collection.kind.lower()
        return host.kubectl_command("delete", kind, self.name, namespace=self.namespace)

    def among(self, objects: Release) -> list[Resource]:
        """The object, if it is among those that have been read."""
        return objects.find(self.collection.kind, self.name, self.namespace)

    def fetch(
        self, connection: Connection, keeps: Callable[[Object], bool] = bool
    ) -> list[Resource]:
        """Reads the object, or else those of the kind that `keeps` accepts. Absence is no error."""
        if self.name:
            found = connection.get(self.collection, self.namespace, self.name)
            return [LiveResource(found)] if found else []
        listed = connection.each(self.collection, self.namespace)
        return [LiveResource(content) for content in listed if keeps(content)]


CONFIGURATIONS = [ObjectRef(collection) for collection in builtin.CONFIGURATIONS]


def live_view(resources: list[Resource], like: Release) -> Release:
    """A Release of live objects, with the namespace, host and profiles of `like`."""
    return Release(resources, like.explicit_namespace, like.host, like.profiles)


def objects(connection: Connection, targets: list[ObjectRef], like: Release) -> Release:
    """Reads the objects into a Release like `like`. Raises an `ApiError` if a read fails."""
    return live_view([found for each in targets for found in each.fetch(connection)], like)


def read_each(
    connection: Connection, refs: list[ObjectRef], keeps: Callable[[Object], bool] = bool
) -> tuple[list[Resource], dict[ObjectRef, ApiError]]:
    """Reads concurrently, and returns the objects found and the error of each failed read."""
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
        pending = {ref: pool.submit(ref.fetch, connection, keeps) for ref in refs}
    found, errors = [], {}
    for ref, future in pending.items():
        try:
            found += future.result()
        except ApiError as error:
            errors[ref] = error
    return found, errors
