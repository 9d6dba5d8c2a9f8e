"""The patches as a part of a HelmRelease's spec."""

from typing import Any

from postrender.hosts.export.patches import Writer
from postrender.hosts.export.reach import is_helm_hook
from postrender.hosts.export.secrecy import leaves
from postrender.kube import argo
from postrender.kube.resource import Resource
from postrender.manifests import data, emit

# Comments inside a patch's text, where no formatter or merge drops them. Users store both.
MARK = "# postrender"
DRIFT_NOTE = "# with driftDetection.ignore: "
ARGO_ONLY = [
    ("metadata", "annotations", key)
    for key in (argo.IGNORE_DIFFERENCES, argo.SYNC_OPTIONS, argo.SYNC_WAVE)
]


def spec_for(
    changed: dict[Resource, Resource | None], writer: Writer, users_ignored: list[Any]
) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    patches, ignored = [], []
    for before, after in changed.items():
        content = after and _without_argo(before, after)
        entries, head = writer.entries(before, content), f"{MARK}\n"
        # The default depends on a feature gate of the controller.
        if entries and is_helm_hook(before):
            spec["postRenderStrategy"] = "combined"
        drift = after and _drift(before, after, writer, is_patched=bool(entries))
        if drift and drift not in users_ignored:
            ignored.append(drift)
            entries = writer.entries(before, content, is_needed=True)
            head += f"{DRIFT_NOTE}{emit.flow(drift, emit.Style())}\n"
        for entry in entries:
            patches.append({**entry, "patch": head + entry["patch"]})
            head = f"{MARK}\n"
    spec["postRenderers"] = [{"kustomize": {"patches": patches}}] if patches else []
    return spec | ({"driftDetection": {"ignore": ignored}} if ignored else {})


def _without_argo(before: Resource, after: Resource) -> Any:
    content = after.data
    for path in ARGO_ONLY:
        if (old := before.at(path)).written:
            content = data.with_value(content, path, old.value)
        elif after.at(path).written:
            content = data.without(content, path)
    return content


def _drift(before: Resource, after: Resource, writer: Writer, *, is_patched: bool) -> Any:
    """Flux looks for no drift in hooks, nor in a field that the chart leaves out."""
    pointers = argo.ignored_pointers(after)
    if is_helm_hook(after) or pointers == argo.ignored_pointers(before):
        return None
    places = (data.pointer(path) + "/" for path, _ in leaves((), before.data))
    if is_patched or any(place.startswith(f"{each}/") for place in places for each in pointers):
        return {"target": writer.targets.of(after), "paths": pointers}
    return None
