"""`postrender doctor`: diagnoses the webhooks of a live cluster."""

import sys
from collections.abc import Sequence
from typing import cast

import click

from postrender.cli import console
from postrender.cli.findings import exit_status, print_findings, with_output_options
from postrender.cli.options import with_cluster_options
from postrender.cluster.kubectl import Kubectl
from postrender.config import file
from postrender.config.merge import Overrides, merge
from postrender.kube import durations
from postrender.report import health, prometheus
from postrender.results import Finding, Severity, printable


def _duration(context: click.Context, option: click.Parameter, text: str) -> float:
    """Parses the value of --wait, such as 1h30m, into seconds."""
    if not durations.is_valid(text):
        raise click.BadParameter("write it as 90s, 5m or 1h30m")
    return durations.in_seconds(text)


@click.command("doctor")
@click.option(
    "-n", "--namespace", metavar="NS", help="Only webhooks served or installed from this namespace."
)
@with_cluster_options
@click.option(
    "-c",
    "--config",
    envvar="POSTRENDER_CONFIG",
    type=click.Path(readable=False),
    metavar="FILE",
    help="A configuration file, for its profiles and silenced ids.",
)
@click.option(
    "--no-probe", is_flag=True, help="Send no dry run, and do not connect to webhook servers."
)
@click.option(
    "--wait",
    default="0s",
    callback=_duration,
    metavar="DURATION",
    help="Examine again until all is well, for at most this long, such as 5m.",
)
@click.option(
    "--expiry-threshold",
    type=click.IntRange(0, 100),
    default=10,
    show_default=True,
    metavar="PERCENT",
    help="Warn when less than this share of a certificate's lifetime is left.",
)
@with_output_options("text", "json", "prometheus")
def command(
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    config: str | None,
    no_probe: bool,
    wait: float,
    expiry_threshold: int,
    output_format: str,
    info: bool,
    fail_on: str,
) -> int:
    """Diagnose the webhooks of a live cluster, and change nothing."""
    # Slow to import, and `postrender --help` loads this module.
    from postrender.doctor.run import run_doctor

    settings = merge(Overrides(namespace, release=""), file.from_path(config) if config else None)
    level = cast(Severity, "warning" if fail_on == "never" else fail_on)
    findings, examined = run_doctor(
        Kubectl(context, kubeconfig),
        settings._replace(namespace=namespace or ""),
        probe=not no_probe,
        expiry_threshold=expiry_threshold / 100,
        seconds=wait,
        level=level,
        on_wait=_show_progress,
    )
    if output_format == "prometheus":
        console.write([prometheus.metrics(findings, examined).encode()])
        return exit_status(findings, fail_on)
    if output_format == "text":
        count, scope = len(examined), f" of the namespace {namespace}" if namespace else ""
        noun = "webhook" if count == 1 else "webhooks"
        console.show([printable(f"Examined {count} {noun}{scope}.")])
        if examined and not any(finding.reaches("warning") for finding in findings):
            console.show(health.table(examined))
    return print_findings(findings, output_format, info, fail_on)


def _show_progress(faults: Sequence[Finding], seconds_left: float) -> None:
    """Says what --wait is still waiting for, if stderr is a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        ids = ", ".join(dict.fromkeys(finding.id for finding in faults))
        console.say([f"Waiting up to {seconds_left:.0f} s more for: {ids}"])
