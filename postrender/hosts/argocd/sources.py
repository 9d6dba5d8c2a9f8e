"""Renders an app's folder, as a chart, a kustomization or plain manifests."""

import io
import os
import re
from contextlib import closing
from pathlib import Path

from postrender.errors import ConfigError
from postrender.hosts import programs
from postrender.hosts.argocd import chart
from postrender.hosts.argocd.app import App
from postrender.manifests.stream import Stream

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_FOR_CHARTS = ("valueFiles", "values", "set", "setString", "setFile")


def render(app: App, enable_helm: bool) -> bytes:
    with programs.scratch_folder() as scratch:
        app.require_confined_links(app.folder)
        for_charts = [name for name in _FOR_CHARTS if name in app.parameters]
        is_kustomization = any((app.folder / name).exists() for name in _KUSTOMIZATIONS)
        # As in Argo CD, a kustomization wins over a chart, unless Helm settings are given.
        if (app.folder / "Chart.yaml").exists() and (for_charts or not is_kustomization):
            return chart.render(app, scratch)
        if for_charts:
            raise ConfigError(
                f"the parameter {for_charts[0]} needs a Helm chart, and the app has no Chart.yaml"
            )
        if is_kustomization:
            _require_confined_bases(app, app.folder, set())
            command = ["kustomize", "build", ".", *(["--enable-helm"] if enable_helm else [])]
            return programs.output(command, chart.environment(app, scratch))
        return _plain(app)


def _require_confined_bases(app: App, folder: Path, seen: set[Path]) -> None:
    """kustomize keeps files inside a kustomization's folder, but follows other folders anywhere."""
    seen.add(folder)
    for name in _KUSTOMIZATIONS:
        content = chart.read_mapping(folder / name)
        lists = [
            content.get(key)
            for key in (
                "resources",
                "bases",
                "components",
                "generators",
                "transformers",
                "validators",
            )
        ]
        homes = content.get("helmGlobals")
        lists.append(list(homes.values()) if isinstance(homes, dict) else None)
        for entry in (
            str(entry) for entries in lists if isinstance(entries, list) for entry in entries
        ):
            if entry.lower().startswith(("file:", "git::file:")):
                raise ConfigError(f"{entry} leads outside the repository")
            if (
                "\n" not in entry
                and (target := app.confined(folder / entry)).is_dir()
                and target not in seen
            ):
                app.require_confined_links(target)
                _require_confined_bases(app, target, seen)


def _plain(app: App) -> bytes:
    found = app.folder.rglob("*") if app.switch("recurse") else app.folder.iterdir()
    config, pieces = app.config_path(), []
    for path in sorted(path for path in found if path.is_file() and path.resolve() != config):
        name = os.path.relpath(path)
        if path.suffix == ".jsonnet":
            raise ConfigError(f"{name}: this plugin does not render Jsonnet")
        if path.suffix not in (".yaml", ".yml", ".json"):
            continue
        with closing(Stream(io.BytesIO(path.read_bytes()), name)) as stream:
            whole = "".join(document.text() for document in stream.documents)
            if "+argocd:skip-file-rendering" in whole or not re.search(r"\bkind[\"']?\s*:", whole):
                continue
            for document in stream.documents:
                content, text = document.data, document.text()
                if isinstance(content, dict) and content.get("kind") not in (None, "Postrender"):
                    body = re.sub(r"\A(%.*\n)*---[ \t]*\r?\n?", "", text)
                    pieces.append(
                        f"---\n# Source: {name}\n{body}" + ("" if body.endswith("\n") else "\n")
                    )
    return "".join(pieces).encode()
