"""What the user asks of a run of the rules, and how its results are delivered."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from postrender.cli import console
from postrender.config import file
from postrender.config.merge import Overrides, merge
from postrender.engine.settings import Settings
from postrender.errors import PostrenderError
from postrender.kube.host import FILTER, Host
from postrender.report import text
from postrender.results import Change, Finding, printable

STRICT_STOP = "stopped by --strict, because there are warnings"


class UserRequest(NamedTuple):
    """The options that all commands which run the rules share, parsed."""

    overrides: Overrides = Overrides()
    config_path: str | None = None
    report_path: str | None = None
    quiet: bool = False

    def settings(
        self, host: Host = FILTER, config: file.Config | None = None, namespace: str = ""
    ) -> Settings:
        """The run's settings: these options, over the configuration, over the host's defaults.

        A file named with --config takes the place of `config`, which the host supplies.
        """
        return merge(
            self.overrides,
            file.from_path(self.config_path) if self.config_path else config,
            host,
            namespace,
        )

    def save(
        self, changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None
    ) -> None:
        """Writes the JSON report, if --report was given."""
        if self.report_path:
            from postrender.report.machine import report

            path = self.report_path.replace("{release}", self.overrides.release or "unknown")
            path = path.replace("{namespace}", self.overrides.namespace or "unknown")
            try:
                if path != self.report_path:
                    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
                with open(path, "w", encoding="utf-8") as out:
                    out.write(report(changes, findings, error and printable(error)))
            except OSError as failure:
                raise PostrenderError(error or f"cannot write {path}: {failure.strerror}") from None

    def for_release(self, release: str, namespace: str | None) -> "UserRequest":
        """This request with the release's name and namespace filled in."""
        overrides = self.overrides._replace(release=release, namespace=namespace)
        return self._replace(overrides=overrides)

    def deliver(
        self, settings: Settings, changes: Sequence[Change], findings: Sequence[Finding]
    ) -> bool:
        """Saves and prints the changes and findings. Returns False if --strict stops the output."""
        warnings = [finding for finding in findings if finding.reaches("warning")]
        stopped = settings.stops_on(findings)
        self.save(changes, findings, STRICT_STOP if stopped else None)
        if not self.quiet:
            console.say(text.changes(changes) + text.findings(findings))
            console.reach_terminal(
                text.findings(
                    [finding for finding in findings if finding.step or finding in warnings]
                )
            )
        elif stopped:
            console.say(text.findings(warnings))
        if stopped:
            console.fail(STRICT_STOP)
        return not stopped
