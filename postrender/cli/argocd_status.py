"""`postrender argocd status`: lists a cluster's Applications and their warnings."""

import json
from typing import TYPE_CHECKING

import click

from postrender.cli import console
from postrender.cli.options import with_cluster_options
from postrender.errors import HostError
from postrender.results import printable

if TYPE_CHECKING:
    from postrender.hosts.argocd.status import AppStatus


@click.command("status")
@click.option("-n", "--namespace", metavar="NS", help="Only the Applications in this namespace.")
@with_cluster_options
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print it.",
)
def command(
    namespace: str | None, context: str | None, kubeconfig: str | None, output_format: str
) -> int:
    """List a cluster's Applications: which are opted in, and their warnings.

    The exit status is 1 if there is a warning.
    """
    # Each render of an app imports this module, and should not wait for the cluster's client.
    from postrender.cluster.connection import connect
    from postrender.cluster.kubectl import ApiError, Kubectl
    from postrender.hosts.argocd import status

    try:
        with connect(Kubectl(context, kubeconfig)) as connection:
            apps = status.read(connection, namespace or "")
    except ApiError as error:
        raise HostError(f"cannot list Applications: {error}") from None
    if output_format == "json":
        console.write([json.dumps([app._asdict() for app in apps], indent=2).encode(), b"\n"])
    elif apps:
        console.show([printable(line) for line in _table(apps)])
    else:
        console.say(["No Applications found."])
    return 1 if any(app.warnings for app in apps) else 0


def _table(apps: list["AppStatus"]) -> list[str]:
    """One row per app, then its warnings and notes. `?` marks a count that may be too low."""
    titles = [f"{app.namespace}/{app.name}" for app in apps]
    width = max(map(len, ["APPLICATION", *titles]))
    lines = [f"{'APPLICATION':{width}}  OPTED IN  WARNINGS"]
    for title, app in zip(titles, apps, strict=True):
        count = f"{len(app.warnings)}{'?' if app.notes else ''}"
        lines.append(f"{title:{width}}  {app.opted_in:8}  {'-' if app.opted_in == 'no' else count}")
        lines += [f"  warning: {warning}" for warning in app.warnings]
        lines += [f"  note: {note}" for note in app.notes]
    return lines
