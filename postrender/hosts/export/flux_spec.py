"""Builds the part of a Flux HelmRelease's spec that carries postrender's patches."""

from typing import Any

from postrender.hosts.export.patchability import is_helm_hook
from postrender.hosts.export.patches import PatchWriter
from postrender.hosts.export.secret_guard import leaves
from postrender.kube import argo
from postrender.kube.resource import Resource
from postrender.manifests import data, emit

# Comments inside a patch's text, where no formatter or merge drops them. Users have both in
# their HelmReleases, so the wording must not change.
MARKER_COMMENT = "# postrender"
DRIFT_COMMENT = "# with driftDetection.ignore: "
ARGO_ANNOTATIONS = [
    ("metadata", "annotations", key)
    for key in (argo.IGNORE_DIFFERENCES, argo.SYNC_OPTIONS, argo.SYNC_WAVE)
]


def spec_for(
    changed: dict[Resource, Resource | None], writer: PatchWriter, users_drift_rules: list[Any]
) -> dict[str, Any]:
    """The `postRenderers`, `postRenderStrategy` and `driftDetection` that make these changes.

    `changed` maps each object of the chart to its edited version, or to None if it is removed. A
    drift rule that the user already has is not repeated.
    """
    spec: dict[str, Any] = {}
    patches, drift_rules = [], []
    for before, after in changed.items():
        content = after and _without_argo_edits(before, after)
        entries = writer.entries(before, content)
        header = f"{MARKER_COMMENT}\n"
        # Whether hooks are patched by default depends on a feature gate of helm-controller.
        if entries and is_helm_hook(before):
            spec["postRenderStrategy"] = "combined"
        drift_rule = after and _drift_rule(before, after, writer, is_patched=bool(entries))
        if drift_rule and drift_rule not in users_drift_rules:
            drift_rules.append(drift_rule)
            entries = writer.entries(before, content, even_if_unchanged=True)
            header += f"{DRIFT_COMMENT}{emit.flow(drift_rule, emit.Style())}\n"
        for entry in entries:
            patches.append({**entry, "patch": header + entry["patch"]})
            header = f"{MARKER_COMMENT}\n"
    spec["postRenderers"] = [{"kustomize": {"patches": patches}}] if patches else []
    if drift_rules:
        spec["driftDetection"] = {"ignore": drift_rules}
    return spec


def _without_argo_edits(before: Resource, after: Resource) -> Any:
    """The edited object's content, with Argo CD's annotations as the chart had them."""
    content = after.data
    for path in ARGO_ANNOTATIONS:
        if (old := before.at(path)).written:
            content = data.with_value(content, path, old.value)
        elif after.at(path).written:
            content = data.without(content, path)
    return content


def _drift_rule(before: Resource, after: Resource, writer: PatchWriter, *, is_patched: bool) -> Any:
    """The `driftDetection.ignore` entry for the fields that Argo CD would be told to ignore.

    None if no entry is needed: the rules added no ignored field, the object is a Helm hook, or it
    is not patched and the chart leaves those fields out. Flux looks for no drift in hooks, nor in a
    field that it does not apply.
    """
    pointers = argo.ignored_pointers(after)
    if is_helm_hook(after) or pointers == argo.ignored_pointers(before):
        return None
    chart_fields = (data.pointer(path) + "/" for path, _ in leaves((), before.data))
    if is_patched or any(
        field.startswith(f"{pointer}/") for field in chart_fields for pointer in pointers
    ):
        return {"target": writer.targets.of(after), "paths": pointers}
    return None
