"""One object's change as entries of a kustomization's `patches`."""

from typing import Any

from postrender.hosts.export.operations import JsonPatch, Operation
from postrender.hosts.export.secrecy import Secrecy
from postrender.hosts.export.targets import Targets
from postrender.kube import hooks
from postrender.kube.resource import Resource
from postrender.manifests import emit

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


def entries(
    before: Resource, after: Resource | None, targets: Targets, secrecy: Secrecy
) -> list[dict[str, Any]]:
    """`after` is None for an object that is removed."""
    patch, target = JsonPatch(before, secrecy), targets.of(before)
    if after is None:
        tests = patch.tests([before.annotation(hooks.HOOK).path])
        return [_json_patch(target, tests), _merge_patch(before, {"$patch": "delete"})]
    if not (operations := patch.to(after.data)):
        return []
    # kustomize passes over a target that matches nothing, but fails on a merge patch that does.
    presence = [] if _merge_would_change(after.data) else [_merge_patch(before, {})]
    return [_json_patch(target, operations), *presence]


def _json_patch(target: dict[str, str], operations: list[Operation]) -> dict[str, Any]:
    lines = (f"- {emit.flow(operation, emit.Style())}\n" for operation in operations)
    return {"target": target, "patch": "".join(lines)}


def _merge_patch(resource: Resource, content: dict[str, str]) -> dict[str, Any]:
    metadata = {"name": resource.name}
    if resource.namespace:
        metadata["namespace"] = resource.namespace
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    return {"patch": emit.document(identity | content)}


def _merge_would_change(value: Any, key: str = "") -> bool:
    """Even an empty merge patch drops list items whose key is missing or repeats."""
    if isinstance(value, dict):
        return any(_merge_would_change(child, name) for name, child in value.items())
    if not isinstance(value, list):
        return False
    if key in _MERGE_KEYS:
        items = (item for item in value if isinstance(item, dict))
        keys = {str(item[name]) for item in items for name in _MERGE_KEYS[key] if item.get(name)}
        if len(keys) < len(value):
            return True
    return any(map(_merge_would_change, value))
