"""postrender check"""

from contextlib import ExitStack

import click

from postrender.cli import console
from postrender.cli.findings import conclude, with_output_options
from postrender.cli.options import Request, with_request
from postrender.engine.auditing import audit


@click.command("check")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@with_output_options("text", "json", "sarif")
@with_request
def command(request: Request, paths: tuple[str, ...], form: str, info: bool, fail_on: str) -> int:
    """Report webhook hazards, and change nothing.

    Each FILE is the render of one release. Several are also checked for colliding names.
    """
    settings = request.settings()
    with ExitStack() as stack:
        streams = [
            stack.enter_context(console.reading(path)) for path in dict.fromkeys(paths or ("-",))
        ]
        findings = audit(streams, settings)
        # A render that failed earlier in a pipe would otherwise look healthy.
        console.say([f"{each.file} is empty." for each in streams if not each.documents])
    request.save((), findings)
    return conclude(findings, form, info, fail_on, request.quiet)
