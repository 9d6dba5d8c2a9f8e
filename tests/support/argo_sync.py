"""A stand-in for Argo CD's controller: syncs, self-heals, rolls back and deletes a render."""

import json
from contextlib import suppress
from fnmatch import fnmatchcase

import jsonpatch
import yaml
from jsonpointer import JsonPointer, JsonPointerException, resolve_pointer

from tests.support.manifests import annotations, load
from tests.support.programs import program, run

_PHASES = {
    "PreSync": {"pre-install", "pre-upgrade"},
    "PostSync": {"post-install", "post-upgrade"},
    "PreDelete": {"pre-delete"},
}
# Within a wave. Other kinds come last.
_ORDER = (
    *("Secret", "ConfigMap", "ServiceAccount", "CustomResourceDefinition"),
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "Deployment", "Job"),
)
# The lists that a client-side apply merges, and the keys that it may merge them by.
_MERGE_KEYS = {
    **dict.fromkeys(("webhooks", "containers", "initContainers", "volumes", "env"), ("name",)),
    "volumeMounts": ("mountPath",),
    "ports": ("containerPort", "port"),
}
_MANAGER = "argocd-controller"


class SyncFailed(Exception):
    pass


class ArgoSync:
    """Applies renders for one Application, by the syncOptions and ignoreDifferences of `spec`."""

    def __init__(self, api, namespace, node, spec):
        self._api, self._namespace, self._node, self.spec = api, namespace, node, spec
        # By address, what was last applied. Hooks are in it too, and are never pruned.
        self._applied = {}
        self._objects = []

    @property
    def _options(self):
        return set(self.spec["syncPolicy"]["syncOptions"])

    def sync(self, render, prune=True, halt_before=None):
        """Runs a full sync, hooks included. Raises SyncFailed if it fails.

        `halt_before` is a kind, at whose turn somebody terminates the operation.
        """
        self._objects = _load_with_tracking_id(render)
        self._run_hooks("PreSync")
        self._apply_all("ApplyOutOfSyncOnly=true" in self._options, prune, halt_before)
        # That phase starts once all is healthy.
        self._node.settle()
        self._run_hooks("PostSync")

    def self_heal(self, render, prune=True, halt_before=None, changed_only=True):
        """Applies only the objects that differ, or else all of them, and runs no hooks."""
        self._objects = _load_with_tracking_id(render)
        self._apply_all(changed_only, prune, halt_before)

    def roll_back(self, render):
        """Applies an old render, with no hooks, no pruning and the Application's current settings.

        The Application's source does not change, so that still decides what is extraneous.
        """
        desired, self._objects = self._objects, _load_with_tracking_id(render)
        try:
            self._apply_all("ApplyOutOfSyncOnly=true" in self._options, False, None)
        finally:
            self._objects = desired

    def delete(self):
        """Deletes the Application: runs the PreDelete hooks, and removes all that was applied."""
        self._run_hooks("PreDelete")
        for address in list(self._applied):
            self._delete(address)

    def to_prune(self):
        """The addresses of what Argo CD shows as extraneous."""
        tracked = {
            address
            for address, each in self._applied.items()
            if not _annotation_values(each, "hook")
        }
        return tracked - {self._address(each) for each in self._objects}

    def _address(self, content):
        """The object's API path."""
        version, kind = content["apiVersion"], content["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if not kind.startswith(("Cluster", "Custom", "Mutating", "Validating")):
            root += f"/namespaces/{content['metadata'].get('namespace') or self._namespace}"
        plural = f"{kind.lower()}s".replace("policys", "policies").replace("sss", "sses")
        return f"{root}/{plural}/{content['metadata']['name']}"

    def _delete(self, address):
        self._api.request("DELETE", f"{address}?propagationPolicy=Background")
        self._applied.pop(address, None)

    def _apply_all(self, changed_only, prune, halt_before):
        """Prunes, and then applies the objects that are no hooks, wave by wave."""
        for address in self.to_prune() if prune else ():
            self._delete(address)
        wanted = sorted(
            (each for each in self._objects if not _annotation_values(each, "hook")),
            key=_sync_order,
        )
        failures, wave = [], None
        for content in wanted:
            if halt_before and _sync_order(content) >= (0, _ORDER.index(halt_before)):
                break
            if wave not in (None, _wave(content)):
                if failures:
                    break
                self._node.settle()
            wave = _wave(content)
            if not changed_only or self._differs(content):
                try:
                    self._apply(content)
                except SyncFailed as failure:
                    failures.append(str(failure))
        if failures or halt_before:
            raise SyncFailed("; ".join(failures) or "terminated")

    def _apply(self, content):
        """Creates, replaces or patches one object, as the sync options say."""
        address = self._address(content)
        live, options = (
            self._api.get(address),
            self._options | _annotation_values(content, "sync-options"),
        )
        if live and "RespectIgnoreDifferences=true" in self._options:
            # The live object's own annotation counts, as with `postrender argocd bridge`.
            pointers = [
                *_ignored_pointers(live),
                *_pointers_matched_by(self.spec.get("ignoreDifferences", ()), live),
            ]
            content = _with_live_values(content, live, pointers)
        if live and {"Replace=true", "Force=true"} <= options:
            self._delete(address)
            live = None
        managed = f"{address}?fieldManager={_MANAGER}"
        if live and "Replace=true" in options:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            whole = content | {"metadata": content["metadata"] | version}
            status, answer = self._api.request("PUT", managed, whole)
        elif "ServerSideApply=true" in options:
            status, answer = self._api.apply(address, content, _MANAGER)
        elif live:
            is_built_in = not content["apiVersion"].startswith(("cert-manager", "apiextensions"))
            patch = _three_way_patch(self._applied.get(address, {}), content, is_built_in)
            kind = "strategic-merge-patch+json" if is_built_in else "merge-patch+json"
            status, answer = self._api.request("PATCH", managed, patch, patch=kind)
        else:
            path = f"{address.rpartition('/')[0]}?fieldManager={_MANAGER}"
            status, answer = self._api.request("POST", path, content)
        if status >= 300:
            raise SyncFailed(answer["message"][:300])
        self._applied[address] = content

    def _run_hooks(self, phase):
        hooks = [
            each
            for each in self._objects
            if _annotation_values(each, "hook") & {phase, *_PHASES[phase]}
        ]
        hooks.sort(key=_sync_order)
        try:
            for hook in hooks:
                self._run_hook(hook)
        except SyncFailed:
            self._delete_hooks(hooks, "HookFailed", "hook-failed")
            raise
        self._delete_hooks(hooks, "HookSucceeded", "hook-succeeded")

    def _run_hook(self, hook):
        if not _annotation_values(hook, "hook-delete-policy"):
            self._delete(self._address(hook))
        self._delete_hooks([hook], "BeforeHookCreation", "before-hook-creation")
        self._apply(hook)
        if hook["kind"] == "Job":
            self._node.settle()
            job = self._api.get(self._address(hook))
            if job and "completionTime" not in job["status"]:
                raise SyncFailed(f"the hook {hook['metadata']['name']} failed")

    def _delete_hooks(self, hooks, *policy):
        """Deletes the hooks that have this delete policy, in Argo CD's or Helm's spelling."""
        for hook in hooks:
            if _annotation_values(hook, "hook-delete-policy") & set(policy):
                self._delete(self._address(hook))

    def _differs(self, content):
        """Whether Argo CD would show the object as OutOfSync."""
        address = self._address(content)
        live = self._api.get(address)
        if not live or address not in self._applied:
            return True
        wanted, applied = (
            _without(each, _ignored_pointers(content)) for each in (content, self._applied[address])
        )
        return wanted != applied or not _is_subset(wanted | {"stringData": None}, live)


def _load_with_tracking_id(render):
    objects = load(render)
    for each in objects:
        tracking_id = {"argocd.argoproj.io/tracking-id": each["metadata"]["name"]}
        each["metadata"]["annotations"] = annotations(each) | tracking_id
    return objects


def _pointers_matched_by(rules, live):
    """The pointers that the Application's jq expressions yield."""
    for rule in (rule for rule in rules if fnmatchcase(live["kind"], rule["kind"])):
        for expression in rule["jqPathExpressions"]:
            paths = run(program("gojq"), f"[path({expression})]", stdin=json.dumps(live)).stdout
            yield from (JsonPointer.from_parts(path).path for path in json.loads(paths))


def _annotation_values(content, key):
    """The comma-separated values of Argo CD's annotation `key`, or else of Helm's."""
    annotated = annotations(content)
    values = annotated.get(f"argocd.argoproj.io/{key}") or annotated.get(f"helm.sh/{key}", "")
    return {value.strip() for value in values.split(",")} - {""}


def _wave(content):
    return int(
        next(
            iter(
                _annotation_values(content, "sync-wave")
                or _annotation_values(content, "hook-weight")
            ),
            0,
        )
    )


def _sync_order(content):
    """The key by which Argo CD sorts objects: by wave, and then by kind."""
    return _wave(content), (*_ORDER, content["kind"]).index(content["kind"])


def _ignored_pointers(content):
    """The JSON pointers in the object's ignore-differences annotation."""
    rules = yaml.safe_load(annotations(content).get("argocd.argoproj.io/ignore-differences", ""))
    return (rules or {}).get("jsonPointers", ())


def _patched(content, **operation):
    """The content after one JSON patch operation, or unchanged if that cannot be applied."""
    with suppress(jsonpatch.JsonPatchException, JsonPointerException):
        return jsonpatch.apply_patch(content, [operation])
    return content


def _without(content, pointers):
    for pointer in pointers:
        content = _patched(content, op="remove", path=pointer)
    return content


def _with_live_values(content, live, pointers):
    """The content with the live object's values at these JSON pointers."""
    for pointer in pointers:
        if (value := resolve_pointer(live, pointer, None)) is not None:
            content = _patched(content, op="add", path=pointer, value=value)
    return content


def _three_way_patch(before, wanted, merges_lists):
    """kubectl's patch: what is wanted, and the removal of what was applied before and is not."""
    patch = dict.fromkeys(before.keys() - wanted.keys())
    for key, value in wanted.items():
        old = before.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            value = _three_way_patch(old, value, merges_lists)
        elif merges_lists and key in _MERGE_KEYS and old and value:
            merge_key = next(name for name in _MERGE_KEYS[key] if name in old[0])
            old_items = {each[merge_key]: each for each in old}
            value = [
                _three_way_patch(old_items.pop(each[merge_key], {}), each, True) for each in value
            ]
            value += [{merge_key: name, "$patch": "delete"} for name in old_items]
        patch[key] = value
    return patch


def _is_subset(wanted, live):
    """Whether the live object has all that is wanted. Its other fields are no difference."""
    if isinstance(wanted, dict):
        return all(_is_subset(value, (live or {}).get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(wanted) == len(live or ()) and all(map(_is_subset, wanted, live or ()))
    return wanted == live or not (wanted or live)
