"""Argo CD's built-in Helm source, where an app configures postrender through Helm parameters."""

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
REQUIRED_FILE_PARAMETER = f"{PREFIX}required"
MISSING_FILE = "postrender-is-missing-from-the-repo-server"
_PARAMETER_NAMES = ("enabled", "skip", "config", "annotateWarnings")
_SET_FLAGS = ("--set", "--set-string", "--set-file")


class HelmCall(NamedTuple):
    """Argo CD's `helm template` command, split into Helm's arguments and postrender's parameters.

    `arguments` lacks postrender's parameters, which a chart's schema might reject.
    """

    arguments: list[str]
    namespace: str
    parameters: dict[str, str]
    config_file: str

    @classmethod
    def parse(cls, argv: Sequence[str]) -> "HelmCall":
        """Splits the command. Argo CD writes each flag and its value as two arguments."""
        arguments, parameters, namespace, config_file = [], {}, "default", ""
        remaining = iter(argv)
        for argument in remaining:
            if argument not in (*_SET_FLAGS, "--namespace"):
                arguments.append(argument)
                continue
            text = next(remaining, "")
            if argument == "--namespace":
                namespace = text
            if argument == "--namespace" or not text.startswith(PREFIX):
                arguments += [argument, text]
                continue
            name, _, value = text.removeprefix(PREFIX).replace("\\,", ",").partition("=")
            if argument != "--set-file":
                parameters[require_known(name)] = value
            elif name == "config":
                config_file = value
            elif PREFIX + name != REQUIRED_FILE_PARAMETER:
                raise ConfigError(f"{PREFIX}{name} belongs in parameters, not in fileParameters")
        return cls(arguments, namespace, parameters, config_file)

    def switch(self, name: str, default: bool = False) -> bool:
        """The value of a "true" or "false" parameter."""
        return as_switch(PREFIX + name, self.parameters.get(name, ""), default)

    def api_versions(self) -> list[str]:
        """What Argo CD tells Helm that the cluster serves."""
        return [value for flag, value in pairwise(self.arguments) if flag == "--api-versions"]

    def is_enabled(self) -> bool:
        """Whether postrender.enabled is "true". Raises if that parameter is missing."""
        if not self.parameters.get("enabled"):
            raise ConfigError(
                f'the app has parameters for postrender; set {PREFIX}enabled to "true" or "false". '
                "If the Application sets it, its helm.parameters were replaced, as by Image "
                f"Updater's .argocd-source-APP.yaml: copy the {PREFIX}* parameters there too"
            )
        return self.switch("enabled")

    def config(self) -> file.Config | None:
        """The app's postrender configuration: a file parameter, inline YAML, or postrender.yaml.

        A path comes only as a file parameter, which Argo CD has kept inside the repository.
        """
        if self.config_file:
            return file.from_path(self.config_file)
        if text := self.parameters.get("config"):
            require_inline(text)
            return file.from_source(io.BytesIO(text.encode()), f"the parameter {PREFIX}config")
        return file.from_path(CONFIG_FILE) if os.path.exists(CONFIG_FILE) else None

    def add_overrides_to(self, base: Overrides) -> Overrides:
        """The overrides in `base`, with the app's skipped rules and rule options added."""
        return base._replace(
            skip=[*base.skip, *skipped(self.parameters)],
            assignments=[*base.assignments, *options(self.parameters).items()],
        )


def require_known(name: str) -> str:
    """Returns the parameter's name, or raises if postrender has no such parameter."""
    if name not in _PARAMETER_NAMES and not name.startswith(OPTIONS):
        valid = [PREFIX + known for known in (*_PARAMETER_NAMES, f"{OPTIONS}RULE.OPTION")]
        raise ConfigError(f"unknown parameter '{PREFIX}{name}'; {suggestion(PREFIX + name, valid)}")
    return name


def require_inline(config: str) -> str:
    """Returns the value of postrender.config, or raises if it is a path and not YAML."""
    if not is_inline(config):
        raise ConfigError(f"{PREFIX}config takes YAML in parameters, or a path in fileParameters")
    return config


def skipped(parameters: dict[str, str]) -> list[str]:
    """The rules in postrender.skip, which may have the braces of a Helm list."""
    names = parameters.get("skip", "").strip("{}").split(",")
    return [name.strip() for name in names if name.strip()]


def options(parameters: dict[str, str]) -> dict[str, str]:
    """The values of the postrender.options.* parameters, by RULE.OPTION."""
    names = sorted(name for name in parameters if name.startswith(OPTIONS))
    return {name.removeprefix(OPTIONS): parameters[name] for name in names}
