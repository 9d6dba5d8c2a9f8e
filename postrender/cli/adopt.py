"""`postrender argocd adopt`: opts the Applications in users' files in to postrender."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postrender.cli import console
from postrender.errors import InputError, PostrenderError, explaining_system_faults
from postrender.hosts import user_files
from postrender.hosts.argocd import application
from postrender.hosts.user_files import FieldEdit
from postrender.kube.resource import Resource
from postrender.manifests.stream import Stream
from postrender.report import text
from postrender.results import printable

if TYPE_CHECKING:
    from postrender.hosts.argocd.adoption import AdoptOptions

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command("adopt")
@click.argument(
    "paths", metavar="FILE|DIR...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--write", is_flag=True, help="Change the files in place.")
@click.option(
    "--via",
    type=click.Choice(["helm", "plugin"]),
    default="helm",
    help="Keep Argo CD's own Helm source (the default), or use the sidecar plugin.",
)
@click.option(
    "--checkout",
    type=_FOLDER,
    help="The source's repository, or its unpacked chart. With it the diff is previewed.",
)
@click.option(
    "--ref",
    "references",
    multiple=True,
    type=(str, _FOLDER),
    metavar="NAME DIRECTORY",
    help="The checkout of another repository that gives $NAME/ values files.",
)
@click.option("--name", help="Change only the Application or ApplicationSet of this name.")
@click.option(
    "--source",
    "source_number",
    type=click.IntRange(1),
    help="Which of `sources` to change, from 1.",
)
@click.option("--rename", is_flag=True, help="Let unique-names rename webhook configurations.")
@click.option(
    "--cert-manager/--no-cert-manager",
    default=None,
    help="Set cert-manager.enabled=auto. Default: for apps that are not opted in yet.",
)
def command(
    paths: tuple[str, ...],
    write: bool,
    via: str,
    checkout: Path | None,
    references: tuple[tuple[str, Path], ...],
    name: str | None,
    source_number: int | None,
    rename: bool,
    cert_manager: bool | None,
) -> int:
    """Opt Applications and ApplicationSets in to postrender.

    One FILE is printed. Several, or a DIR, are only examined until you add --write. The exit
    status is 1 if some apps could not be converted, and 2 if none could.
    """
    # The glob library is slow to import, and each render of an app would wait for it.
    from postrender.hosts.argocd.adoption import AdoptOptions

    if write and "-" in paths:
        raise click.UsageError("--write needs files, not standard input")
    prints_file = not write and len(paths) == 1 and not os.path.isdir(paths[0])
    changed, unchanged, failed = 0, 0, list[str]()
    with ExitStack() as stack:
        apps: dict[Stream, list[Resource]] = {}
        for path in application.files_in(paths):
            with _recording_failure(failed, path):
                stream = stack.enter_context(console.reading(path))
                apps[stream] = application.applications(stream, name)
        all_apps = [app for file_apps in apps.values() for app in file_apps]
        if not (all_apps or failed):
            kinds_found = user_files.kinds_in(next(iter(apps))) if len(apps) == 1 else ""
            raise InputError(application.none_in(", ".join(paths), name) + kinds_found)
        options = AdoptOptions(
            via, checkout, dict(references), source_number, rename, cert_manager, all_apps
        )
        for stream, file_apps in apps.items():
            edits_per_app = []
            for app in file_apps:
                with _recording_failure(failed, f"{app.title} in {stream.file}"):
                    edits_per_app.append(_adopt(stream, app, options))
            edits = [edit for app_edits in edits_per_app for edit in app_edits]
            unchanged += edits_per_app.count([])
            with _recording_failure(failed, stream.file):
                content = user_files.edited(stream, edits)
                if prints_file and edits_per_app:
                    console.write([content])
                elif write and edits:
                    user_files.replace(stream.file, content)
                changed += len(edits_per_app) - edits_per_app.count([])
    verb = "opted in" if write or prints_file else "to opt in with --write"
    summary = f"{changed} {verb}, {unchanged} opted in already, {len(failed)} not converted"
    console.say(
        [summary + (":" if failed else "."), *(printable(f"  {subject}") for subject in failed)]
    )
    if not failed:
        return 0
    return 1 if changed or unchanged else 2


@contextmanager
def _recording_failure(failed: list[str], subject: str) -> Iterator[None]:
    """Prints an error and adds `subject` to `failed`, so that the run goes on to other apps."""
    try:
        with explaining_system_faults():
            yield
    except PostrenderError as error:
        failed.append(subject)
        console.fail(str(error) if isinstance(error, InputError) else f"{subject}: {error}")


def _adopt(stream: Stream, app: Resource, options: "AdoptOptions") -> list[FieldEdit]:
    """The edits that opt one app in. Prints its notes, and its diff if it can be previewed."""
    from postrender.hosts.argocd.adoption import Adoption
    from postrender.hosts.argocd.adoption_preview import previewed
    from postrender.report.diff import diff

    adoption = Adoption(app, options)
    edits = adoption.edits()
    # Text that cannot take the edits fails this app, and not its whole file.
    user_files.edited(stream, edits)
    try:
        with previewed(adoption) as rendering:
            if rendering:
                lines = diff(rendering)
                heading = "postrender changes this:" if lines else "nothing would change."
                console.say([adoption.line("note", heading), *lines])
                console.say(text.findings(rendering.run.findings))
    finally:
        console.say(adoption.notes)
    return edits
