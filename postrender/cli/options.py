"""The options that every command which runs the rules shares, and how its results are delivered."""

import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click

from postrender.cli import console
from postrender.config import file
from postrender.config.merge import Overrides, merge
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, PostrenderError, explaining_system_faults
from postrender.kube.hooks import HOSTS
from postrender.report import text
from postrender.results import Change, Finding, printable

Command = Callable[..., int | None]


class Request(NamedTuple):
    overrides: Overrides
    config_path: str | None
    report_path: str | None
    quiet: bool

    def settings(
        self, host: Overrides | None = None, config: file.Config | None = None
    ) -> Settings:
        """A file that the user names takes the place of the host's own configuration."""
        return merge(
            self.overrides, file.from_path(self.config_path) if self.config_path else config, host
        )

    def save(
        self, changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None
    ) -> None:
        if self.report_path:
            from postrender.report.machine import report

            try:
                with open(self.report_path, "w", encoding="utf-8") as out:
                    out.write(report(changes, findings, error and printable(error)))
            except OSError as failure:
                raise PostrenderError(
                    error or f"cannot write {self.report_path}: {failure.strerror}"
                ) from None

    def deliver(
        self, settings: Settings, changes: Sequence[Change], findings: Sequence[Finding]
    ) -> bool:
        """Tells the user, and answers whether the output may follow."""
        warnings = [finding for finding in findings if finding.reaches("warning")]
        stopped = settings.stops_on(findings)
        self.save(changes, findings, STRICT_STOP if stopped else None)
        if not self.quiet:
            console.say(text.changes(changes) + text.findings(findings))
            console.reach_terminal(text.findings([f for f in findings if f.step or f in warnings]))
        elif stopped:
            console.say(text.findings(warnings))
        if stopped:
            console.fail(STRICT_STOP)
        return not stopped


STRICT_STOP = "stopped by --strict, because there are warnings"


def _option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "POSTRENDER_" + next(n for n in names if n.startswith("--"))[2:].upper()
    return click.option(*names, envvar=variable, **settings)


_OPTIONS = (
    _option(
        "-n",
        "--namespace",
        metavar="NS",
        help="The release's namespace. Default: the webhook Service's.",
    ),
    _option(
        "-c",
        "--config",
        type=click.Path(readable=False),
        metavar="FILE",
        help="A configuration file.",
    ),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="RULE.OPTION=VALUE",
        help="Set a rule's option.",
    ),
    _option(
        "--only", multiple=True, metavar="IDS", help="Run only these rules, separated by commas."
    ),
    _option("--skip", multiple=True, metavar="IDS", help="Do not run these rules."),
    _option("--silence", multiple=True, metavar="IDS", help="Do not report these findings."),
    _option(
        "--hooks",
        type=click.Choice(list(HOSTS)),
        help="What becomes of hook annotations. Default: detected.",
    ),
    _option(
        "--strict", is_flag=True, default=None, help="On a warning, exit 1 and write no output."
    ),
    _option(
        "--report",
        type=click.Path(readable=False),
        metavar="FILE",
        help="Write changes and findings as JSON.",
    ),
    _option("-q", "--quiet", is_flag=True, help="Print only errors."),
)


def split_assignment(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals or "." not in key:
        raise ConfigError(f"--set {key}: write it as RULE.OPTION=VALUE")
    return key, value


def with_request(function: Command) -> Command:
    """Adds the shared options, passes them on as one Request, and puts a failure in the report."""

    @wraps(function)
    def run(**given: Any) -> int | None:
        only, skip, silence = (
            [name.strip() for each in given.pop(key) for name in each.split(",") if name.strip()]
            for key in ("only", "skip", "silence")
        )
        request = Request(Overrides(), given.pop("config"), given.pop("report"), given.pop("quiet"))
        try:
            assignments = [*os.environ.get("POSTRENDER_SET", "").split(), *given.pop("assignments")]
            pairs = [split_assignment(each) for each in assignments]
            overrides = Overrides(
                given.pop("namespace"),
                given.pop("hooks"),
                only,
                skip,
                given.pop("strict"),
                pairs,
                silence,
            )
            with explaining_system_faults():
                return function(request._replace(overrides=overrides), **given)
        except PostrenderError as error:
            request.save((), (), str(error))
            raise

    decorated: Command = run
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def input_file(function: Command) -> Command:
    return click.argument("path", metavar="[FILE]", type=click.Path(readable=False), default="-")(
        function
    )
