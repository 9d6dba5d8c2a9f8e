"""Runs the user's own --post-renderer before the rules, since Helm accepts only one."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import values
from postrender.hosts.helm.invocation import Invocation
from postrender.manifests import data, text

FLAGS = ("post-renderer", "post-renderer-args")

_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def users_renderer(invocation: Invocation) -> Callable[[bytes], bytes]:
    """A function that pipes manifests through the user's post-renderer, if there is one."""
    names = [name for name in values(invocation.arguments, "post-renderer") if name]
    if not names:
        return lambda manifest: manifest
    name = names[-1]
    if invocation.helm.major == 3:
        command, environment = [_find_executable(name)], dict(os.environ)
    elif len(names) > 1:
        raise HostError("Helm 4 takes only one --post-renderer")
    else:
        command, environment = _plugin_command(invocation, name)
    command += values(invocation.arguments, "post-renderer-args")

    def render(manifest: bytes) -> bytes:
        done = programs.finish(programs.start(command, environment, has_input=True), manifest)
        output = programs.checked(done, f"the post-renderer {name}")
        if manifest.strip() and not output.strip():
            raise HostError(f"the post-renderer {name} printed nothing")
        return output

    return render


def _find_executable(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise HostError(f"cannot run the post-renderer {name}: there is no such executable")


def _plugin_command(invocation: Invocation, name: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment with which Helm 4 would run a post-renderer plugin."""
    folders = invocation.helm.env["HELM_PLUGINS"].split(os.pathsep)
    for file in (file for each in folders for file in sorted(Path(each).glob("*/plugin.yaml"))):
        plugin = text.load(file.read_text("utf-8-sig", "replace"))
        if [data.get(plugin, (key,)) for key in ("name", "type")] != [name, "postrenderer/v1"]:
            continue
        command = _for_this_platform(data.get(plugin, ("runtimeConfig", "platformCommand")) or [])
        if not command.get("command"):
            raise HostError(
                f"cannot run the post-renderer {name}: only a plugin that has a command for this "
                "platform can run ahead of postrender"
            )
        environment = {**os.environ, "HELM_PLUGIN_NAME": name, "HELM_PLUGIN_DIR": str(file.parent)}
        words = [*command["command"].split(" "), *(command.get("args") or ())]
        return [_expanded(str(word), environment) for word in words], environment
    raise HostError(f"cannot run the post-renderer {name}: Helm 4 has no plugin of that name")


def _for_this_platform(commands: list[dict[str, Any]]) -> dict[str, Any]:
    """The entry of a plugin's platformCommand that matches this OS and architecture best."""
    machine = os.uname()
    system = machine.sysname.lower()
    architecture = _GO_ARCHITECTURES.get(machine.machine, machine.machine)
    for wanted in ((system, architecture), (system, ""), ("", architecture), ("", "")):
        for command in commands:
            if tuple((command.get(key) or "").lower() for key in ("os", "arch")) == wanted:
                return command
    return {}


def _expanded(word: str, variables: dict[str, str]) -> str:
    """The word with $NAME and ${NAME} replaced, as Helm does in a plugin's command."""
    return re.sub(
        r"\$(?:\{([^}]*)\}|([*#$@!?\d-]|\w+))",
        lambda found: variables.get(found[1] or found[2], ""),
        word,
    )
