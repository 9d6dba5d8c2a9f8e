"""What check and doctor share: choosing, printing and judging findings."""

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
                "--format", "form", type=click.Choice(formats), default="text", show_default=True
            ),
        ):
            function = option(function)
        return function

    return decorate


def conclude(
    findings: list[Finding],
    form: str,
    info: bool,
    fail_on: str,
    quiet: bool = False,
    chart: str | None = None,
) -> int:
    shown = [f for f in findings if info or fail_on == "info" or f.reaches("warning")]
    if form == "json":
        console.write([machine.report((), shown).encode()])
    elif form == "sarif":
        console.write([sarif.sarif(shown, HAZARDS, Templates(chart)).encode()])
    else:
        lines = (
            github.annotations(shown, Templates(chart))
            if form == "github"
            else text.findings(shown)
        )
        console.show(lines + ([] if quiet else [text.tally(shown, len(findings) - len(shown))]))
    return int(fail_on != "never" and any(f.reaches(cast(Severity, fail_on)) for f in findings))
