"""postrender doctor"""

import click

from postrender.cli import console
from postrender.cli.findings import conclude, with_output_options
from postrender.cluster.kubectl import Kubectl
from postrender.config import file
from postrender.config.merge import Overrides, merge
from postrender.errors import HostError


@click.command("doctor")
@click.option(
    "-n", "--namespace", metavar="NS", help="Only the webhooks that are served from this namespace."
)
@click.option("--context", help="The kubeconfig context.")
@click.option(
    "--kubeconfig", type=click.Path(readable=False), metavar="FILE", help="The kubeconfig file."
)
@click.option(
    "-c",
    "--config",
    envvar="POSTRENDER_CONFIG",
    type=click.Path(readable=False),
    metavar="FILE",
    help="A configuration file, for its profiles and silenced ids.",
)
@click.option("--no-probe", is_flag=True, help="Do not connect to webhook servers.")
@with_output_options("text", "json")
def command(
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    config: str | None,
    no_probe: bool,
    form: str,
    info: bool,
    fail_on: str,
) -> int:
    """Diagnose the webhooks of a live cluster, and change nothing."""
    try:
        from postrender.doctor.examination import examine
    except ModuleNotFoundError as error:
        raise HostError(
            f"doctor needs the package {error.name}: install postrender with its extra, "
            "postrender[doctor]"
        ) from None
    settings = merge(Overrides(namespace), file.from_path(config) if config else None)
    findings, count = examine(
        Kubectl(context, kubeconfig),
        settings._replace(namespace=namespace or ""),
        probe=not no_probe,
    )
    if form == "text":
        scope = f" of the namespace {namespace}" if namespace else ""
        console.show([f"Examined {count} webhook{'s' * (count != 1)}{scope}."])
    return conclude(findings, form, info, fail_on)
