"""Argo CD's own Helm source, where an app speaks to postrender through Helm parameters."""

import io
import os
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from postrender.config import file
from postrender.config.merge import Overrides
from postrender.errors import ConfigError, suggestion
from postrender.hosts.argocd.app import CONFIG_FILE, as_switch, is_inline

PREFIX = "postrender."
OPTIONS = "options."
# A file parameter whose file does not exist. postrender takes it out of Helm's arguments, so Helm
# fails, with this path in its error, exactly where an app would be rendered without postrender.
GUARD = f"{PREFIX}required"
GUARD_PATH = "postrender-is-missing-from-the-repo-server"
_NAMES = ("enabled", "skip", "config", "annotateWarnings")
_SETTERS = ("--set", "--set-string", "--set-file")


class HelmCall(NamedTuple):
    """`arguments` lacks postrender's parameters, which a chart's schema might reject."""

    arguments: list[str]
    namespace: str
    parameters: dict[str, str]
    config_file: str

    @classmethod
    def parse(cls, given: Sequence[str]) -> "HelmCall":
        """Argo CD writes each flag and its value as two words."""
        arguments, parameters, namespace, config_file = [], {}, "default", ""
        words = iter(given)
        for word in words:
            if word not in (*_SETTERS, "--namespace"):
                arguments.append(word)
                continue
            text = next(words, "")
            if word == "--namespace":
                namespace = text
            if word == "--namespace" or not text.startswith(PREFIX):
                arguments += [word, text]
                continue
            name, _, value = text.removeprefix(PREFIX).replace("\\,", ",").partition("=")
            if word != "--set-file":
                parameters[require_known(name)] = value
            elif name == "config":
                config_file = value
            elif PREFIX + name != GUARD:
                raise ConfigError(f"{PREFIX}{name} belongs in parameters, not in fileParameters")
        return cls(arguments, namespace, parameters, config_file)

    def switch(self, name: str, default: bool = False) -> bool:
        return as_switch(PREFIX + name, self.parameters.get(name, ""), default)

    def api_versions(self) -> list[str]:
        """What Argo CD tells Helm that the cluster serves."""
        return [value for flag, value in pairwise(self.arguments) if flag == "--api-versions"]

    def is_enabled(self) -> bool:
        if not self.parameters.get("enabled"):
            raise ConfigError(
                f'the app has parameters for postrender; set {PREFIX}enabled to "true" or "false". '
                "If the Application sets it, its helm.parameters were replaced, as by Image "
                f"Updater's .argocd-source-APP.yaml: copy the {PREFIX}* parameters there too"
            )
        return self.switch("enabled")

    def config(self) -> file.Config | None:
        """A path comes only as a file parameter, which Argo CD has kept inside the repository."""
        if self.config_file:
            return file.from_path(self.config_file)
        if text := self.parameters.get("config"):
            require_inline(text)
            return file.from_source(io.BytesIO(text.encode()), f"the parameter {PREFIX}config")
        return file.from_path(CONFIG_FILE) if os.path.exists(CONFIG_FILE) else None

    def overrides_over(self, base: Overrides) -> Overrides:
        return base._replace(
            skip=[*base.skip, *skipped(self.parameters)],
            assignments=[*base.assignments, *options(self.parameters).items()],
        )


def require_known(name: str) -> str:
    if name not in _NAMES and not name.startswith(OPTIONS):
        valid = [PREFIX + each for each in (*_NAMES, f"{OPTIONS}RULE.OPTION")]
        raise ConfigError(f"unknown parameter '{PREFIX}{name}'; {suggestion(PREFIX + name, valid)}")
    return name


def require_inline(config: str) -> str:
    if not is_inline(config):
        raise ConfigError(f"{PREFIX}config takes YAML in parameters, or a path in fileParameters")
    return config


def skipped(parameters: dict[str, str]) -> list[str]:
    """With or without the braces of a Helm list."""
    names = parameters.get("skip", "").strip("{}").split(",")
    return [name.strip() for name in names if name.strip()]


def options(parameters: dict[str, str]) -> dict[str, str]:
    own = sorted(name for name in parameters if name.startswith(OPTIONS))
    return {name.removeprefix(OPTIONS): parameters[name] for name in own}
