"""Runs the user's Helm command with postrender wired in."""

from collections.abc import Sequence

from postrender.engine.settings import Settings
from postrender.hosts import programs
from postrender.hosts.helm import binary, invocation
from postrender.hosts.helm.arguments import RENDERING, FlagTable, is_on, may_render, split_command
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome


def run(given: Sequence[str], settings: Settings, for_diff: bool = False) -> Outcome | int:
    """Only Helm's exit status, if the command renders nothing."""
    helm = binary.find()
    command, rest = split_command(given)
    if command in RENDERING:
        arguments = FlagTable(helm.path, command).parse(rest)
        if not is_on(arguments, "help"):
            return render(invocation.parse(helm, command, arguments, for_diff), settings)
    elif may_render(given):
        from postrender.hosts.helm import plugins

        return plugins.run(helm, given, settings)
    return programs.run([helm.path, *given], capture=False).returncode


def render(call: Invocation, settings: Settings) -> Outcome:
    """Every install, upgrade and template comes through here, a plugin's too."""
    # Offline, the output may go elsewhere, so there the user's word on hooks stands.
    hooks = (call.offline and settings.hooks) or "helm"
    settings = settings._replace(namespace=call.namespace, hooks=hooks)
    if call.helm.major == 3:
        from postrender.hosts.helm import helm3

        return helm3.run(call, settings)
    from postrender.hosts.helm import helm4

    return helm4.run(call, settings)
