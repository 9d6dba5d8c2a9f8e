"""Applies a render as Argo CD does with pruning on, and without RespectIgnoreDifferences."""

from contextlib import suppress

import jsonpatch
import yaml

from tests.support.manifests import annotations, dump, load
from tests.support.programs import program, run

_PHASES = {
    "PreSync": {"pre-install", "pre-upgrade"},
    "PostSync": {"post-install", "post-upgrade"},
}


class ArgoSync:
    def __init__(self, api, namespace, node):
        self._api, self._namespace, self._node = api, namespace, node
        self._applied = {}

    def sync(self, render):
        objects = load(render)
        self._run_hooks(objects, "PreSync")
        self._apply(objects, lambda content: True)
        self._run_hooks(objects, "PostSync")

    def self_heal(self, render):
        """Only the objects that differ, and no hooks."""
        self._apply(load(render), self._differs)

    def _address(self, content):
        version, kind = content["apiVersion"], content["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if not (kind.startswith("Cluster") or kind.endswith("WebhookConfiguration")):
            root += f"/namespaces/{self._namespace}"
        return f"{root}/{kind.lower()}s/{content['metadata']['name']}"

    def _delete(self, address):
        self._api.request("DELETE", f"{address}?propagationPolicy=Background")

    def _kubectl_apply(self, objects):
        command = [program("kubectl"), "apply", "-n", self._namespace, "--validate=false", "-f-"]
        server_side = [
            each for each in objects if "ServerSideApply=true" in _listed(each, "sync-options")
        ]
        if others := [each for each in objects if each not in server_side]:
            run(*command, stdin=dump(*others))
        if server_side:
            run(*command, "--server-side", "--force-conflicts", stdin=dump(*server_side))

    def _apply(self, objects, is_due):
        wanted = {self._address(each): each for each in objects if not _listed(each, "hook")}
        due = {address: each for address, each in wanted.items() if is_due(each)}
        for address in self._applied.keys() - wanted.keys():
            self._delete(address)
            del self._applied[address]
        self._kubectl_apply(list(due.values()))
        self._applied |= due

    def _run_hooks(self, objects, phase):
        hooks = [each for each in objects if _listed(each, "hook") & {phase, *_PHASES[phase]}]
        for hook in sorted(hooks, key=lambda each: (_wave(each), each["kind"] == "Job")):
            address = self._address(hook)
            policies = _listed(hook, "hook-delete-policy") or {"BeforeHookCreation"}
            if policies & {"BeforeHookCreation", "before-hook-creation"}:
                self._delete(address)
            if self._api.get(address):
                self._kubectl_apply([hook])
            else:
                self._api.must("POST", address.rpartition("/")[0], hook)
            if hook["kind"] == "Job":
                self._node.settle()

    def _differs(self, content):
        address = self._address(content)
        live = self._api.get(address)
        if not live or address not in self._applied:
            return True
        rules = yaml.safe_load(
            annotations(content).get("argocd.argoproj.io/ignore-differences", "")
        )
        wanted, applied = (
            _without(each, (rules or {}).get("jsonPointers", ()))
            for each in (content, self._applied[address])
        )
        return wanted != applied or not _is_within(wanted, live)


def _listed(content, key):
    """The words of Argo CD's annotation, or else of Helm's."""
    own = annotations(content)
    words = own.get(f"argocd.argoproj.io/{key}") or own.get(f"helm.sh/{key}", "")
    return {word.strip() for word in words.split(",")} - {""}


def _wave(content):
    return int(next(iter(_listed(content, "sync-wave") or _listed(content, "hook-weight")), 0))


def _without(content, pointers):
    for pointer in pointers:
        with suppress(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            content = jsonpatch.apply_patch(content, [{"op": "remove", "path": pointer}])
    return content


def _is_within(wanted, live):
    """Fields that only the live object has are no difference."""
    if isinstance(wanted, dict):
        return all(_is_within(value, (live or {}).get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(wanted) == len(live or ()) and all(map(_is_within, wanted, live or ()))
    return wanted == live or not (wanted or live)
