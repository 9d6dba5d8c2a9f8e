"""Builds a kustomization, which may read and write only inside its repository.

kustomize keeps files inside a kustomization's folder. It has three ways out: other folders, Git,
and Helm. The first is checked here before the build, and the others as they are called.
"""

import os
import shlex
from pathlib import Path
from typing import Any

from postrender.errors import ConfigError, HostError
from postrender.hosts import programs
from postrender.hosts.argocd import chart, helm_guard
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.repository import (
    Repository,
    mappings,
    mappings_in,
    strings_under,
    values_of,
)
from postrender.hosts.user_files import KUSTOMIZATION_FILES


class HelmNotEnabled(ConfigError):
    """The kustomization renders a chart, which the plugin as shipped does not allow."""


def render(app: App, scratch: Path, enable_helm: bool) -> bytes:
    """The output of `kustomize build`. Raises `HelmNotEnabled` if helmCharts are not allowed."""
    env = chart.environment(app, scratch) | {
        "GIT_ALLOW_PROTOCOL": "https:http:ssh",
        # Remote bases are cloned there.
        "TMPDIR": str(scratch),
    }
    folders = _reachable_folders(app.repository, app.folder)
    command = ["kustomize", "build", "."]
    if enable_helm:
        for folder in folders:
            _require_plain_chart_names(folder, env)
        command += ["--enable-helm", f"--helm-command={_write_helm_guard(app, scratch)}"]
        command += [f"--helm-api-versions={api}" for api in app.api_versions()]
        if version := app.kube_version():
            command.append(f"--helm-kube-version={version}")
    try:
        return programs.output(command, env)
    except HostError as error:
        if "must specify --enable-helm" not in str(error):
            raise
    raise HelmNotEnabled(
        "the kustomization uses helmCharts, so the command in the plugin's plugin.yaml needs "
        "--enable-helm, which it lacks as shipped"
    )


def _kustomizations_in(folder: Path) -> list[dict[str, Any]]:
    return [content for name in KUSTOMIZATION_FILES for content in mappings_in(folder / name)]


def _strings_in_lists(lists: list[Any]) -> list[str]:
    entries = (entry for each in lists if isinstance(each, list) for entry in each)
    return [entry for entry in entries if isinstance(entry, str)]


def _reachable_folders(repository: Repository, first: Path) -> list[Path]:
    """Every folder that the build may enter. Raises if one leads outside the repository.

    Any list in a kustomization can name a folder, whatever its key.
    """
    found = [first]
    for folder in found:
        lists = [value for content in _kustomizations_in(folder) for value in content.values()]
        for entry in _strings_in_lists(lists):
            if entry.lower().startswith(("file:", "git::file:")):
                raise ConfigError(f"{entry} leads outside the repository")
            if os.path.exists(os.path.normpath(folder / entry)):
                target = repository.confined(folder / entry)
                if target.is_dir() and target not in found:
                    repository.require_confined_links(target)
                    found.append(target)
    return found


def _require_plain_chart_names(folder: Path, env: dict[str, str]) -> None:
    """Raises if a chart's name has `..` in it.

    kustomize itself writes a file that is named after the chart, before it calls Helm.
    """
    for content in _kustomizations_in(folder):
        charts = values_of(content, "helmcharts", "helmchartinflationgenerator")
        for entry in _strings_in_lists(values_of(content, "generators")):
            charts += _generator_configs(folder, entry, env)
        for name in strings_under(charts, "name", "chartname"):
            if ".." in name.split("/"):
                raise ConfigError(
                    f"the chart name {name} can lead outside the repository; "
                    "name its folder in chartHome"
                )


def _generator_configs(folder: Path, entry: str, env: dict[str, str]) -> list[dict[str, Any]]:
    """The objects in one entry of `generators`: a file, a kustomization or inline YAML."""
    path = Path(os.path.normpath(folder / entry))
    if os.path.isdir(path):
        return mappings(programs.output(["kustomize", "build", str(path)], env), entry)
    return mappings_in(path) if os.path.isfile(path) else mappings(entry.encode(), "generators")


def _write_helm_guard(app: App, scratch: Path) -> Path:
    """Writes the script that kustomize runs in place of Helm, and returns its path."""
    command = [
        *programs.postrender_command(helm_guard.__name__),
        str(app.repository.root),
        str(scratch),
    ]
    script = scratch / "guarded-helm"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o700)
    return script
