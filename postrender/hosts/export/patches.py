"""Writes one object's change as entries of a kustomization's `patches`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from postrender.hosts.export.json_patch import JsonPatch, Operation
from postrender.hosts.export.secret_guard import SecretGuard
from postrender.hosts.export.targets import PatchTargets
from postrender.kube import hooks
from postrender.kube.resource import Resource
from postrender.manifests import emit
from postrender.manifests.data import KeyPath

# The lists that a merge patch joins by a key, in the kinds that have any.
_MERGE_KEYS = {
    **dict.fromkeys(
        ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "secrets"), ("name",)
    ),
    "ports": ("containerPort", "port"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey",),
}


class PatchWriter(NamedTuple):
    """Writes `patches` entries for the objects of one render.

    `tested_paths` has, for each object, the fields that the edits of other objects depend on.
    """

    targets: PatchTargets
    secret_guard: SecretGuard
    tested_paths: Mapping[Resource, list[KeyPath]]

    def entries(
        self, before: Resource, content: Any, *, even_if_unchanged: bool = False
    ) -> list[dict[str, Any]]:
        """The entries that turn the chart's object into `content`, or delete it if that is None.

        They are a JSON patch and, where that is safe, a merge patch that makes kustomize fail if
        the object is missing. An object with nothing to edit or test gets no entries, unless
        `even_if_unchanged` is set.
        """
        patch, target = JsonPatch(before, self.secret_guard), self.targets.of(before)
        if content is None:
            tests = patch.tests([before.annotation(hooks.HOOK).path])
            return [_json_patch(target, tests), _merge_patch(before, {"$patch": "delete"})]
        operations = patch.operations_to(content, self.tested_paths.get(before, []))
        if not (operations or even_if_unchanged):
            return []
        # kustomize passes over a target that matches nothing, but fails on a merge patch that does.
        presence = [] if merge_would_change(content) else [_merge_patch(before, {})]
        return [_json_patch(target, operations or patch.tests([])), *presence]


def _json_patch(target: dict[str, str], operations: list[Operation]) -> dict[str, Any]:
    """A `patches` entry with a JSON patch, one operation to a line."""
    lines = (f"- {emit.flow(operation, emit.Style())}\n" for operation in operations)
    return {"target": target, "patch": "".join(lines)}


def _merge_patch(resource: Resource, content: dict[str, str]) -> dict[str, Any]:
    """A `patches` entry with a strategic merge patch that names the object and adds `content`."""
    metadata = {"name": resource.name}
    if resource.namespace:
        metadata["namespace"] = resource.namespace
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return {"patch": emit.document(identity | content)}


def merge_would_change(value: Any, key: str = "") -> bool:
    """Whether even an empty strategic merge patch would change this content.

    It drops list items whose merge key is missing or repeats. `key` is the field that holds
    `value`.
    """
    if isinstance(value, dict):
        return any(merge_would_change(child, name) for name, child in value.items())
    if not isinstance(value, list):
        return False
    if key in _MERGE_KEYS:
        items = (item for item in value if isinstance(item, dict))
        keys = {str(item[name]) for item in items for name in _MERGE_KEYS[key] if item.get(name)}
        if len(keys) < len(value):
            return True
    return any(map(merge_would_change, value))
