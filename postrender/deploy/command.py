"""Runs the user's Helm command with postrender wired in."""

from collections.abc import Sequence
from functools import cache, partial

from postrender.deploy import crds_folder
from postrender.engine.rendering import Rendering
from postrender.engine.settings import Settings
from postrender.errors import PostrenderError
from postrender.hosts import chart_switch, kustomize, programs
from postrender.hosts.helm import binary, chained, chart_files, invocation, majors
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
from postrender.hosts.helm.invocation import Diff, HelmResult, Invocation
from postrender.hosts.helm.relay import Wiring
from postrender.kube.host import HELM
from postrender.manifests.stream import Stream


def run(command_line: Sequence[str], settings: Settings, for_diff: Diff = "") -> HelmResult | int:
    """Runs Helm. Returns the result, or only Helm's exit status if the command renders nothing."""
    helm = binary.find()
    command, rest = split_command(command_line)
    if command in (*RENDERING, *UNINSTALLING, "rollback"):
        arguments = FlagTable(helm.path, command).parse(rest)
        if not is_on(arguments, "help"):
            return _for_release(invocation.parse(helm, command, arguments, for_diff), settings)
    elif may_render(command_line):
        from postrender.hosts.helm import plugins

        return plugins.run(helm, command_line, settings)
    return programs.run([helm.path, *command_line], capture=False).returncode


def _for_release(call: Invocation, settings: Settings) -> HelmResult | int:
    """Runs a command with the settings for its release, and turns an error into a result."""
    try:
        outcome = _run(call, settings.for_release(call.release, call.namespace))
    except PostrenderError as error:
        outcome = HelmResult(2, error=str(error))
    if isinstance(outcome, int):
        return outcome
    return outcome._replace(release=call.release, namespace=call.namespace)


def _run(call: Invocation, settings: Settings) -> HelmResult | int:
    """Hands the command to the code for an offline render, a deploy, a rollback or an uninstall."""
    if call.command in RENDERING and positionals(call.arguments):
        crds_folder.refuse_patches(call, settings)
    if call.offline:
        return _render_offline(call, settings)
    # Only a command that meets a cluster needs a client for one.
    from postrender.deploy import rollback, session, uninstall, upgrade

    # Here Helm itself runs the hooks, whatever --hooks says. That option is for offline output.
    host = HELM._replace(option=settings.host.option, advice=settings.host.advice)
    with (
        invocation.with_rereadable_inputs(call) as rereadable,
        session.opened(rereadable, settings._replace(host=host)) as opened,
    ):
        if call.command in RENDERING:
            return upgrade.run(opened)
        return rollback.run(opened) if call.command == "rollback" else uninstall.run(opened)


def _render_offline(call: Invocation, settings: Settings) -> HelmResult:
    """Runs `helm template`, or an install that is only a dry run on the client."""
    chart = cache(partial(chart_files.of_command, call))

    def render(stream: Stream) -> Rendering:
        rendering = kustomize.render_chart(stream, settings)
        return crds_folder.with_findings(rendering, call, chart, settings)

    outcome = majors.run(call, Wiring(settings, chained.users_renderer(call), render))
    findings = chart_switch.with_cert_manager_advice(outcome.findings, partial(_values, call))
    return outcome._replace(findings=findings)


def _values(call: Invocation) -> bytes:
    """The chart's default values, as `helm show values` prints them."""
    flags = words(call.arguments, only=FlagTable(call.helm.path, "pull").names)
    return programs.output(
        [call.helm.path, "show", "values", positionals(call.arguments)[-1], *flags]
    )
