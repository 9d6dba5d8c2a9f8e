"""`postrender argocd`: renders apps for Argo CD, and prints the settings that Argo CD needs."""

import io
import os
from contextlib import closing

import click

from postrender.cli import adopt, argocd_status, console, filtering
from postrender.cli.options import input_file, with_request
from postrender.cli.request import STRICT_STOP, UserRequest
from postrender.config.merge import Overrides
from postrender.engine.rendering import render_stream
from postrender.errors import HostError
from postrender.hosts import programs, user_files
from postrender.hosts.argocd import application, bridge, health
from postrender.hosts.argocd.app import App
from postrender.hosts.argocd.native import HelmCall
from postrender.hosts.argocd.rendering import objects_in, render_app, unused_options
from postrender.kube.host import ARGO_CD, ARGO_CD_PLUGIN, BY_HOOKS
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests import emit
from postrender.manifests.stream import Stream
from postrender.results import printable


@click.group("argocd")
def command() -> None:
    """Run as Argo CD's plugin, or print settings for Argo CD."""


@command.command()
@click.option("--enable-helm", is_flag=True, help="Let kustomizations use helmCharts.")
@with_request
def generate(request: UserRequest, enable_helm: bool) -> int:
    """Render the app in this folder, then apply the rules."""
    # The glob library is slow to import, and only the plugin needs it.
    from postrender.hosts.argocd import sources

    app = App(os.environ)
    overrides = app.add_overrides_to(request.overrides)
    host = ARGO_CD_PLUGIN._replace(
        api_versions=tuple(app.api_versions()),
        render_again=lambda: objects_in(sources.render(app, enable_helm)),
    )
    config = app.config()
    settings = request._replace(overrides=overrides).settings(host, config, app.namespace)
    unused = unused_options(app.add_overrides_to(Overrides()), config)
    annotates = app.switch("annotateWarnings", default=True)
    with closing(Stream(io.BytesIO(sources.render(app, enable_helm)), "<rendered>")) as stream:
        rendering = render_app(stream, settings, annotates, app.unread_variables(), unused)
        if not rendering.run.release.resources and not app.switch("allowEmpty"):
            raise HostError(
                "the app has no resources, and Argo CD would prune them all; if that is "
                'intended, set the parameter allowEmpty to "true"'
            )
        return filtering.finish(request, settings, rendering)


@command.command("helm", hidden=True)
@click.argument("arguments", nargs=-1, required=True)
@with_request
def native_helm(request: UserRequest, arguments: tuple[str, ...]) -> int:
    """Run Argo CD's own `helm template` command, then apply the rules."""
    call = HelmCall.parse(arguments)
    if not call.is_enabled():
        return programs.run(call.arguments, capture=False).returncode
    overrides = call.add_overrides_to(request.overrides)
    host = ARGO_CD._replace(
        api_versions=tuple(call.api_versions()),
        render_again=lambda: objects_in(programs.output(call.arguments)),
    )
    config = call.config()
    settings = request._replace(overrides=overrides).settings(host, config, call.namespace)
    unused = unused_options(call.add_overrides_to(Overrides()), config)
    helm = programs.run(call.arguments)
    # Argo CD reads Helm's error text to learn that it must fetch dependencies.
    console.say(helm.stderr.decode(errors="replace").splitlines())
    if helm.returncode:
        return helm.returncode
    with closing(Stream(io.BytesIO(helm.stdout), "<rendered>")) as stream:
        annotates = call.switch("annotateWarnings", default=True)
        rendering = render_app(stream, settings, annotates, unused=unused)
        return filtering.finish(request, settings, rendering)


command.add_command(adopt.command)
command.add_command(argocd_status.command)

_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["patch", "values"]),
    default="patch",
    help="A merge patch for argocd-cm, or values for the argo-cd chart.",
)


def _print_entries(entries: dict[str, str], output_format: str) -> None:
    """Prints argocd-cm entries as a merge patch, or as values for the argo-cd chart."""
    patch = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}
    content = (
        {**patch, "data": entries} if output_format == "patch" else {"configs": {"cm": entries}}
    )
    console.write([emit.document(content).encode()])


@command.command("bridge")
@click.option(
    "--merge",
    "current",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Today's argocd-cm, whose entries are kept.",
)
@_format_option
def print_bridge(current: str | None, output_format: str) -> None:
    """Print the setting that honours the annotation before Argo CD 3.6."""
    if current is None:
        entries = bridge.entries([])
    else:
        with console.reading(current) as stream:
            entries = bridge.entries(resources_of(stream))
    _print_entries(entries, output_format)


@command.command("health")
@click.option(
    "--edited-only",
    is_flag=True,
    help="Check only what postrender has edited. Without it, the check can fail any app's sync.",
)
@_format_option
def print_health(edited_only: bool, output_format: str) -> None:
    """Print a health check for webhook configurations."""
    _print_entries(health.entries(edited_only), output_format)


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
def ignore_differences(
    request: UserRequest, path: str, target: str | None, name: str | None
) -> int:
    """Print an Application's ignoreDifferences for the render in FILE or stdin."""
    settings = request.settings(BY_HOOKS["argocd"])
    with console.reading(path) as stream:
        run = render_stream(stream, settings).run
        if settings.stops_on(run.findings):
            request.deliver(settings, run.changes, run.findings)
            return 1
        entries = application.entries(run.release)
        request.save(run.changes, run.findings)
        if target:
            content, warnings = _merged_application(target, name, entries, run.release.resources)
            console.say([printable(f"warning: {line}") for line in warnings])
            if warnings and settings.strict:
                request.save(run.changes, run.findings, STRICT_STOP)
                console.fail(STRICT_STOP)
                return 1
            console.write([content])
            return 0
    if entries and not request.quiet:
        console.say(
            [
                "As a merge patch, this replaces the Application's ignoreDifferences and "
                "syncOptions. --application keeps them."
            ]
        )
    console.write([emit.document({"spec": application.with_entries({}, entries)}).encode()])
    return 0


def _merged_application(
    file: str, name: str | None, entries: list[application.Entry], rendered: list[Resource]
) -> tuple[bytes, list[str]]:
    """The file with the entries merged in, and warnings about old entries that match nothing."""
    # The glob library is slow to import, and each render of an app would wait for it.
    from postrender.hosts.argocd import unmatched

    with console.reading(file) as stream:
        spec = application.chosen_spec(stream, name)
        respect = not application.would_keep_wrong_ca(spec, entries)
        new = application.with_entries(spec.mapping(), entries, respect)
        if not respect:
            console.say(
                [
                    f"note: {application.RESPECT_IGNORE_DIFFERENCES} is left out. The app uses "
                    "the rule cert-manager, so a rollback could then keep cert-manager's CA, and "
                    "break the webhook."
                ]
            )
        return user_files.edited(stream, [(spec, new)]), list(unmatched.warnings(spec, rendered))
