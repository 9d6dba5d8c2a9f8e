"""An object's earlier names, from kustomize's annotations, and its name after the build."""

import json
from functools import cached_property

from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.manifests import data

_INTERNAL_PREFIX = "internal.config.kubernetes.io/"
_HASH_LETTERS = str.maketrans("013ae", "ghkmt")
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def is_cluster_scoped(resource: Resource) -> bool:
    """Whether kustomize takes the object for cluster-scoped. It knows only the built-in kinds."""
    return (resource.group, resource.kind) in kinds.CLUSTER_SCOPED


def namespace_of(resource: Resource) -> str:
    """The namespace as kustomize compares it: "" if cluster-scoped, and `default` if unset."""
    return "" if is_cluster_scoped(resource) else resource.namespace or "default"


def recorded_list(resource: Resource, key: str) -> list[str]:
    """The items of one of kustomize's internal annotations, such as `previousNames`."""
    if not resource.may_contain(key.encode()):
        return []
    return resource.annotation(_INTERNAL_PREFIX + key).as_comma_list()


def _record_rename(resource: Resource, old: str) -> None:
    """Records an object's old name as kustomize does, so that a patch for it still applies."""
    # This is what kustomize records for a cluster-scoped object.
    namespace = namespace_of(resource) or "_non_namespaceable_"
    earlier = {
        "previousNames": old,
        "previousNamespaces": namespace,
        "previousKinds": resource.kind,
    }
    for key, item in earlier.items():
        items = ",".join([*recorded_list(resource, key), item])
        resource.edited = data.with_value(
            resource.data, resource.annotation(_INTERNAL_PREFIX + key).path, items
        )


def record_renames(resources: list[Resource]) -> None:
    """Adds the old name to kustomize's annotations on each object that a rule has renamed."""
    for resource in (each for each in resources if each.edited is not None):
        if (old := resource.before_edits.as_str("metadata", "name")) != resource.name:
            _record_rename(resource, old)


def first_namespace(resource: Resource) -> str:
    """The namespace that the object had before any overlay moved it."""
    return next(iter(recorded_list(resource, "previousNamespaces")), "") or namespace_of(resource)


def began_in(resource: Resource, namespace: str) -> bool:
    """Whether that is the object's `first_namespace`. It avoids a parse where the text says no."""
    if is_cluster_scoped(resource):
        return False
    spellings = (f"previousNamespaces: {quote}{namespace}".encode() for quote in ("", "'", '"'))
    if resource.may_contain(b"previousNamespaces") and not resource.may_contain(*spellings):
        return False
    return first_namespace(resource) == namespace


def needs_hash_suffix(resource: Resource) -> bool:
    """Whether this is a generated ConfigMap or Secret, whose name has yet to get its hash."""
    return resource.kind in ("ConfigMap", "Secret") and bool(
        recorded_list(resource, "needsHashSuffix")
    )


def is_local_config(resource: Resource) -> bool:
    """Whether the object only configures the build, so that kustomize will not print it."""
    key = "config.kubernetes.io/local-config"
    if not resource.may_contain(key.encode()):
        return False
    return resource.annotation(key).written and resource.annotation(key).as_str() != "false"


class NameHistory:
    """The names of one object. `earlier_names` are those that a reference may still hold."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self._name = resource.name
        self.earlier_names = set(recorded_list(resource, "previousNames"))
        if needs_hash_suffix(resource):
            self.earlier_names.add(self._name)

    @cached_property
    def final_name(self) -> str:
        """The name that the object will have at the end of the build."""
        return (
            f"{self._name}-{_hash_suffix(self.resource)}"
            if needs_hash_suffix(self.resource)
            else self._name
        )


def _hash_suffix(resource: Resource) -> str:
    """The hash that kustomize appends to a generated object's name, computed in its way."""
    from hashlib import sha256

    content = resource.data
    hashed = {"kind": resource.kind, "name": "", "data": _empty_if_null(content.get("data"))}
    extra = "binaryData"
    if resource.kind == "Secret":
        hashed["type"], extra = _empty_if_null(content.get("type")), "stringData"
    if isinstance(content.get(extra), dict):
        hashed[extra] = content[extra]
    encoded = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(encoded.translate(_GO_ESCAPES).encode()).hexdigest()[:10].translate(_HASH_LETTERS)


def _empty_if_null(value: object) -> object:
    return "" if value is None else value
