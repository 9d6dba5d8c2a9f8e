"""postrender render"""

import click

from postrender.cli import console
from postrender.cli.options import Request, input_file, with_request
from postrender.hosts import kustomize
from postrender.manifests.stream import Stream
from postrender.rendering import Rendering
from postrender.settings import Settings


@click.command("render")
@input_file
@with_request
def command(request: Request, path: str) -> int:
    """Rewrite manifests from FILE or stdin to stdout (the default command)."""
    with console.reading(path) as stream:
        if function_input := kustomize.resource_list(stream):
            settings = request.settings(
                kustomize.DEFAULTS, kustomize.function_config(function_input)
            )
            return run(request, stream, settings, kustomize.FunctionRendering)
        return run(request, stream, request.settings())


def run(
    request: Request, stream: Stream, settings: Settings, kind: type[Rendering] = Rendering
) -> int:
    rendering = kind(stream, settings)
    if not request.deliver(settings, rendering.changes, rendering.findings):
        return 1
    console.write(rendering.pieces())
    return 0
