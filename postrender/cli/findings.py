"""The output options and the printing of findings that `check` and `doctor` share."""

from collections.abc import Callable
from typing import cast

import click

from postrender.cli import console
from postrender.cli.options import Command
from postrender.engine.catalogue import HAZARDS
from postrender.report import github, machine, sarif, text
from postrender.report.templates import Templates
from postrender.results import SEVERITIES, Finding, Severity


def with_output_options(*formats: str) -> Callable[[Command], Command]:
    """A decorator that adds --format, with these choices, --info and --fail-on."""

    def decorate(function: Command) -> Command:
        levels = click.Choice([*SEVERITIES, "never"])
        for option in (
            click.option(
                "--fail-on",
                type=levels,
                default="warning",
                show_default=True,
                help="The severity that exits 1.",
            ),
            click.option("--info", is_flag=True, help="Show advice too."),
            click.option(
                "--format",
                "output_format",
                type=click.Choice(formats),
                default="text",
                show_default=True,
            ),
        ):
            function = option(function)
        return function

    return decorate


def print_findings(
    findings: list[Finding],
    output_format: str,
    info: bool,
    fail_on: str,
    quiet: bool = False,
    chart: str | None = None,
) -> int:
    """Prints the findings, and returns the exit status: 1 if one is as severe as `fail_on`.

    Advice is shown only with `info`, or if `fail_on` is `info`. `quiet` leaves out the tally.
    """
    shown = [
        finding for finding in findings if info or fail_on == "info" or finding.reaches("warning")
    ]
    if output_format == "json":
        console.write([machine.report((), shown).encode()])
    elif output_format == "sarif":
        console.write([sarif.sarif(shown, HAZARDS, Templates(chart)).encode()])
    else:
        lines = (
            github.annotations(shown, Templates(chart))
            if output_format == "github"
            else text.findings(shown)
        )
        console.show(lines + ([] if quiet else [text.tally(shown, len(findings) - len(shown))]))
    return exit_status(findings, fail_on)


def exit_status(findings: list[Finding], fail_on: str) -> int:
    """1 if a finding is at least as severe as the value of --fail-on, and otherwise 0."""
    if fail_on == "never":
        return 0
    return 1 if any(finding.reaches(cast(Severity, fail_on)) for finding in findings) else 0
