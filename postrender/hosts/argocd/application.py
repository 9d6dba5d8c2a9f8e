"""Finds Applications in users' files, and edits their ignoreDifferences and sync options."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from postrender.analysis.release import Release
from postrender.errors import ConfigError, InputError
from postrender.hosts import user_files
from postrender.hosts.argocd import opt_in
from postrender.kube import argo, kinds
from postrender.kube.loading import resources_of
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream

# One item of an Application's spec.ignoreDifferences.
Entry = dict[str, Any]
REPLACE = "Replace=true"
RESPECT_IGNORE_DIFFERENCES = "RespectIgnoreDifferences=true"
# Ignores the webhooks that an operator registers in the empty webhook configuration which
# postrender adds. Before its first sync, the live object has no annotation or label, while all that
# Argo CD renders has one or the other.
_IGNORE_REGISTERED_WEBHOOKS = {
    "group": kinds.ADMISSION_GROUP,
    "kind": "*WebhookConfiguration",
    "jqPathExpressions": [
        "select(.metadata | (.annotations // .labels) == null or "
        f'(.annotations["{argo.IGNORE_DIFFERENCES}"] // "" | test("(?m)^- /webhooks$")))'
        " | .webhooks"
    ],
}


def entries(release: Release) -> list[Entry]:
    """An ignoreDifferences entry for each object that has the ignore-differences annotation."""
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


def _target_of(entry: Entry) -> list[str]:
    """The group, kind, name and namespace that an entry selects."""
    return [entry.get(key) or "" for key in ("group", "kind", "name", "namespace")]


def with_entries(spec: dict[str, Any], wanted: list[Entry], respect: bool = True) -> dict[str, Any]:
    """The spec with these ignoreDifferences entries merged in.

    With `respect`, its syncs are also set to leave the ignored fields alone.
    """
    if not wanted:
        return spec
    merged = list(spec.get("ignoreDifferences") or ())
    for entry in wanted:
        index = next(
            (i for i, existing in enumerate(merged) if _target_of(existing) == _target_of(entry)),
            None,
        )
        if index is None:
            merged.append(entry)
        else:
            pointers = [*(merged[index].get("jsonPointers") or ()), *entry["jsonPointers"]]
            merged[index] = {**merged[index], "jsonPointers": list(dict.fromkeys(pointers))}
    if not respect:
        return {**spec, "ignoreDifferences": merged}
    options = data.get(spec, ("syncPolicy", "syncOptions")) or []
    if RESPECT_IGNORE_DIFFERENCES not in options:
        options = [
            *(option for option in options if not option.startswith("RespectIgnoreDifferences=")),
            RESPECT_IGNORE_DIFFERENCES,
        ]
    return dict(
        data.with_value(
            {**spec, "ignoreDifferences": merged}, ("syncPolicy", "syncOptions"), options
        )
    )


def would_keep_wrong_ca(spec: Field, entries: list[Entry]) -> bool:
    """Whether newly respecting these entries could break a rollback from the rule cert-manager.

    The sync would copy cert-manager's live caBundle, while the chart's Secret returns with its own.
    """
    if RESPECT_IGNORE_DIFFERENCES in sync_options_of(spec):
        return False
    settings = (opt_in.settings_of(source).options for source in sources_in(spec))
    uses_rule = any(each.get(opt_in.CERT_MANAGER_OPTION, "false") != "false" for each in settings)
    pointers = (pointer for entry in entries for pointer in entry["jsonPointers"])
    return uses_rule and any(pointer.endswith("/caBundle") for pointer in pointers)


def edits_for_replace_sync(spec: Field) -> list[tuple[Field, Any]]:
    """The edits that keep a Replace=true sync from emptying an operator's registered webhooks.

    No resource can opt out of the app's Replace=true, but a sync can copy its live fields. There
    are no edits without that option. Raises if the app sets RespectIgnoreDifferences=false.
    """
    options, rules = spec / "syncPolicy" / "syncOptions", spec / "ignoreDifferences"
    if REPLACE not in options.as_str_list():
        return []
    if "RespectIgnoreDifferences=false" in options.as_str_list():
        raise options.error(
            f"has {REPLACE}, which empties an operator's webhook without "
            + RESPECT_IGNORE_DIFFERENCES
        )
    sync_options = options.as_str_list()
    if RESPECT_IGNORE_DIFFERENCES not in sync_options:
        sync_options = [*sync_options, RESPECT_IGNORE_DIFFERENCES]
    ignored = [rule.mapping() for rule in rules.items()]
    if _IGNORE_REGISTERED_WEBHOOKS not in ignored:
        ignored.append(_IGNORE_REGISTERED_WEBHOOKS)
    return [(options, sync_options), (rules, ignored)]


def files_in(paths: Sequence[str]) -> list[str]:
    """The named files, and those in the named folders that mention an Application, each once."""
    found = []
    for path in paths:
        if os.path.isdir(path):
            files = map(Path, user_files.manifest_files_under(path))
            found += [str(file) for file in files if _may_hold_an_app(file)]
        else:
            found.append(path)
    return list({os.path.realpath(path): path for path in found}.values())


def _may_hold_an_app(file: Path) -> bool:
    if not file.is_file():
        return False
    # Without its zero bytes, UTF-16 can be searched like UTF-8.
    content = file.read_bytes().replace(b"\0", b"")
    return b"argoproj.io" in content and b"Application" in content


def applications(stream: Stream, name: str | None = None) -> list[Resource]:
    """The stream's Applications and ApplicationSets, or only those with this name."""
    return [
        resource
        for resource in resources_of(stream)
        if resource.kind in ("Application", "ApplicationSet")
        and resource.group == "argoproj.io"
        and name in (None, resource.name)
    ]


def none_in(place: str, name: str | None) -> str:
    """The error message for a file or folder that has no Application."""
    return f"{place} has no Application or ApplicationSet{f' named {name}' if name else ''}"


def sources(target: Resource) -> list[Field]:
    """The sources of an Application, or of an ApplicationSet's template."""
    return sources_in(template_of(target) / "spec")


def sources_in(spec: Field) -> list[Field]:
    """The sources in an Application's spec. As in Argo CD, `sources` wins over `source`."""
    return (spec / "sources").items() or [spec / "source"]


def sync_options_of(spec: Field) -> list[str]:
    """The sync options in an Application's spec."""
    return (spec / "syncPolicy").as_str_list("syncOptions")


def template_of(target: Resource) -> Field:
    """The Application itself, or the one that an ApplicationSet makes."""
    return target.root if target.kind == "Application" else target / "spec" / "template"


def chosen_spec(stream: Stream, name: str | None) -> Field:
    """The spec of the file's one Application, or of the one with that name.

    Raises if there is none or several, or if a list that is to be edited has the wrong type.
    """
    targets = applications(stream, name)
    if not targets:
        raise InputError(none_in(stream.file, name) + user_files.kinds_in(stream))
    if len(targets) > 1:
        raise ConfigError(
            f"{stream.file} has several; choose one with --name: "
            f"{', '.join(target.name for target in targets)}"
        )
    spec = template_of(targets[0]) / "spec"
    _require_valid_lists(spec)
    return spec


def _require_valid_lists(spec: Field) -> None:
    """Raises if ignoreDifferences or syncOptions has the wrong type. Reading a field checks it."""
    for entry in (spec / "ignoreDifferences").items():
        entry.as_str_list("jsonPointers")
    for option in (spec / "syncPolicy" / "syncOptions").items():
        option.text()
