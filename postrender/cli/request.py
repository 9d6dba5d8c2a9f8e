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
    overrides: Overrides = Overrides()
    config_path: str | None = None
    report_path: str | None = None
    quiet: bool = False

    def settings(
        self, host: Host = FILTER, config: file.Config | None = None, namespace: str = ""
    ) -> Settings:
        """A file that the user names takes the place of the host's own configuration."""
        return merge(
            self.overrides,
            file.from_path(self.config_path) if self.config_path else config,
            host,
            namespace,
        )

    def save(
        self, changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None
    ) -> None:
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

    def about(self, release: str, namespace: str | None) -> "UserRequest":
        overrides = self.overrides._replace(release=release, namespace=namespace)
        return self._replace(overrides=overrides)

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
