"""Edits an Application, and gives it a release's annotations as its own ignoreDifferences."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from postrender.analysis.release import Release
from postrender.errors import ConfigError, InputError
from postrender.hosts import user_files
from postrender.kube import argo, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream

Entry = dict[str, Any]
REPLACE = "Replace=true"
RESPECT = "RespectIgnoreDifferences=true"
# The webhooks of the empty configuration that postrender adds. Before its first sync, the live one
# has no annotation or label, while all that Argo CD renders has one or the other.
_REGISTERED = {
    "group": kinds.ADMISSION_GROUP,
    "kind": "*WebhookConfiguration",
    "jqPathExpressions": [
        "select(.metadata | (.annotations // .labels) == null or "
        f'(.annotations["{argo.IGNORE_DIFFERENCES}"] // "" | test("(?m)^- /webhooks$")))'
        " | .webhooks"
    ],
}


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


def against_replace(spec: Field) -> list[tuple[Field, Any]]:
    """No resource can opt out of the app's Replace=true, but a sync can copy its live fields."""
    options, rules = spec / "syncPolicy" / "syncOptions", spec / "ignoreDifferences"
    if REPLACE not in options.as_str_list():
        return []
    if "RespectIgnoreDifferences=false" in options.as_str_list():
        raise options.error(f"has {REPLACE}, which empties an operator's webhook without {RESPECT}")
    own = [rule.mapping() for rule in rules.items()]
    return [
        (
            options,
            options.as_str_list()
            if RESPECT in options.as_str_list()
            else [*options.as_str_list(), RESPECT],
        ),
        (rules, own if _REGISTERED in own else [*own, _REGISTERED]),
    ]


def files_in(paths: Sequence[str]) -> list[str]:
    """Each file once. Of a folder, only those that speak of an Application."""
    found = []
    for path in paths:
        found += [] if os.path.isdir(path) else [path]
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files = (Path(parent, name) for name in sorted(names))
            found += [str(file) for file in files if _may_hold_an_app(file)]
    return list({os.path.realpath(path): path for path in found}.values())


def _may_hold_an_app(file: Path) -> bool:
    if file.suffix.lower() not in (".yaml", ".yml", ".json") or not file.is_file():
        return False
    # Without its zero bytes, UTF-16 can be searched like UTF-8.
    content = file.read_bytes().replace(b"\0", b"")
    return b"argoproj.io" in content and b"Application" in content


def applications(stream: Stream, name: str | None = None) -> list[Resource]:
    return [
        r
        for r in resources_of(stream)
        if r.kind in ("Application", "ApplicationSet")
        and r.group == "argoproj.io"
        and name in (None, r.name)
    ]


def none_in(place: str, name: str | None) -> str:
    return f"{place} has no Application or ApplicationSet{f' named {name}' if name else ''}"


def sources(target: Resource) -> list[Field]:
    return sources_in(template_of(target) / "spec")


def sources_in(spec: Field) -> list[Field]:
    """As in Argo CD, `sources` wins over `source`."""
    return (spec / "sources").items() or [spec / "source"]


def template_of(target: Resource) -> Field:
    """The Application itself, or the one that an ApplicationSet makes."""
    return target.root if target.kind == "Application" else target / "spec" / "template"


def chosen_spec(stream: Stream, name: str | None) -> Field:
    """The spec of the file's one Application, or of the one with that name."""
    targets = applications(stream, name)
    if not targets:
        raise InputError(none_in(stream.file, name) + user_files.kinds_in(stream))
    if len(targets) > 1:
        raise ConfigError(
            f"{stream.file} has several; choose one with --name: "
            f"{', '.join(r.name for r in targets)}"
        )
    spec = template_of(targets[0]) / "spec"
    _require_shape(spec)
    return spec


def _require_shape(spec: Field) -> None:
    for entry in (spec / "ignoreDifferences").items():
        entry.as_str_list("jsonPointers")
    for option in (spec / "syncPolicy" / "syncOptions").items():
        option.text()
