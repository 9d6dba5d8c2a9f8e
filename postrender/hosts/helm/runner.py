"""Runs the user's Helm command with postrender wired in."""

from collections.abc import Sequence
from functools import partial

from postrender.engine.settings import Settings
from postrender.errors import PostrenderError
from postrender.hosts import chart_switch, kustomize, programs
from postrender.hosts.helm import binary, chained, helm3, helm4, invocation
from postrender.hosts.helm.arguments import (
    RENDERING,
    UNINSTALLING,
    FlagTable,
    is_on,
    may_render,
    positionals,
    split_command,
    words,
)
from postrender.hosts.helm.invocation import Invocation
from postrender.hosts.helm.outcome import Outcome
from postrender.hosts.helm.relay import Wiring
from postrender.kube.host import HELM


def run(given: Sequence[str], settings: Settings, for_diff: bool = False) -> Outcome | int:
    """Only Helm's exit status, if the command renders nothing."""
    helm = binary.find()
    command, rest = split_command(given)
    if command in (*RENDERING, *UNINSTALLING, "rollback"):
        arguments = FlagTable(helm.path, command).parse(rest)
        if not is_on(arguments, "help"):
            return _for_release(invocation.parse(helm, command, arguments, for_diff), settings)
    elif may_render(given):
        from postrender.hosts.helm import plugins

        return plugins.run(helm, given, settings)
    return programs.run([helm.path, *given], capture=False).returncode


def _for_release(call: Invocation, settings: Settings) -> Outcome | int:
    """A plugin's calls come through here too."""
    try:
        outcome = _run(call, settings.for_release(call.release, call.namespace))
    except PostrenderError as error:
        outcome = Outcome(2, error=str(error))
    if isinstance(outcome, int):
        return outcome
    return outcome._replace(release=call.release, namespace=call.namespace)


def _run(call: Invocation, settings: Settings) -> Outcome | int:
    if call.offline:
        wiring = Wiring(
            settings,
            chained.users_renderer(call),
            partial(kustomize.render_chart, settings=settings),
        )
        outcome = (helm3.run if call.helm.major == 3 else helm4.run)(call, wiring)
        return outcome._replace(
            findings=chart_switch.named_in(outcome.findings, partial(_values, call))
        )
    # Only a command that meets a cluster needs a client for one.
    from postrender.hosts.helm import deployment, removal, session

    # Offline, the output may go elsewhere, so only there does the user's word on hooks stand.
    host = HELM._replace(option=settings.host.option, advice=settings.host.advice)
    settings = settings._replace(host=host)
    if call.command in RENDERING:
        return deployment.deploy(call, settings)
    with session.opened(call, settings) as own:
        return removal.rollback(own) if call.command == "rollback" else removal.uninstall(own)


def _values(call: Invocation) -> bytes:
    flags = words(call.arguments, only=FlagTable(call.helm.path, "pull").names)
    return programs.output(
        [call.helm.path, "show", "values", positionals(call.arguments)[-1], *flags]
    )
