"""Runs the user's Helm command with postrender wired in."""

from collections.abc import Sequence

from postrender.engine.settings import Settings
from postrender.hosts import chart_switch, programs
from postrender.hosts.helm import binary, invocation
from postrender.hosts.helm.arguments import (
    RENDERING,
    FlagTable,
    is_on,
    may_render,
    positionals,
    split_command,
    words,
)
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.watcher import Watcher
from postrender.kube.host import HELM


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
    host = settings.host if call.offline else HELM
    settings = settings._replace(namespace=call.namespace, host=host)
    if call.offline:
        outcome = _run(call, settings, Watcher())
    else:
        from postrender.hosts.helm.deployment import Deployment

        deployment = Deployment(call, settings)
        outcome = deployment.concluded(_run(deployment.call, deployment.settings, deployment))
    if outcome.news:
        return outcome
    return outcome._replace(findings=chart_switch.named_in(outcome.findings, lambda: _values(call)))


def _run(call: Invocation, settings: Settings, watcher: Watcher) -> Outcome:
    if call.helm.major == 3:
        from postrender.hosts.helm import helm3

        return helm3.run(call, settings, watcher)
    from postrender.hosts.helm import helm4

    return helm4.run(call, settings, watcher)


def _values(call: Invocation) -> bytes:
    flags = words(call.arguments, only=FlagTable(call.helm.path, "pull").names)
    return programs.output(
        [call.helm.path, "show", "values", positionals(call.arguments)[-1], *flags]
    )
