"""`postrender helm`: runs Helm with postrender as its post-renderer, and prints the result."""

import os
import sys
from contextlib import nullcontext, redirect_stderr
from functools import partial
from pathlib import Path

import click

from postrender.cli import console
from postrender.cli.options import with_request
from postrender.cli.request import STRICT_STOP, UserRequest
from postrender.deploy import command as helm_command
from postrender.hosts.helm.arguments import (
    UNINSTALLING,
    hides_next_word,
    split_command,
)
from postrender.hosts.helm.binary import PLUGIN_FOLDER
from postrender.hosts.helm.invocation import HelmResult
from postrender.kube.host import HELM, Host
from postrender.report import text
from postrender.results import printable

_DEPLOY_COMMANDS = ("install", "upgrade", "rollback", *UNINSTALLING)
_BYPASSED = (
    "the plugin did not call Helm to render, so postrender changed nothing; run Helm's own "
    "command, or give the plugin postrender as its --post-renderer"
)


class _HelmCommand(click.Command):
    """A click command that parses postrender's options and passes Helm's through."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Divides the flags before Helm's command into postrender's and Helm's.

        Left to itself, click would find postrender's -n in `-fenv.yaml`.
        """
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        postrender_args: list[str] = []
        helm_args: list[str] = []
        rest = list(args)
        while rest and rest[0].startswith("-"):
            argument = rest.pop(0)
            if argument == "--":
                break
            long_flag, short_flag = argument.partition("=")[0], argument[: len("-n")]
            if long_flag in takes_value or short_flag in takes_value:
                # -q, the only short flag without a value, may lead a group, as in -qn.
                last_flag = "-" + argument.removeprefix("-").lstrip("q")
                destination, has_value = postrender_args, takes_value.get(last_flag, False)
            else:
                destination, has_value = helm_args, hides_next_word(argument)
            destination.append(argument)
            if has_value and rest:
                destination.append(rest.pop(0))
        return super().parse_args(
            ctx,
            [*postrender_args, "--", *helm_args, *rest] if helm_args or rest else postrender_args,
        )


@click.command("helm", cls=_HelmCommand)
@click.argument(
    "arguments",
    metavar="install|upgrade|template|rollback|uninstall|PLUGIN ...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
)
@with_request
def command(request: UserRequest, arguments: tuple[str, ...]) -> int:
    """Run Helm 3 or 4 with postrender wired in, hooks included.

    postrender's options come before Helm's command, and Helm's own after it. A plugin that calls
    Helm, as in `diff upgrade`, gets the same edits. HELM_BIN names the Helm to run.
    """
    if folder := os.environ.pop(PLUGIN_FOLDER, None):
        from postrender.hosts.helm import plugins

        return plugins.run_inside(Path(folder), partial(helm_command.run, arguments))
    helm_arguments = list(arguments)
    if _has_namespace_flag() and request.overrides.namespace:
        helm_arguments = ["--namespace", request.overrides.namespace, *arguments]
    settings = request.for_release("", request.overrides.namespace).settings(_host())
    subcommand, _ = split_command(helm_arguments)
    # helmfile shows what Helm prints to stdout, and its stderr only on failure.
    stderr_is_hidden = not os.isatty(2) and console.parent_name() == "helmfile"
    with (
        redirect_stderr(sys.stdout)
        if stderr_is_hidden and subcommand in _DEPLOY_COMMANDS
        else nullcontext()
    ):
        outcome = helm_command.run(helm_arguments, settings)
    if isinstance(outcome, int):
        return outcome
    request = request.for_release(outcome.release, outcome.namespace)
    settings = settings.for_release(outcome.release, outcome.namespace)
    if outcome.bypassed:
        request.save((), (), _BYPASSED)
        console.say([f"postrender: warning: {_BYPASSED}"])
        return 1 if settings.strict else 0
    _report_result(request, outcome, stderr_is_hidden)
    if outcome.error:
        # From helm-diff, 2 would mean that it found changes.
        return outcome.status if subcommand == "diff" and outcome.status else 2
    if outcome.status:
        return outcome.status
    return 1 if outcome.stopped or settings.stops_on(outcome.afterwards) else 0


def _report_result(request: UserRequest, outcome: HelmResult, stderr_is_hidden: bool) -> None:
    """Saves the --report file, and prints the summary, or else the changes and findings.

    With --quiet it prints only the warnings' manual steps, unless the command failed. If postrender
    failed or --strict stopped the command, that error is printed last.
    """
    refusal = outcome.error or (STRICT_STOP if outcome.stopped else None)
    failed = outcome.status != 0 and not outcome.differs
    failure = refusal or (f"Helm exited with {outcome.status}" if failed else None)
    findings = [*outcome.afterwards, *outcome.findings]
    warnings = [each for each in findings if each.reaches("warning")]
    request.save(outcome.changes, findings, failure)
    if request.quiet and not failure:
        lines = text.steps(warnings)
    elif outcome.summary is not None:
        lines = [f"postrender: {printable(line)}" for line in outcome.summary]
    elif failure or stderr_is_hidden:
        lines = text.findings(warnings)
    else:
        lines = text.changes(outcome.changes) + text.findings(outcome.findings)
    if stderr_is_hidden and not failure:
        # As comments, since stdout may hold manifests.
        console.show([f"# {line}" for line in lines])
    else:
        console.say(lines)
    if refusal:
        console.fail(refusal)


def _host() -> Host:
    """Helm as a host, with advice on options that fits the way in which postrender was started."""
    if os.path.basename(sys.argv[0]) not in ("postrender", "__main__.py"):
        return HELM._replace(option="{}", advice="Add {} to the variable POSTRENDER_SET.")
    return HELM


def _has_namespace_flag() -> bool:
    """Whether --namespace was typed. POSTRENDER_NAMESPACE must not decide where Helm installs."""
    source = click.get_current_context().get_parameter_source("namespace")
    return source is click.core.ParameterSource.COMMANDLINE
