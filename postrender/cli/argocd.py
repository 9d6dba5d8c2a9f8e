"""postrender argocd"""

import io
import os
from contextlib import closing

import click

from postrender.cli import console, render
from postrender.cli.options import Request, input_file, with_request
from postrender.config.merge import Overrides
from postrender.engine.rendering import Rendering
from postrender.errors import HostError
from postrender.hosts.argocd import application, bridge, sources
from postrender.hosts.argocd.app import App
from postrender.kube.loading import resources_of
from postrender.manifests import emit
from postrender.manifests.stream import Stream


@click.group("argocd")
def command() -> None:
    """Run as Argo CD's plugin, or print settings for Argo CD."""


@command.command()
@click.option("--enable-helm", is_flag=True, help="Let kustomizations use helmCharts.")
@with_request
def generate(request: Request, enable_helm: bool) -> int:
    """Render the app in this folder, then apply the rules."""
    app = App(os.environ)
    overrides = app.overrides_over(request.overrides)
    settings = request._replace(overrides=overrides).settings(
        Overrides(app.namespace, "argocd"), app.config()
    )
    with closing(Stream(io.BytesIO(sources.render(app, enable_helm)), "<rendered>")) as stream:
        rendering = Rendering(stream, settings)
        if not rendering.release.resources and not app.switch("allowEmpty"):
            raise HostError(
                "the app has no resources, and Argo CD would prune them all; if that is "
                'intended, set the parameter allowEmpty to "true"'
            )
        return render.finish(request, settings, rendering)


@command.command("bridge")
@click.option(
    "--merge",
    "current",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Today's argocd-cm, whose entries are kept.",
)
def print_bridge(current: str | None) -> None:
    """Print the argocd-cm patch that honours the annotation before Argo CD 3.6."""
    if current is None:
        patch = bridge.patch([])
    else:
        with console.reading(current) as stream:
            patch = bridge.patch(resources_of(stream))
    console.write([emit.document(patch).encode()])


@command.command("ignore-differences")
@input_file
@click.option(
    "--application",
    "target",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Print this Application or ApplicationSet file with the rules merged in.",
)
@click.option("--name", help="The Application to change, when that file has several.")
@with_request
def ignore_differences(request: Request, path: str, target: str | None, name: str | None) -> None:
    """Print an Application's ignoreDifferences for the render in FILE or stdin."""
    with console.reading(path) as stream:
        rendering = Rendering(stream, request.settings(Overrides(hooks="argocd")))
        entries = application.entries(rendering.release)
    request.save(rendering.changes, rendering.findings)
    if target:
        with console.reading(target) as stream:
            console.write(application.merged_into(stream, entries, name))
        return
    if entries and not request.quiet:
        console.say(
            [
                "As a merge patch, this replaces the Application's ignoreDifferences and "
                "syncOptions. --application keeps them."
            ]
        )
    console.write([emit.document({"spec": application.with_entries({}, entries)}).encode()])
