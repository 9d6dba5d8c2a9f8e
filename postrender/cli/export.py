"""`postrender export`: turns postrender's edits into patches for Flux or kustomize."""

import click

from postrender.cli import console
from postrender.cli.options import input_file, with_request
from postrender.cli.request import UserRequest
from postrender.errors import ConfigError
from postrender.hosts import user_files
from postrender.hosts.export import helm_release
from postrender.hosts.export.run import export
from postrender.kube.host import FILTER, KUBECTL
from postrender.manifests import data, emit
from postrender.results import printable


@click.command("export")
@input_file
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["flux", "kustomize", "policy"]),
    required=True,
    help="A part of a HelmRelease, or of a kustomization. `policy` is the admission policy "
    "of fail-on-error.select=pods, which neither can hold.",
)
@click.option(
    "--into",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Update the HelmRelease in this file. The release keeps its names.",
)
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if that file is stale.")
@click.option("--name", metavar="[NS/]NAME", help="The HelmRelease, if that file has several.")
@click.option("--rename", is_flag=True, help="Give unique names, as on a first install.")
@with_request
def command(
    request: UserRequest,
    path: str,
    output_format: str,
    into: str | None,
    check: bool,
    name: str | None,
    rename: bool,
) -> int:
    """Turn the edits into patches, for Flux or plain kustomize."""
    if into is None and (check or name or rename):
        raise ConfigError("--check, --name and --rename need --into FILE")
    if into is not None and (output_format != "flux" or into == "-"):
        raise ConfigError("--into needs --format flux, and a file that holds a HelmRelease")
    settings = request.settings(KUBECTL if output_format == "kustomize" else FILTER)
    if output_format == "policy":
        with console.reading(path) as stream:
            policies = export(stream, settings, for_flux=False).policies
        if not policies:
            raise ConfigError(
                "this render gets no admission policy; that takes an operator which registers its "
                "own webhook, and --option fail-on-error.select=pods"
            )
        documents = (emit.document(policy, emit.Style(list_indent=2)) for policy in policies)
        console.write(["---\n".join(documents).encode()])
        return 0
    if into is None:
        with console.reading(path) as stream:
            exported = export(stream, settings, for_flux=output_format == "flux")
        if not request.deliver(settings, exported.changes, exported.findings):
            return 1
        console.write([emit.document(exported.content, emit.Style(list_indent=2)).encode()])
        return 0

    with console.reading(into) as file, console.reading(path) as stream:
        target = helm_release.find(file, name)
        exported = export(stream, settings, for_flux=True, into=target, renames=rename)
        is_stale = not data.same(exported.content["spec"], (target / "spec").mapping())
        text = user_files.edited(
            file, [] if check else [(target / "spec", exported.content["spec"])]
        )
    if not request.deliver(settings, exported.changes if is_stale else [], exported.findings):
        return 1
    if is_stale and check:
        console.fail(f"{into} is stale; run the same command without --check")
        return 1
    if is_stale:
        user_files.replace(into, text)
    if not request.quiet:
        console.say([printable(f"Updated {into}." if is_stale else f"{into} is up to date.")])
    return 0
