"""`postrender render`: rewrites manifests. It is the default command."""

import click

from postrender.cli import filtering
from postrender.cli.options import input_file, with_request
from postrender.cli.request import UserRequest


@click.command("render")
@input_file
@with_request
def command(request: UserRequest, path: str) -> int:
    """Rewrite manifests from FILE or stdin to stdout (the default command)."""
    return filtering.render(request, path)
