"""`postrender check`: reports the findings in rendered manifests, and changes nothing."""

import os
from contextlib import ExitStack

import click

from postrender.cli import console, folders
from postrender.cli.findings import print_findings, with_output_options
from postrender.cli.options import with_request
from postrender.cli.request import UserRequest
from postrender.engine.auditing import audit
from postrender.report import baseline
from postrender.results import printable

_STRICT_UNEXAMINED = "stopped by --strict, because some input was not examined"


@click.command("check")
@click.argument("paths", metavar="[FILE|DIR]...", nargs=-1, type=click.Path(readable=False))
@with_output_options("text", "json", "sarif", "github")
@click.option(
    "--baseline",
    "baseline_path",
    type=click.Path(readable=False),
    metavar="FILE",
    help="An earlier JSON report. Only findings that it lacks are shown, and fail.",
)
@click.option(
    "--chart",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="The chart whose templates sarif and github point at. Default: found by its name.",
)
@click.option(
    "--repository",
    is_flag=True,
    help="The paths are sources: skip what is not rendered, and look for no name collisions.",
)
@with_request
def command(
    request: UserRequest,
    paths: tuple[str, ...],
    output_format: str,
    info: bool,
    fail_on: str,
    baseline_path: str | None,
    chart: str | None,
    repository: bool,
) -> int:
    """Report webhook hazards, and change nothing.

    Each FILE or DIR is the render of one release. Several are also checked for colliding names.
    """
    settings = request.settings()
    baseline_findings = baseline.read(baseline_path) if baseline_path else []
    excluded_files = {
        os.path.realpath(path)
        for path in (baseline_path, request.config_path, request.report_path)
        if path
    }
    with ExitStack() as stack:
        distinct = list({os.path.realpath(path): path for path in paths or ("-",)}.values())
        if repository:
            renders, unbuilt = folders.in_repository(distinct, excluded_files, stack)
        else:
            renders = [folders.one_release(path, excluded_files, stack) for path in distinct]
            unbuilt = []
        findings, unexamined = audit(renders, settings, share_a_cluster=not repository)
    unexamined += unbuilt
    stopped = settings.strict and bool(unexamined)
    request.save((), findings, _STRICT_UNEXAMINED if stopped else None)
    new_findings = baseline.without(findings, baseline_findings)
    if stopped or not request.quiet:
        console.say([printable(gap) for gap in unexamined])
    if stopped:
        console.fail(_STRICT_UNEXAMINED)
    if baseline_path and not request.quiet:
        hidden = len(baseline.occurrences(findings)) - len(baseline.occurrences(new_findings))
        noun = "occurrence" if hidden == 1 else "occurrences"
        console.say([f"The baseline hides {hidden} known {noun}."])
    status = print_findings(new_findings, output_format, info, fail_on, request.quiet, chart)
    return 1 if stopped else status
