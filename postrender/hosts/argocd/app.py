"""The Application as Argo CD describes it to a plugin: its folder, variables and parameters."""

import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from postrender.config import file
from postrender.config.merge import Overrides
from postrender.errors import ConfigError, suggestion

CONFIG_FILE = "postrender.yaml"
PARAMETERS = {
    "releaseName": "string",
    "namespace": "string",
    "valueFiles": "array",
    "values": "string",
    "set": "map",
    "setString": "map",
    "setFile": "map",
    "ignoreMissingValueFiles": "string",
    "skipCrds": "string",
    "skipTests": "string",
    "skipSchemaValidation": "string",
    "kubeVersion": "string",
    "apiVersions": "array",
    "recurse": "string",
    "allowEmpty": "string",
    "config": "string",
    "options": "map",
    "skip": "array",
}


class App:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.parameters = _parameters(environment.get("ARGOCD_APP_PARAMETERS") or "null")
        self.folder = Path.cwd().resolve()
        # A plugin is not told the repository's root, only the app's path below it.
        below = Path(
            os.path.normpath(environment.get("ARGOCD_APP_SOURCE_PATH", "").strip("/"))
        ).parts
        fits = bool(below) and self.folder.parts[-len(below) :] == below
        self.repository = self.folder.parents[len(below) - 1] if fits else self.folder
        self.namespace = self.string("namespace") or environment.get("ARGOCD_APP_NAMESPACE", "")

    def string(self, name: str) -> str:
        return str(self.parameters.get(name, ""))

    def array(self, name: str) -> list[str]:
        return list(self.parameters.get(name, ()))

    def map(self, name: str) -> dict[str, str]:
        return dict(self.parameters.get(name, {}))

    def switch(self, name: str) -> bool:
        if self.string(name).lower() not in ("", "true", "false"):
            raise ConfigError(f'the parameter {name} must be "true" or "false"')
        return self.string(name).lower() == "true"

    def expanded(self, text: str) -> str:
        """Only build variables are filled in: the sidecar's own may hold credentials."""

        def value(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            if name is None:
                return "$"
            return (
                self.environment.get(name, "") if name.startswith(("ARGOCD_APP_", "KUBE_")) else ""
            )

        return re.sub(r"\$(?:\$|\{(\w+)\}|(\w+))", value, text)

    def confined(self, path: str | Path) -> Path:
        resolved = Path(os.path.realpath(self.folder / path))
        if not resolved.is_relative_to(self.repository):
            shown = os.path.relpath(self.folder / path, self.folder)
            raise ConfigError(f"{shown} leads outside the repository")
        return resolved

    def require_confined_links(self, folder: Path) -> None:
        """Helm follows every symlink in a chart."""
        pending, seen = [folder], {folder}
        while pending:
            for parent, folders, files in os.walk(pending.pop()):
                links = [
                    Path(parent, name)
                    for name in folders + files
                    if Path(parent, name).is_symlink()
                ]
                targets = {self.confined(link) for link in links} - seen
                seen |= targets
                pending += targets

    def path(self, parameter: str) -> Path:
        """Relative to the app, or with a leading slash to the repository."""
        if "://" in parameter or "\0" in parameter or re.match(r"\$(?!\{?ARGOCD_)", parameter):
            raise ConfigError(
                "URLs and $ref sources cannot be read by a plugin; keep the file in this repository"
            )
        text = self.expanded(parameter)
        return self.confined(self.repository / text.lstrip("/") if text.startswith("/") else text)

    def config_path(self) -> Path | None:
        given = self.string("config")
        if re.search(r"\n|: |^\{", given):
            return None
        return self.path(given) if given else self.confined(CONFIG_FILE)

    def config(self) -> file.Config | None:
        path = self.config_path()
        if path is None:
            return file.from_source(
                io.BytesIO(self.string("config").encode()), "the parameter config"
            )
        return (
            file.from_path(os.path.relpath(path))
            if self.string("config") or path.exists()
            else None
        )

    def overrides_over(self, base: Overrides) -> Overrides:
        assignments = [*base.assignments, *self.map("options").items()]
        return base._replace(skip=[*base.skip, *self.array("skip")], assignments=assignments)


def _parameters(encoded: str) -> dict[str, Any]:
    try:
        given = {entry["name"]: entry for entry in json.loads(encoded) or ()}
    except (ValueError, TypeError, KeyError):
        raise ConfigError("ARGOCD_APP_PARAMETERS is not a JSON list of named parameters") from None
    found = {}
    for name, entry in given.items():
        if name not in PARAMETERS:
            raise ConfigError(f"unknown parameter '{name}'; {suggestion(str(name), PARAMETERS)}")
        shapes = {key: entry[key] for key in ("string", "array", "map") if entry.get(key)}
        if shapes:
            found[name] = _shaped(name, shapes)
    return found


def _shaped(name: str, shapes: dict[str, Any]) -> Any:
    shape, value = PARAMETERS[name], shapes.get(PARAMETERS[name])
    if shape == "string" and isinstance(value, str):
        return value
    if (
        shape == "array"
        and isinstance(value, list)
        and all(isinstance(item, str) for item in value)
    ):
        return value
    if (
        shape == "map"
        and isinstance(value, dict)
        and all(isinstance(item, str) for item in value.values())
    ):
        return value
    pairs = shapes.get("array")
    if shape == "map" and isinstance(pairs, list) and all("=" in str(pair) for pair in pairs):
        return dict(str(pair).split("=", 1) for pair in pairs)
    raise ConfigError(f"the parameter {name} must be given as `{shape}`")
