"""`postrender export`: turns postrender's edits into patches for Flux or kustomize."""

import click

from postrender.cli import console
from postrender.cli.options import input_file, with_request
from postrender.cli.request import UserRequest
from postrender.engine.settings import Settings
from postrender.errors import ConfigError
from postrender.hazards.hosts import POLICY_APART
from postrender.hosts import user_files
from postrender.hosts.export import helm_release
from postrender.hosts.export.run import export
from postrender.kube.host import FILTER, KUBECTL
from postrender.manifests import data, emit
from postrender.results import printable
from postrender.rules.fail_closed import admission_policy
from postrender.rules.fail_closed.choice import FLAG_ID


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
        return _print_policies(request, settings, path)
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


def _print_policies(request: UserRequest, settings: Settings, path: str) -> int:
    """Prints the render's admission policies and their bindings, and gives the exit status."""
    with console.reading(path) as stream:
        exported = export(stream, settings, for_flux=False)
    if not exported.policies:
        raise ConfigError(
            "this render gets no admission policy; that takes an operator which registers its "
            "own webhook, and --option fail-on-error.select=pods"
        )
    # Other rules' changes and findings concern the patches. POLICY_APART asks for this command.
    changes = [
        change
        for change in exported.changes
        if change.resource.partition("/")[0] in admission_policy.KINDS
    ]
    findings = [
        finding
        for finding in exported.findings
        if finding.rule == FLAG_ID and finding.id != POLICY_APART.id
    ]
    if not request.deliver(settings, changes, findings):
        return 1
    documents = (emit.document(policy, emit.Style(list_indent=2)) for policy in exported.policies)
    console.write(["---\n".join(documents).encode()])
    return 0
