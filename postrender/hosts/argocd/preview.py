"""Renders an Application's source from local checkouts, which stay as they are."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path

from postrender.errors import ConfigError
from postrender.hosts import programs
from postrender.hosts.argocd import parameters
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.repository import Repository
from postrender.kube.resource import Field


@contextmanager
def app_of(
    application: Field, source: Field, checkout: Path, references: Mapping[str, Path]
) -> Iterator[App]:
    """The app in a copy of the checkout, since Helm writes dependencies into the chart."""
    spec, given = application / "spec", parameters.of_source(source)
    path = "" if source / "chart" else source.word("path")
    variables = {
        "NAME": application.word("metadata", "name"),
        "NAMESPACE": spec.word("destination", "namespace"),
        "PROJECT_NAME": spec.word("project"),
        "SOURCE_REPO_URL": source.word("repoURL"),
        "SOURCE_PATH": path,
        "SOURCE_TARGET_REVISION": source.word("targetRevision"),
        "PARAMETERS": json.dumps(parameters.as_list(given)),
    }
    if application.resource.kind == "ApplicationSet" and "{{" in "".join(variables.values()):
        raise application.error(
            "has {{ }} in it, and cannot be previewed; preview an Application that it made"
        )
    folders = _reference_folders(spec, source, checkout, references)
    if not Repository(checkout).confined(checkout / path).is_dir():
        raise ConfigError(f"{checkout} has no folder {path}; --checkout names the repository's top")
    with programs.scratch_folder() as scratch:
        copy = scratch / scratch.name
        unneeded = shutil.ignore_patterns(".git", scratch.name)
        shutil.copytree(checkout, copy, symlinks=True, ignore=unneeded)
        with chdir(copy / path):
            own = {f"ARGOCD_APP_{name}": value for name, value in variables.items()}
            yield App({**os.environ, **own}, folders)


def _reference_folders(
    spec: Field, source: Field, checkout: Path, references: Mapping[str, Path]
) -> dict[str, Path]:
    """A reference to the source's own repository needs no checkout of its own."""
    folders, used = {}, json.dumps((source / "helm").value)
    for other in (spec / "sources").items():
        name = other.word("ref")
        if not name or f'"${name}/' not in used:
            continue
        if name in references:
            folders[f"${name}"] = references[name]
        elif other.word("repoURL") == source.word("repoURL"):
            folders[f"${name}"] = checkout
        else:
            raise ConfigError(f"the preview needs the files of ${name}: add --ref {name} DIRECTORY")
    return folders
