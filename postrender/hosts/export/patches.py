"""One object's change as entries of a kustomization's `patches`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from postrender.hosts.export.operations import JsonPatch, Operation
from postrender.hosts.export.secrecy import Secrecy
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


class Writer(NamedTuple):
    """`tested` has the places in an object that the edits of other objects rest on."""

    targets: PatchTargets
    secrecy: Secrecy
    tested: Mapping[Resource, list[KeyPath]]

    def entries(
        self, before: Resource, content: Any, *, is_needed: bool = False
    ) -> list[dict[str, Any]]:
        """`content` is None for an object that is removed. One that `is_needed` always has some."""
        patch, target = JsonPatch(before, self.secrecy), self.targets.of(before)
        if content is None:
            tests = patch.tests([before.annotation(hooks.HOOK).path])
            return [_json_patch(target, tests), _merge_patch(before, {"$patch": "delete"})]
        operations = patch.to(content, self.tested.get(before, []))
        if not (operations or is_needed):
            return []
        # kustomize passes over a target that matches nothing, but fails on a merge patch that does.
        presence = [] if merge_would_change(content) else [_merge_patch(before, {})]
        return [_json_patch(target, operations or patch.tests([])), *presence]


def _json_patch(target: dict[str, str], operations: list[Operation]) -> dict[str, Any]:
    lines = (f"- {emit.flow(operation, emit.Style())}\n" for operation in operations)
    return {"target": target, "patch": "".join(lines)}


def _merge_patch(resource: Resource, content: dict[str, str]) -> dict[str, Any]:
    metadata = {"name": resource.name}
    if resource.namespace:
        metadata["namespace"] = resource.namespace
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return {"patch": emit.document(identity | content)}


def merge_would_change(value: Any, key: str = "") -> bool:
    """Even an empty merge patch drops list items whose key is missing or repeats."""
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
