"""The app as Argo CD describes it to a plugin: folder, environment variables and parameters."""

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
# The plugin's parameters, each with the key that holds its value in an Application.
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
# The environment variables that parameters may refer to. The sidecar's others may hold credentials.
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
        self.parameters = _parse_parameters(environment.get("ARGOCD_APP_PARAMETERS") or "null")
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
        """The value of a "true" or "false" parameter."""
        return as_switch(name, self.string(name), default)

    def kube_version(self) -> str:
        """The Kubernetes version to render for.

        Argo CD keeps only the numbers, since a vendor's suffix fails a chart's constraint.
        """
        version = self.string("kubeVersion") or self.environment.get("KUBE_VERSION", "")
        numbers = re.match(r"\s*v?([0-9]+(?:\.[0-9]+)+)", version)
        return numbers[1] if numbers else version

    def api_versions(self) -> list[str]:
        """The API versions to render for: the parameter's, or else the cluster's."""
        known = self.environment.get("KUBE_API_VERSIONS", "").split(",")
        return [api for api in self.array("apiVersions") or known if api]

    def unread_variables(self) -> list[str]:
        """The environment variables in the Application's `plugin.env`. The plugin reads none."""
        prefix = "ARGOCD_ENV_"
        names = (name for name in self.environment if name.startswith(prefix))
        return sorted(name.removeprefix(prefix) for name in names)

    def expanded(self, text: str) -> str:
        """The text with Argo CD's build variables, such as $ARGOCD_APP_NAME, substituted."""

        def value(variable: re.Match[str]) -> str:
            name = variable[1] or variable[2]
            if name == "$":
                return "$"
            return self.environment.get(name, "") if name in _BUILD_VARIABLES else ""

        return re.sub(_VARIABLE, value, text)

    def located(self, parameter: str) -> tuple[Repository, Path]:
        """The repository and the path that a parameter names, not yet checked to lie inside it.

        A path is relative to the app's folder, or with a leading slash to the repository.
        """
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
        """The file that a parameter names. Raises if it is outside the repository."""
        repository, path = self.located(parameter)
        return repository.confined(path)

    def config_path(self) -> Path | None:
        """Where the app's configuration file would be, or None if its configuration is inline."""
        config = self.string("config")
        if is_inline(config):
            return None
        return self.path(config or CONFIG_FILE)

    def config(self) -> file.Config | None:
        """The app's configuration: inline YAML, a named file, or postrender.yaml if present."""
        path = self.config_path()
        if path is None:
            return file.from_source(
                io.BytesIO(self.string("config").encode()), "the parameter config"
            )
        if self.string("config") or path.exists():
            return file.from_path(os.path.relpath(path))
        return None

    def add_overrides_to(self, base: Overrides) -> Overrides:
        """The overrides in `base`, with the app's `skip` and `options` parameters added."""
        assignments = [*base.assignments, *self.map("options").items()]
        return base._replace(skip=[*base.skip, *self.array("skip")], assignments=assignments)


def as_switch(name: str, value: str, default: bool = False) -> bool:
    """Parses a "true" or "false" parameter. An empty value gives the default."""
    if value.lower() not in ("", "true", "false"):
        raise ConfigError(f'the parameter {name} must be "true" or "false"')
    return value.lower() == "true" if value else default


def is_inline(config: str) -> bool:
    """Whether the parameter `config` holds YAML, and not a path."""
    return bool(re.search(r"\n|: |^\{", config))


def is_elsewhere(path: str) -> bool:
    """Whether the path is a URL, or a file of another source (`$ref/...`)."""
    return "://" in path or bool(re.match(r"\$(?!\{?ARGOCD_)", path))


def _parse_parameters(encoded: str) -> dict[str, Any]:
    """The non-empty parameters in ARGOCD_APP_PARAMETERS, by name."""
    try:
        entries = {entry["name"]: entry for entry in json.loads(encoded) or ()}
    except (ValueError, TypeError, KeyError):
        raise ConfigError("ARGOCD_APP_PARAMETERS is not a JSON list of named parameters") from None
    parameters = {}
    for name, entry in entries.items():
        if name not in PARAMETERS:
            raise ConfigError(f"unknown parameter '{name}'; {suggestion(str(name), PARAMETERS)}")
        values_by_type = {key: entry[key] for key in ("string", "array", "map") if entry.get(key)}
        if values_by_type:
            parameters[name] = _typed_value(name, values_by_type)
    return parameters


def _typed_value(name: str, values_by_type: dict[str, Any]) -> Any:
    """A parameter's value, in the type that it must have. A map may be an array of KEY=VALUE."""
    expected, value = PARAMETERS[name], values_by_type.get(PARAMETERS[name])
    if expected == "string" and isinstance(value, str):
        return value
    if (
        expected == "array"
        and isinstance(value, list)
        and all(isinstance(item, str) for item in value)
    ):
        return value
    if (
        expected == "map"
        and isinstance(value, dict)
        and all(isinstance(item, str) for item in value.values())
    ):
        return value
    pairs = values_by_type.get("array")
    if expected == "map" and isinstance(pairs, list) and all("=" in str(pair) for pair in pairs):
        return dict(str(pair).split("=", 1) for pair in pairs)
    raise ConfigError(f"the parameter {name} must be given as `{expected}`")
