"""postrender helm"""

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
from postrender.hosts.helm.result import HelmResult
from postrender.kube.host import HELM, Host
from postrender.report import text
from postrender.results import printable

_DEPLOYING = ("install", "upgrade", "rollback", *UNINSTALLING)
_BYPASSED = (
    "the plugin did not call Helm to render, so postrender changed nothing; run Helm's own "
    "command, or give the plugin postrender as its --post-renderer"
)


class _HelmCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Sorts the flags before Helm's command. click would find its own -n in `-fenv.yaml`."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        own: list[str] = []
        helms: list[str] = []
        rest = list(args)
        while rest and rest[0].startswith("-"):
            word = rest.pop(0)
            if word == "--":
                break
            if word.partition("=")[0] in takes_value or word[:2] in takes_value:
                # The one short switch may lead a group, as in -qn.
                side, has_value = own, takes_value.get("-" + word[1:].lstrip("q"), False)
            else:
                side, has_value = helms, hides_next_word(word)
            side.append(word)
            if has_value and rest:
                side.append(rest.pop(0))
        return super().parse_args(ctx, [*own, "--", *helms, *rest] if helms or rest else own)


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
    given = list(arguments)
    if _has_namespace_flag() and request.overrides.namespace:
        given[:0] = ["--namespace", request.overrides.namespace]
    settings = request.about("", request.overrides.namespace).settings(_host())
    name = split_command(given)[0]
    # helmfile shows what Helm prints to stdout, and its stderr only on failure.
    is_hidden = not os.isatty(2) and console.parent_name() == "helmfile"
    with redirect_stderr(sys.stdout) if is_hidden and name in _DEPLOYING else nullcontext():
        outcome = helm_command.run(given, settings)
    if isinstance(outcome, int):
        return outcome
    request = request.about(outcome.release, outcome.namespace)
    settings = settings.for_release(outcome.release, outcome.namespace)
    if outcome.bypassed:
        request.save((), (), _BYPASSED)
        console.say([f"postrender: warning: {_BYPASSED}"])
        return int(settings.strict)
    _tell(request, outcome, is_hidden)
    if outcome.error:
        # From helm-diff, 2 would mean that it found changes.
        return (name == "diff" and outcome.status) or 2
    return outcome.status or int(outcome.stopped or settings.stops_on(outcome.afterwards))


def _tell(request: UserRequest, outcome: HelmResult, is_hidden: bool) -> None:
    refusal = outcome.error or (STRICT_STOP if outcome.stopped else None)
    failed = outcome.status != 0 and not outcome.differs
    failure = refusal or (f"Helm exited with {outcome.status}" if failed else None)
    found = [*outcome.afterwards, *outcome.findings]
    warnings = [each for each in found if each.reaches("warning")]
    request.save(outcome.changes, found, failure)
    if request.quiet and not failure:
        lines = text.steps(warnings)
    elif outcome.summary is not None:
        lines = [f"postrender: {printable(line)}" for line in outcome.summary]
    elif failure or is_hidden:
        lines = text.findings(warnings)
    else:
        lines = text.changes(outcome.changes) + text.findings(outcome.findings)
    if is_hidden and not failure:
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
    """POSTRENDER_NAMESPACE must not decide where Helm installs."""
    source = click.get_current_context().get_parameter_source("namespace")
    return source is click.core.ParameterSource.COMMANDLINE
