"""postrender export"""

import click

from postrender.cli import console
from postrender.cli.options import input_file, with_request
from postrender.cli.request import Request
from postrender.hosts.export import Export
from postrender.kube.host import FILTER, KUBECTL


@click.command("export")
@input_file
@click.option(
    "--format",
    "form",
    type=click.Choice(["flux", "kustomize"]),
    required=True,
    help="A part of a HelmRelease, or of a kustomization.",
)
@with_request
def command(request: Request, path: str, form: str) -> int:
    """Print the edits as patches, for Flux or plain kustomize."""
    settings = request.settings(KUBECTL if form == "kustomize" else FILTER)
    with console.reading(path) as stream:
        export = Export(stream, settings, for_flux=form == "flux")
        text = export.text()
    if not request.deliver(settings, export.changes, export.findings):
        return 1
    console.write([text.encode()])
    return 0
