"""`postrender diff`: shows what `render` would change."""

import click

from postrender.cli import console
from postrender.cli.options import input_file, with_request
from postrender.cli.request import UserRequest
from postrender.engine.rendering import render_stream
from postrender.report import text
from postrender.report.diff import diff


@click.command("diff")
@input_file
@with_request
def command(request: UserRequest, path: str) -> int:
    """Show what render would change, and why."""
    settings = request.settings()
    with console.reading(path) as stream:
        rendering = render_stream(stream, settings)
        request.save(rendering.run.changes, rendering.run.findings)
        console.show(diff(rendering))
    if not request.quiet:
        console.say(
            text.findings(rendering.run.findings)
            + ([] if rendering.run.changes else ["Nothing to change."])
        )
    return 1 if settings.stops_on(rendering.run.findings) else 0
