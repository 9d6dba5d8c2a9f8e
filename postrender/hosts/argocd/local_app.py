"""Makes, from local checkouts, the `App` that Argo CD would hand to the plugin, for a preview."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from postrender import temporary
from postrender.errors import ConfigError, InputError
from postrender.hosts import programs
from postrender.hosts.argocd import parameters
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.application import sources
from postrender.hosts.argocd.repository import Repository, mappings_in
from postrender.kube.resource import Field, Resource


def why_unavailable(
    application: Field, source: Field, checkout: Path, all_apps: list[Resource]
) -> str:
    """Why the checkout cannot show what this app will get, or "" if it can."""
    variables = "".join(_build_variables(application, source).values())
    if application.resource.kind == "ApplicationSet" and "{{" in variables + source.as_str("chart"):
        return "it has {{ }} in it; preview an Application that it made"
    unpacked = next(iter(mappings_in(checkout / "Chart.yaml")), {})
    name, version = str(unpacked.get("name", "")), str(unpacked.get("version", "")).lstrip("v")
    repository, chart = _origin(source)
    if chart:
        pinned = re.fullmatch(r"v?(\d+\.\d+\.\d+[-+\w.]*)", source.as_str("targetRevision"))
        if chart != name or (pinned and pinned[1] != version):
            return (
                f"the checkout is not the chart {chart} {source.as_str('targetRevision')}".strip()
            )
    elif (checkout / ".git").exists():
        urls = _git_remote_urls(checkout)
        if repository in map(_normalized_url, urls):
            return ""
        # A fork or a mirror has the same name, and a clone of a folder tells nothing.
        names = {os.path.basename(_normalized_url(url)) for url in urls if ":" in url}
        if names and os.path.basename(repository) not in names:
            return "its repoURL is no Git remote of the checkout"
    candidate_urls = {url for url, other in _origins(all_apps) if other in (chart, name)}
    if len(all_apps) > 1 and candidate_urls != {repository}:
        return "the checkout may be another app's; choose one app with --name"
    return ""


def _git_remote_urls(checkout: Path) -> list[str]:
    listed = programs.output(["git", "-C", str(checkout), "remote", "-v"], dict(os.environ))
    # Each line is: NAME URL (fetch|push)
    return re.findall(r"(?m)^\S+\s+(\S+)", listed.decode(errors="replace"))


def _normalized_url(url: str) -> str:
    """A Git URL as host/path, which is the same for a repository's HTTPS and SSH URLs."""
    return re.sub(r"^\w+://|[^/]*@|:\d+(?=/)|(\.git)?/*$", "", url.lower()).replace(":", "/")


def _origin(source: Field) -> tuple[str, str]:
    """The source's normalized repository URL, and its chart's name or ""."""
    return _normalized_url(source.as_str("repoURL")), os.path.basename(source.as_str("chart"))


def _origins(all_apps: list[Resource]) -> Iterator[tuple[str, str]]:
    """The repository URL and chart name of every source that these apps render."""
    for app in all_apps:
        # A malformed app is reported in its own turn.
        with suppress(InputError):
            yield from (
                _origin(source) for source in sources(app) if source / "path" or source / "chart"
            )


def _build_variables(application: Field, source: Field) -> dict[str, str]:
    """The environment variables that Argo CD would give the plugin, without ARGOCD_APP_."""
    return {
        "NAME": application.as_str("metadata", "name"),
        "NAMESPACE": application.as_str("spec", "destination", "namespace"),
        "PROJECT_NAME": application.as_str("spec", "project"),
        "SOURCE_REPO_URL": source.as_str("repoURL"),
        "SOURCE_PATH": "" if source / "chart" else source.as_str("path"),
        "SOURCE_TARGET_REVISION": source.as_str("targetRevision"),
        "PARAMETERS": json.dumps(parameters.as_list(parameters.of_source(source))),
    }


@contextmanager
def app_of(
    application: Field, source: Field, checkout: Path, references: Mapping[str, Path]
) -> Iterator[App]:
    """The app in a copy of the checkout, since Helm writes dependencies into the chart."""
    spec, variables = application / "spec", _build_variables(application, source)
    path = variables["SOURCE_PATH"]
    folders = _reference_folders(spec, source, checkout, references)
    if not Repository(checkout).confined(checkout / path).is_dir():
        raise ConfigError(f"{checkout} has no folder {path}; --checkout names the repository's top")
    with temporary.folder() as scratch:
        copy = scratch / scratch.name
        unneeded = shutil.ignore_patterns(".git", scratch.name)
        shutil.copytree(checkout, copy, symlinks=True, ignore=unneeded)
        with chdir(copy / path):
            env = {f"ARGOCD_APP_{name}": value for name, value in variables.items()}
            yield App({**os.environ, **env}, folders)


def _reference_folders(
    spec: Field, source: Field, checkout: Path, references: Mapping[str, Path]
) -> dict[str, Path]:
    """The checkout for each `$ref` source that this source's Helm settings use.

    A reference to the source's own repository needs no checkout of its own.
    """
    folders, used = {}, json.dumps((source / "helm").value)
    for other in (spec / "sources").items():
        name = other.as_str("ref")
        if not name or f'"${name}/' not in used:
            continue
        if name in references:
            folders[f"${name}"] = references[name]
        elif other.as_str("repoURL") == source.as_str("repoURL"):
            folders[f"${name}"] = checkout
        else:
            raise ConfigError(f"the preview needs the files of ${name}: add --ref {name} DIRECTORY")
    return folders
