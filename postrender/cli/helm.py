"""postrender helm"""

import os
from functools import partial
from pathlib import Path

import click

from postrender.cli import console
from postrender.cli.options import with_request
from postrender.cli.request import STRICT_STOP, Request
from postrender.hosts.helm import runner
from postrender.hosts.helm.arguments import hides_next_word, split_command
from postrender.hosts.helm.binary import PLUGIN_FOLDER
from postrender.hosts.helm.outcome import Outcome
from postrender.kube.host import HELM
from postrender.report import text
from postrender.results import Finding, printable
from postrender.rules.unique_names.cluster_names import STILL_SHARED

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
    metavar="install|upgrade|template|PLUGIN ...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
)
@with_request
def command(request: Request, arguments: tuple[str, ...]) -> int:
    """Run Helm 3 or 4 with postrender wired in, hooks included.

    postrender's options come before Helm's command, and Helm's own after it. A plugin that calls
    Helm, as in `diff upgrade`, gets the same edits. HELM_BIN names the Helm to run.
    """
    if folder := os.environ.pop(PLUGIN_FOLDER, None):
        from postrender.hosts.helm import plugins

        return plugins.run_inside(Path(folder), partial(runner.run, arguments))
    given = list(arguments)
    if _has_namespace_flag() and request.overrides.namespace:
        given[:0] = ["--namespace", request.overrides.namespace]
    settings = request.settings(HELM)
    outcome = runner.run(given, settings)
    if isinstance(outcome, int):
        return outcome
    if outcome.bypassed:
        request.save((), (), _BYPASSED)
        console.say([f"postrender: warning: {_BYPASSED}"])
        return int(settings.strict)
    _tell(request, outcome)
    if outcome.error:
        # From helm-diff, 2 would mean that it found changes.
        return (split_command(given)[0] == "diff" and outcome.status) or 2
    return outcome.status or int(outcome.stopped or settings.stops_on(outcome.afterwards))


def _tell(request: Request, outcome: Outcome) -> None:
    refusal = outcome.error or (STRICT_STOP if outcome.stopped else None)
    failed = outcome.status != 0 and not outcome.differs
    failure = refusal or (f"Helm exited with {outcome.status}" if failed else None)
    request.save(outcome.changes, [*outcome.afterwards, *outcome.findings], failure)
    if failure:
        console.say(text.findings(_suspects(outcome)) + _remarks(outcome))
    elif request.quiet:
        found = [*outcome.findings, *outcome.afterwards]
        console.say(text.steps([each for each in found if each.reaches("warning")]))
    else:
        console.say(_account(outcome))
    if refusal:
        console.fail(refusal)


def _suspects(outcome: Outcome) -> list[Finding]:
    """Where the cluster could not be read, a collision can only be suspected."""
    is_blind = bool(outcome.remarks) and outcome.news is None
    return [
        each
        for each in outcome.findings
        if each.reaches("warning") or (is_blind and each.id == STILL_SHARED.id)
    ]


def _remarks(outcome: Outcome) -> list[str]:
    return [f"postrender: {printable(remark)}" for remark in outcome.remarks]


def _account(outcome: Outcome) -> list[str]:
    """On an upgrade, only what is new to the release is told in full."""
    changes, found, lines = outcome.changes, [*outcome.findings], []
    if news := outcome.news:
        standing = [each for each in found if each.id not in news.finding_ids]
        changes, found = news.changes, [each for each in found if each not in standing]
        if ids := dict.fromkeys(each.id for each in standing if each.reaches("warning")):
            lines.append(f"postrender: as before: {', '.join(ids)} (see `postrender rules ID`)")
    found += outcome.afterwards
    told = [each for each in found if not each.step or each.reaches("warning")]
    return (
        text.changes(changes) + text.findings(told) + lines + _remarks(outcome) + text.steps(found)
    )


def _has_namespace_flag() -> bool:
    """POSTRENDER_NAMESPACE must not decide where Helm installs."""
    source = click.get_current_context().get_parameter_source("namespace")
    return source is click.core.ParameterSource.COMMANDLINE
