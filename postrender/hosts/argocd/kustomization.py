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
from postrender.hosts.argocd.repository import Repository, mappings, mappings_in, texts, under

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class HelmNotEnabled(ConfigError):
    """The kustomization renders a chart, which the plugin as shipped does not allow."""


def render(app: App, scratch: Path, enable_helm: bool) -> bytes:
    variables = chart.environment(app, scratch) | {
        "GIT_ALLOW_PROTOCOL": "https:http:ssh",
        # Remote bases are cloned there.
        "TMPDIR": str(scratch),
    }
    folders = _folders(app.repository, app.folder)
    command = ["kustomize", "build", "."]
    if enable_helm:
        for folder in folders:
            _require_plain_chart_names(folder, variables)
        command += ["--enable-helm", f"--helm-command={_guarded_helm(app, scratch)}"]
        command += [f"--helm-api-versions={api}" for api in app.api_versions()]
        if version := app.kube_version():
            command.append(f"--helm-kube-version={version}")
    try:
        return programs.output(command, variables)
    except HostError as error:
        if "must specify --enable-helm" not in str(error):
            raise
    raise HelmNotEnabled(
        "the kustomization uses helmCharts, so the command in the plugin's plugin.yaml needs "
        "--enable-helm, which it lacks as shipped"
    )


def _contents(folder: Path) -> list[dict[str, Any]]:
    return [content for name in FILES for content in mappings_in(folder / name)]


def _strings(lists: list[Any]) -> list[str]:
    entries = (entry for each in lists if isinstance(each, list) for entry in each)
    return [entry for entry in entries if isinstance(entry, str)]


def _folders(repository: Repository, first: Path) -> list[Path]:
    """Every folder that the build may enter. Any list can name one, whatever its key."""
    found = [first]
    for folder in found:
        lists = [value for content in _contents(folder) for value in content.values()]
        for entry in _strings(lists):
            if entry.lower().startswith(("file:", "git::file:")):
                raise ConfigError(f"{entry} leads outside the repository")
            if os.path.exists(os.path.normpath(folder / entry)):
                target = repository.confined(folder / entry)
                if target.is_dir() and target not in found:
                    repository.require_confined_links(target)
                    found.append(target)
    return found


def _require_plain_chart_names(folder: Path, variables: dict[str, str]) -> None:
    """kustomize itself writes a file that is named after the chart, before it calls Helm."""
    for content in _contents(folder):
        charts = under(content, "helmcharts", "helmchartinflationgenerator")
        for entry in _strings(under(content, "generators")):
            charts += _generators(folder, entry, variables)
        for name in texts(charts, "name", "chartname"):
            if ".." in name.split("/"):
                raise ConfigError(
                    f"the chart name {name} can lead outside the repository; "
                    "name its folder in chartHome"
                )


def _generators(folder: Path, entry: str, variables: dict[str, str]) -> list[dict[str, Any]]:
    """An entry is a file, a kustomization, or the text itself."""
    path = Path(os.path.normpath(folder / entry))
    if os.path.isdir(path):
        return mappings(programs.output(["kustomize", "build", str(path)], variables), entry)
    return mappings_in(path) if os.path.isfile(path) else mappings(entry.encode(), "generators")


def _guarded_helm(app: App, scratch: Path) -> Path:
    command = [*programs.own_command(helm_guard.__name__), str(app.repository.root), str(scratch)]
    script = scratch / "guarded-helm"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o700)
    return script
