"""postrender check"""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NoReturn

import click

from postrender.cli import console
from postrender.cli.findings import conclude, with_output_options
from postrender.cli.options import with_request
from postrender.cli.request import Request
from postrender.engine.auditing import Render, audit
from postrender.errors import InputError
from postrender.report import baseline
from postrender.results import printable

_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
_STRICT_GAP = "stopped by --strict, because some input holds nothing to check"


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
@with_request
def command(
    request: Request,
    paths: tuple[str, ...],
    form: str,
    info: bool,
    fail_on: str,
    baseline_path: str | None,
    chart: str | None,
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
        renders = []
        for path in {os.path.realpath(path): path for path in paths or ("-",)}.values():
            if path != "-" and os.path.isdir(path):
                files = [f for f in _manifests_in(path) if os.path.realpath(f) not in own_files]
                renders.append(
                    Render(path, [stack.enter_context(console.reading(f)) for f in files])
                )
            else:
                stream = stack.enter_context(console.reading(path))
                renders.append(Render(stream.file, [stream]))
        findings, gaps = audit(renders, settings)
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


def _manifests_in(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        if "Chart.yaml" in names:
            raise InputError(
                f"{parent} is a chart, not a render; check what `helm template` prints"
            )
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            is_manifest = name.lower().endswith(_MANIFEST_ENDINGS) and name not in _KUSTOMIZATIONS
            if is_manifest and not name.startswith("."):
                yield os.path.join(parent, name)


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")
