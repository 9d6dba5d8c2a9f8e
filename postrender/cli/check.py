"""postrender check"""

import os
from contextlib import ExitStack

import click

from postrender.cli import console, folders
from postrender.cli.findings import conclude, with_output_options
from postrender.cli.options import with_request
from postrender.cli.request import UserRequest
from postrender.engine.auditing import audit
from postrender.report import baseline
from postrender.results import printable

_STRICT_GAP = "stopped by --strict, because some input was not examined"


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
    help="The paths are sources: pass over what is no render, and compare no two environments.",
)
@with_request
def command(
    request: UserRequest,
    paths: tuple[str, ...],
    form: str,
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
    known = baseline.read(baseline_path) if baseline_path else []
    own_files = {
        os.path.realpath(path)
        for path in (baseline_path, request.config_path, request.report_path)
        if path
    }
    with ExitStack() as stack:
        distinct = list({os.path.realpath(path): path for path in paths or ("-",)}.values())
        if repository:
            renders, unbuilt = folders.in_repository(distinct, own_files, stack)
        else:
            renders, unbuilt = [folders.one_release(p, own_files, stack) for p in distinct], []
        findings, gaps = audit(renders, settings, share_a_cluster=not repository)
    gaps += unbuilt
    stopped = settings.strict and bool(gaps)
    request.save((), findings, _STRICT_GAP if stopped else None)
    new = baseline.without(findings, known)
    if stopped or not request.quiet:
        console.say([printable(gap) for gap in gaps])
    if stopped:
        console.fail(_STRICT_GAP)
    if baseline_path and not request.quiet:
        hidden = sum(len(f.locations) for f in findings) - sum(len(f.locations) for f in new)
        console.say([f"The baseline hides {hidden} known occurrence{'s' * (hidden != 1)}."])
    return conclude(new, form, info, fail_on, request.quiet, chart) or int(stopped)
