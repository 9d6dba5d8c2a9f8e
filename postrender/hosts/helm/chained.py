"""The user's own --post-renderer. Helm takes only one, so it is run here, ahead of the rules."""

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
    names = [name for name in values(invocation.arguments, "post-renderer") if name]
    if not names:
        return lambda manifest: manifest
    name = names[-1]
    if invocation.helm.major == 3:
        command, environment = [_program(name)], dict(os.environ)
    elif len(names) > 1:
        raise HostError("Helm 4 takes only one --post-renderer")
    else:
        command, environment = _plugin(invocation, name)
    command += values(invocation.arguments, "post-renderer-args")

    def render(manifest: bytes) -> bytes:
        done = programs.finish(programs.start(command, environment, fed=True), manifest)
        output = programs.checked(done, f"the post-renderer {name}")
        if manifest.strip() and not output.strip():
            raise HostError(f"the post-renderer {name} printed nothing")
        return output

    return render


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise HostError(f"cannot run the post-renderer {name}: there is no such executable")


def _plugin(invocation: Invocation, name: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that Helm 4 would give it."""
    folders = invocation.helm.env["HELM_PLUGINS"].split(os.pathsep)
    for file in (file for each in folders for file in sorted(Path(each).glob("*/plugin.yaml"))):
        plugin = text.load(file.read_text("utf-8-sig", "replace"))
        if [data.get(plugin, (key,)) for key in ("name", "type")] != [name, "postrenderer/v1"]:
            continue
        chosen = _for_this_platform(data.get(plugin, ("runtimeConfig", "platformCommand")) or [])
        if not chosen.get("command"):
            raise HostError(
                f"cannot run the post-renderer {name}: only a plugin that has a command for this "
                "platform can run ahead of postrender"
            )
        own = {**os.environ, "HELM_PLUGIN_NAME": name, "HELM_PLUGIN_DIR": str(file.parent)}
        words = [*chosen["command"].split(" "), *(chosen.get("args") or ())]
        return [_expanded(str(word), own) for word in words], own
    raise HostError(f"cannot run the post-renderer {name}: Helm 4 has no plugin of that name")


def _for_this_platform(commands: list[dict[str, Any]]) -> dict[str, Any]:
    """The first of those that name this platform most closely."""
    machine = os.uname()
    here = machine.sysname.lower(), _GO_ARCHITECTURES.get(machine.machine, machine.machine)
    for wanted in (here, (here[0], ""), ("", here[1]), ("", "")):
        for command in commands:
            if tuple((command.get(key) or "").lower() for key in ("os", "arch")) == wanted:
                return command
    return {}


def _expanded(word: str, variables: dict[str, str]) -> str:
    return re.sub(
        r"\$(?:\{([^}]*)\}|([*#$@!?\d-]|\w+))",
        lambda found: variables.get(found[1] or found[2], ""),
        word,
    )
