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
from postrender.hosts.argocd.repository import Repository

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
    "include": "string",
    "exclude": "string",
    "allowEmpty": "string",
    "config": "string",
    "options": "map",
    "skip": "array",
    "annotateWarnings": "string",
}
# Not the sidecar's own variables, which may hold credentials.
_BUILD_VARIABLES = frozenset(
    f"ARGOCD_APP_{name}"
    for name in (
        *("NAME", "NAMESPACE", "PROJECT_NAME", "REVISION", "REVISION_SHORT", "REVISION_SHORT_8"),
        *("SOURCE_REPO_URL", "SOURCE_PATH", "SOURCE_TARGET_REVISION"),
    )
)
# What Go's os.Expand takes for a variable. It drops an unclosed `${`.
_VARIABLE = r"\$(?:\{([^}]*)\}|([-*#$@!?0-9]|[A-Za-z0-9_]+)|\{)"


class App:
    """The app in the working directory. `references` has the folders of its `$ref` sources."""

    def __init__(
        self, environment: Mapping[str, str], references: Mapping[str, Path] | None = None
    ) -> None:
        self.environment = environment
        self.references = references or {}
        self.parameters = _parameters(environment.get("ARGOCD_APP_PARAMETERS") or "null")
        self.folder = Path.cwd().resolve()
        self.repository = Repository.around(
            self.folder, environment.get("ARGOCD_APP_SOURCE_PATH", "")
        )
        self.namespace = self.string("namespace") or environment.get("ARGOCD_APP_NAMESPACE", "")

    def string(self, name: str) -> str:
        return str(self.parameters.get(name, ""))

    def array(self, name: str) -> list[str]:
        return list(self.parameters.get(name, ()))

    def map(self, name: str) -> dict[str, str]:
        return dict(self.parameters.get(name, {}))

    def switch(self, name: str, default: bool = False) -> bool:
        return as_switch(name, self.string(name), default)

    def kube_version(self) -> str:
        """Argo CD keeps only the numbers, since a vendor's suffix fails a chart's constraint."""
        given = self.string("kubeVersion") or self.environment.get("KUBE_VERSION", "")
        numbers = re.match(r"\s*v?([0-9]+(?:\.[0-9]+)+)", given)
        return numbers[1] if numbers else given

    def api_versions(self) -> list[str]:
        known = self.environment.get("KUBE_API_VERSIONS", "").split(",")
        return [api for api in self.array("apiVersions") or known if api]

    def unread_variables(self) -> list[str]:
        """The names in the Application's `plugin.env`."""
        names = (name.partition("ARGOCD_ENV_") for name in self.environment)
        return sorted(own for before, _, own in names if not before)

    def expanded(self, text: str) -> str:
        def value(variable: re.Match[str]) -> str:
            name = variable[1] or variable[2]
            if name == "$":
                return "$"
            return self.environment.get(name, "") if name in _BUILD_VARIABLES else ""

        return re.sub(_VARIABLE, value, text)

    def located(self, parameter: str) -> tuple[Repository, Path]:
        """Relative to the app, or with a leading slash to the repository. Not yet confined."""
        first, _, rest = parameter.partition("/")
        if first in self.references:
            other = Repository(self.references[first])
            return other, other.from_top(self.expanded(rest))
        if is_elsewhere(parameter) or "\0" in parameter:
            raise ConfigError(
                "URLs and $ref sources cannot be read by a plugin; keep the file in this repository"
            )
        text = self.expanded(parameter)
        path = self.repository.from_top(text) if text.startswith("/") else self.folder / text
        return self.repository, Path(os.path.normpath(path))

    def path(self, parameter: str) -> Path:
        repository, path = self.located(parameter)
        return repository.confined(path)

    def config_path(self) -> Path | None:
        given = self.string("config")
        if is_inline(given):
            return None
        return self.path(given or CONFIG_FILE)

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


def as_switch(name: str, value: str, default: bool = False) -> bool:
    if value.lower() not in ("", "true", "false"):
        raise ConfigError(f'the parameter {name} must be "true" or "false"')
    return value.lower() == "true" if value else default


def is_inline(config: str) -> bool:
    """Whether the parameter `config` holds YAML, and not a path."""
    return bool(re.search(r"\n|: |^\{", config))


def is_elsewhere(path: str) -> bool:
    """Whether it names a URL, or a file of another source."""
    return "://" in path or bool(re.match(r"\$(?!\{?ARGOCD_)", path))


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
