"""Edits an Application, and gives it a release's annotations as its own ignoreDifferences."""

from collections.abc import Iterator
from typing import Any

from postrender.analysis.release import Release
from postrender.errors import ConfigError, InputError
from postrender.kube import argo, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream

Entry = dict[str, Any]
RESPECT = "RespectIgnoreDifferences=true"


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
    if RESPECT not in options:
        options = [*(o for o in options if not o.startswith("RespectIgnoreDifferences=")), RESPECT]
    return dict(
        data.with_value(
            {**spec, "ignoreDifferences": merged}, ("syncPolicy", "syncOptions"), options
        )
    )


def applications(stream: Stream, name: str | None) -> list[Resource]:
    found = [
        r
        for r in resources_of(stream)
        if r.kind in ("Application", "ApplicationSet")
        and r.group == "argoproj.io"
        and name in (None, r.name)
    ]
    if not found:
        raise InputError(
            f"{stream.file} has no Application or ApplicationSet{f' named {name}' if name else ''}"
        )
    return found


def template_of(target: Resource) -> Field:
    """The Application itself, or the one that an ApplicationSet makes."""
    return target.root if target.kind == "Application" else target / "spec" / "template"


def with_values(stream: Stream, values: list[tuple[Field, Any]]) -> Iterator[bytes]:
    """The stream with these fields replaced, and all else as it was written."""
    contents: dict[Document, Any] = {}
    for field, value in values:
        document = field.resource.document
        contents[document] = data.with_value(
            contents.get(document, document.data), field.resource.path + field.path, value
        )
    return stream.pieces({own: stream.replacement(own, new, []) for own, new in contents.items()})


def merged_into(stream: Stream, wanted: list[Entry], name: str | None) -> Iterator[bytes]:
    targets = applications(stream, name)
    if len(targets) > 1:
        raise ConfigError(
            f"{stream.file} has several; choose one with --name: "
            f"{', '.join(r.name for r in targets)}"
        )
    spec = template_of(targets[0]) / "spec"
    _require_shape(spec)
    return with_values(stream, [(spec, with_entries(spec.mapping(), wanted))])


def _require_shape(spec: Field) -> None:
    for entry in (spec / "ignoreDifferences").items():
        entry.words("jsonPointers")
    for option in (spec / "syncPolicy" / "syncOptions").items():
        option.text()
