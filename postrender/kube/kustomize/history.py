"""What kustomize has noted about an object's earlier names, and the name that it will end with."""

import json
from functools import cached_property

from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.manifests import data

_NOTE = "internal.config.kubernetes.io/"
_HASH_LETTERS = str.maketrans("013ae", "ghkmt")
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def is_cluster_scoped(resource: Resource) -> bool:
    return (resource.group, resource.kind) in kinds.CLUSTER_SCOPED


def namespace_of(resource: Resource) -> str:
    return "" if is_cluster_scoped(resource) else resource.namespace or "default"


def noted(resource: Resource, key: str) -> list[str]:
    return (
        resource.annotation(_NOTE + key).as_comma_list()
        if resource.may_contain(key.encode())
        else []
    )


def _note_rename(resource: Resource, old: str) -> None:
    """Records an object's old name as kustomize does, so that a patch for it still applies."""
    # These are kustomize's words for an object's namespace.
    namespace = namespace_of(resource) or "_non_namespaceable_"
    earlier = {"Names": old, "Namespaces": namespace, "Kinds": resource.kind}
    for part, word in earlier.items():
        key = f"previous{part}"
        words = ",".join([*noted(resource, key), word])
        resource.edited = data.with_value(
            resource.data, resource.annotation(_NOTE + key).path, words
        )


def note_renames(resources: list[Resource]) -> None:
    for resource in (each for each in resources if each.edited is not None):
        if (old := resource.before_edits.as_str("metadata", "name")) != resource.name:
            _note_rename(resource, old)


def first_namespace(resource: Resource) -> str:
    return next(iter(noted(resource, "previousNamespaces")), "") or namespace_of(resource)


def began_in(resource: Resource, namespace: str) -> bool:
    if is_cluster_scoped(resource):
        return False
    spellings = (f"previousNamespaces: {quote}{namespace}".encode() for quote in ("", "'", '"'))
    if resource.may_contain(b"previousNamespaces") and not resource.may_contain(*spellings):
        return False
    return first_namespace(resource) == namespace


def is_hashed(resource: Resource) -> bool:
    return resource.kind in ("ConfigMap", "Secret") and bool(noted(resource, "needsHashSuffix"))


def is_local(resource: Resource) -> bool:
    key = "config.kubernetes.io/local-config"
    if not resource.may_contain(key.encode()):
        return False
    return resource.annotation(key).written and resource.annotation(key).as_str() != "false"


class NameHistory:
    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self._name = resource.name
        self.names = set(noted(resource, "previousNames"))
        if is_hashed(resource):
            self.names.add(self._name)

    @cached_property
    def final_name(self) -> str:
        return f"{self._name}-{_hash(self.resource)}" if is_hashed(self.resource) else self._name


def _hash(resource: Resource) -> str:
    from hashlib import sha256

    content = resource.data
    hashed = {"kind": resource.kind, "name": "", "data": _or_blank(content.get("data"))}
    extra = "binaryData"
    if resource.kind == "Secret":
        hashed["type"], extra = _or_blank(content.get("type")), "stringData"
    if isinstance(content.get(extra), dict):
        hashed[extra] = content[extra]
    encoded = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(encoded.translate(_GO_ESCAPES).encode()).hexdigest()[:10].translate(_HASH_LETTERS)


def _or_blank(value: object) -> object:
    return "" if value is None else value
