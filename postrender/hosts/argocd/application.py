"""The annotations of a release as an Application's own ignoreDifferences."""

from collections.abc import Iterator
from typing import Any

from postrender.analysis.release import Release
from postrender.errors import ConfigError, InputError
from postrender.kube import argo, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field
from postrender.manifests import data
from postrender.manifests.stream import Stream

Entry = dict[str, Any]
_RESPECT = "RespectIgnoreDifferences=true"


def entries(release: Release) -> list[Entry]:
    found = []
    for resource in release.resources:
        if resource.may_contain(argo.IGNORE_DIFFERENCES.encode()) and (
            pointers := argo.ignored_pointers(resource)
        ):
            # With no namespace of its own it follows the destination, which may vary.
            namespace = (
                "" if kinds.is_cluster_scoped(resource.group, resource.kind) else resource.namespace
            )
            entry = {
                "group": resource.group,
                "kind": resource.kind,
                "name": resource.name,
                "namespace": namespace,
            }
            found.append(
                {key: value for key, value in entry.items() if value} | {"jsonPointers": pointers}
            )
    return found


def _subject(entry: Entry) -> list[str]:
    return [entry.get(key) or "" for key in ("group", "kind", "name", "namespace")]


def with_entries(spec: dict[str, Any], wanted: list[Entry]) -> dict[str, Any]:
    if not wanted:
        return spec
    merged = list(spec.get("ignoreDifferences") or ())
    for entry in wanted:
        index = next((i for i, own in enumerate(merged) if _subject(own) == _subject(entry)), None)
        if index is None:
            merged.append(entry)
        else:
            pointers = [*(merged[index].get("jsonPointers") or ()), *entry["jsonPointers"]]
            merged[index] = {**merged[index], "jsonPointers": list(dict.fromkeys(pointers))}
    options = data.get(spec, ("syncPolicy", "syncOptions")) or []
    if _RESPECT not in options:
        options = [*(o for o in options if not o.startswith("RespectIgnoreDifferences=")), _RESPECT]
    return dict(
        data.with_value(
            {**spec, "ignoreDifferences": merged}, ("syncPolicy", "syncOptions"), options
        )
    )


def merged_into(stream: Stream, wanted: list[Entry], name: str | None) -> Iterator[bytes]:
    targets = [
        r
        for r in resources_of(stream)
        if r.kind in ("Application", "ApplicationSet") and name in (None, r.name)
    ]
    if not targets:
        raise InputError(
            f"{stream.file} has no Application or ApplicationSet{f' named {name}' if name else ''}"
        )
    if len(targets) > 1:
        raise ConfigError(
            f"{stream.file} has several; choose one with --name: "
            f"{', '.join(r.name for r in targets)}"
        )
    target = targets[0]
    spec = (
        target / "spec" if target.kind == "Application" else target / "spec" / "template" / "spec"
    )
    _require_shape(spec)
    content = data.with_value(
        target.document.data, target.path + spec.path, with_entries(spec.mapping(), wanted)
    )
    return stream.pieces({target.document: stream.replacement(target.document, content, [])})


def _require_shape(spec: Field) -> None:
    for entry in (spec / "ignoreDifferences").items():
        (entry / "jsonPointers").words()
    for option in (spec / "syncPolicy" / "syncOptions").items():
        option.text()
