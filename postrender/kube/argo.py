"""Argo CD's per-resource annotations."""

import re
from typing import Any

from postrender.kube.resource import Edit, Resource
from postrender.manifests import emit, text
from postrender.manifests.nodes import YamlError

IGNORE_DIFFERENCES = "argocd.argoproj.io/ignore-differences"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"


def wave(resource: Resource, *, by_weight: bool = True) -> int:
    """A resource's sync wave.

    With `by_weight`, Helm's hook weight stands in for a missing wave, also on a resource that is no
    hook.
    """
    keys = (SYNC_WAVE, "helm.sh/hook-weight") if by_weight else (SYNC_WAVE,)
    values = (resource.annotation(key).as_str() for key in keys)
    return next((int(value) for value in values if re.fullmatch("[-+]?[0-9]{1,18}", value)), 0)


def _ignore_rules(resource: Resource) -> dict[str, Any]:
    """The parsed ignore-differences annotation, always with a list of `jsonPointers`."""
    annotation = resource.annotation(IGNORE_DIFFERENCES)
    try:
        rules = text.load(annotation.text()) or {} if annotation.text() else {}
    except YamlError:
        rules = None
    pointers = rules.get("jsonPointers") or [] if isinstance(rules, dict) else None
    if not isinstance(pointers, list) or not all(isinstance(item, str) for item in pointers):
        raise annotation.error("must be YAML with a jsonPointers list of strings")
    return {**(rules or {}), "jsonPointers": pointers}


def ignored_pointers(resource: Resource) -> list[str]:
    """The JSON pointers in a resource's ignore-differences annotation."""
    return list(_ignore_rules(resource)["jsonPointers"])


def ignore(resource: Resource, pointers: list[str]) -> list[Edit]:
    """The edits that add JSON pointers to a resource's ignore-differences annotation."""
    rules = _ignore_rules(resource)
    if set(pointers).issubset(rules["jsonPointers"]):
        return []
    rules["jsonPointers"] = list(dict.fromkeys([*rules["jsonPointers"], *pointers]))
    return resource.annotation(IGNORE_DIFFERENCES).update(emit.document(rules))


def apply_server_side(resource: Resource) -> list[Edit]:
    """The edits that add the sync option ServerSideApply=true, unless the chart sets it at all."""
    annotation = resource.annotation(SYNC_OPTIONS)
    if any(option.startswith("ServerSideApply=") for option in annotation.as_comma_list()):
        return []
    return annotation.update(",".join([*annotation.as_comma_list(), "ServerSideApply=true"]))
