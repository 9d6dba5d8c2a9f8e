"""postrender helm"""

import click

from postrender.cli import console
from postrender.cli.options import STRICT_STOP, Request, with_request
from postrender.hosts.helm import runner
from postrender.report import text


@click.command(
    "helm", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument(
    "arguments",
    metavar="install|upgrade|template ...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
)
@with_request
def command(request: Request, arguments: tuple[str, ...]) -> int:
    """Run Helm 3 or 4 with postrender wired in, hooks included.

    postrender's options come before Helm's command, and Helm's own after it. HELM_BIN names the
    Helm to run.
    """
    given = (
        ["--namespace", request.overrides.namespace]
        if _has_namespace_flag() and request.overrides.namespace
        else []
    )
    settings = request.settings()
    status, outcome = runner.run([*given, *arguments], settings)
    if outcome is None:
        return status
    failure = outcome.error or (
        STRICT_STOP if outcome.stopped else f"Helm exited with {status}" if status else None
    )
    request.save(outcome.changes, outcome.findings, failure)
    if outcome.stopped or not (request.quiet or status):
        others = [
            finding
            for finding in outcome.findings
            if not finding.step or finding.reaches("warning")
        ]
        console.say(text.changes(outcome.changes) + text.findings(others))
    if outcome.error or outcome.stopped:
        console.fail(outcome.error or STRICT_STOP)
    elif status:
        console.say(
            text.findings([finding for finding in outcome.findings if finding.reaches("warning")])
        )
    else:
        console.say(
            text.steps([f for f in outcome.findings if not request.quiet or f.reaches("warning")])
        )
    return 2 if outcome.error else status


def _has_namespace_flag() -> bool:
    """POSTRENDER_NAMESPACE must not decide where Helm installs."""
    source = click.get_current_context().get_parameter_source("namespace")
    return source is click.core.ParameterSource.COMMANDLINE
