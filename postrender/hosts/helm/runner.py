"""Runs the user's Helm command with postrender wired in."""

import json
import os
from pathlib import Path

from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm import helm3, renderer
from postrender.hosts.helm.arguments import Argument, FlagTable, last, positionals, words
from postrender.version import __version__

_RENDERING = ("install", "upgrade", "template")
_PLUGIN = "postrender-run"


def run(given: list[str], settings: Settings) -> tuple[int, renderer.RunReport | None]:
    """Helm's exit status, and what the rules did if they ran."""
    helm = os.environ.get("HELM_BIN") or "helm"
    command = next(iter(positionals(FlagTable(helm).parse(given))), "")
    arguments = FlagTable(helm, command).parse(given) if command in _RENDERING else []
    if not arguments or last(arguments, "help"):
        return programs.run([helm, *given], capture=False).returncode, None
    if last(arguments, "post-renderer") or last(arguments, "post-renderer-args"):
        raise HostError("leave out --post-renderer: Helm takes only one, and this command sets it")
    namespace = _setting(helm, arguments, "HELM_NAMESPACE")
    # Under `template` the output may go elsewhere, so there the user's word on hooks stands.
    settings = settings._replace(
        namespace=namespace, hooks=(command == "template" and settings.hooks) or "helm"
    )
    is_helm3 = programs.output([helm, "version", "--template={{.Version}}"]).startswith(b"v3")
    with programs.scratch_folder() as folder:
        if is_helm3:
            status = helm3.run(helm, arguments, settings, folder)
        else:
            status = _run_helm4(helm, arguments, settings, folder)
        return status, renderer.collect(folder)


def _setting(helm: str, arguments: list[Argument], name: str) -> str:
    flags = words(arguments, only=("namespace", "kube-context", "kubeconfig"))
    return programs.output([helm, "env", name, *flags]).decode().strip()


def _run_helm4(helm: str, arguments: list[Argument], settings: Settings, folder: Path) -> int:
    """Through a plugin that exists only for this run, so that nothing has to be installed."""
    command = [*programs.own_command(renderer.__name__), str(folder)]
    manifest = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": _PLUGIN,
        "version": __version__,
        "runtime": "subprocess",
        # Helm splits the command at spaces, which the path to Python may hold.
        "runtimeConfig": {"platformCommand": [{"command": "env", "args": command}]},
    }
    plugin = folder / "plugins" / _PLUGIN
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text(json.dumps(manifest))
    renderer.assign(folder, settings, [], [])
    plugins = os.pathsep.join([str(plugin.parent), _setting(helm, arguments, "HELM_PLUGINS")])
    full = [helm, *words(arguments), f"--post-renderer={_PLUGIN}"]
    return programs.run(full, {**os.environ, "HELM_PLUGINS": plugins}, capture=False).returncode
