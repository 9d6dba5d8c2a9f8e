"""`postrender kustomize`: installs and runs the legacy exec transformer."""

import click

from postrender.cli import console, filtering
from postrender.cli.options import with_request
from postrender.cli.request import UserRequest
from postrender.config import file
from postrender.engine.rendering import render_stream
from postrender.hosts import kustomize
from postrender.kube.host import KUSTOMIZE


@click.group("kustomize")
def command() -> None:
    """Set up the legacy exec transformer, for kubectl kustomize."""


@command.command()
def install() -> None:
    """Install the transformer in kustomize's plugin folder."""
    console.show(
        [
            f"Installed {kustomize.install()}",
            "Use it with: kubectl kustomize --enable-alpha-plugins DIR",
        ]
    )


@command.command()
@click.argument("transformer", metavar="FILE", type=click.Path(readable=False))
@with_request
def transform(request: UserRequest, transformer: str) -> int:
    """What the installed transformer runs: render, configured by FILE."""
    settings = request.settings(KUSTOMIZE, file.from_path(transformer))
    with console.reading("-") as stream:
        return filtering.finish(request, settings, render_stream(stream, settings))
