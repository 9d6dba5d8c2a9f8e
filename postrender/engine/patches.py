"""Applies the configuration file's `patches`. Each is a separate step, before the rules."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.errors import ConfigError, suggestion
from postrender.kube import selectors
from postrender.kube.resource import Edit, Resource
from postrender.kube.workloads import Container
from postrender.manifests import data, scalars
from postrender.manifests.data import KeyPath

ID = "patches"
PATCH = Hazard(
    "user-patch",
    "info",
    "One of the user's own patches applies.",
    cause="The configuration file has an entry under `patches` for this object.",
    repair="Nothing. To leave the object alone, remove that entry.",
    check="Run `postrender diff` on the render.",
)

Patch = dict[str, Any]
_SHELLS = ("sh", "bash", "ash", "dash")


def plan(release: Release, patch: Patch, label: str) -> Iterator[Outcome]:
    """One fix for each object that the patch targets. `label` names the patch in messages.

    Raises ConfigError if the patch matches nothing, unless it is optional or the release is empty.
    A patch of flags matches only an object that has the named container.
    """
    matched = False
    for resource in release.resources:
        if not is_target(resource, patch["target"]):
            continue
        containers = _containers(release, resource, patch)
        if _edits_flags(patch) and not containers:
            continue
        matched = True
        edits = [edit for container in containers for edit in _flag_edits(container, patch, label)]
        for key, value in patch.get("setAnnotations", {}).items():
            edits += resource.annotation(key).set(scalars.as_key(value))
        for key, value in patch.get("setLabels", {}).items():
            edits += (resource / "metadata" / "labels" / key).set(scalars.as_key(value))
        if patch.get("delete"):
            edits.append(Edit("drop", resource))
        if "jsonPatch" in patch:
            edits += _json_edits(resource, patch["jsonPatch"], label)
        yield Fix(PATCH, resource.root, f"{label} of the configuration asks for it", edits)
    if not matched and not patch.get("optional") and release.resources:
        raise ConfigError(
            f"{label} matches nothing{_hint(release, patch)}; if that is intended, mark it "
            "`optional: true`"
        )


def is_target(resource: Resource, target: dict[str, Any]) -> bool:
    """Whether the object has the target's kind, labels and name, before or after a rename."""
    if target.get("kind", resource.kind) != resource.kind:
        return False
    names = (resource.name, resource.original_name)
    labels = {key: scalars.as_key(value) for key, value in target.get("labels", {}).items()}
    named = any(fnmatchcase(name, target.get("name", "*")) for name in names)
    return named and selectors.matches(selectors.equal_to(labels), resource.labels)


def _hint(release: Release, patch: Patch) -> str:
    """The likely misspelling in a patch that matches nothing, to append to the error."""
    target = patch["target"]
    kinds = {resource.kind for resource in release.resources}
    if "kind" in target and target["kind"] not in kinds:
        return f": there is no {target['kind']} ({suggestion(target['kind'], kinds)})"
    found = [
        workload for resource, workload in release.workloads.items() if is_target(resource, target)
    ]
    if names := {container.name for workload in found for container in workload.containers}:
        return f": no such container ({suggestion(patch['container'], names)})"
    return ""


def _edits_flags(patch: Patch) -> bool:
    return "setFlags" in patch or "removeFlags" in patch


def _containers(release: Release, resource: Resource, patch: Patch) -> list[Container]:
    """The object's containers whose flags the patch edits."""
    if not _edits_flags(patch) or resource not in release.workloads:
        return []
    return [
        container
        for container in release.workloads[resource].containers
        if fnmatchcase(container.name, patch["container"])
    ]


def _runs_shell_command(container: Container) -> bool:
    """Whether the container's command line is like `sh -c SCRIPT`."""
    match container.args:
        case [program, option, _script, *_]:
            return os.path.basename(program) in _SHELLS and fnmatchcase(option, "-*c")
    return False


def _flag_edits(container: Container, patch: Patch, label: str) -> list[Edit]:
    """The edits for a patch's `removeFlags` and `setFlags` in one container."""
    if _runs_shell_command(container):
        raise ConfigError(
            f"{label}: container {container.name} runs a shell command, whose flags cannot be "
            "edited; use jsonPatch"
        )
    edits = [
        edit
        for name in patch.get("removeFlags", ())
        for edit in container.flags.remove(name.lstrip("-"))
    ]
    removed = {name.lstrip("-") for name in patch.get("removeFlags", ())}
    for as_written, value in patch.get("setFlags", {}).items():
        name = as_written.lstrip("-")
        if name in removed:
            raise ConfigError(f"{label} both sets and removes the flag {name}")
        text = None if value is None else scalars.as_key(value)
        edits += container.flags.set(name, text, dashes=as_written.removesuffix(name))
    return edits


def _json_edits(resource: Resource, operations: list[dict[str, Any]], label: str) -> list[Edit]:
    """The edits that have the same effect as a JSON Patch on the object."""
    import json

    import jsonpatch
    from jsonpointer import JsonPointerException

    # Through JSON, so that two aliases of one anchor become two values.
    patched = json.loads(json.dumps(resource.data))
    for index, operation in enumerate(operations):
        try:
            patched = jsonpatch.apply_patch(
                patched, json.loads(json.dumps([operation])), in_place=True
            )
        except (
            jsonpatch.JsonPatchException,
            JsonPointerException,
            TypeError,
            LookupError,
        ) as error:
            # The library's message quotes the values, which may be a Secret's.
            problem = (
                "its test fails"
                if isinstance(error, jsonpatch.JsonPatchTestFailed)
                else "the path does not exist"
            )
            raise ConfigError(
                f"{label}.jsonPatch[{index}]: cannot {operation['op']} {operation['path']} in "
                f"{resource.title}: {problem}"
            ) from None
    if not isinstance(patched, dict) or patched.get("kind") != resource.data.get("kind"):
        raise ConfigError(f"{label}.jsonPatch must not change the kind of {resource.title}")
    return list(_differences(resource, (), resource.data, patched))


def _differences(resource: Resource, path: KeyPath, old: Any, new: Any) -> Iterator[Edit]:
    """The edits that turn `old` into `new`, each as deep in the object as possible.

    A list whose length changes is replaced as a whole.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        yield from (Edit("remove", resource, (*path, key)) for key in old if key not in new)
        for key, value in new.items():
            if key in old:
                yield from _differences(resource, (*path, key), old[key], value)
            else:
                yield Edit("update", resource, (*path, key), value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _differences(resource, (*path, index), before, after)
    elif not data.same(old, new):
        yield Edit("update", resource, path, new)
