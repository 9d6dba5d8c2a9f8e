"""The options of a run, after flags, variables and the configuration file have been merged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from postrender.results import Finding


class Settings(NamedTuple):
    namespace: str = ""
    hooks: str = ""
    strict: bool = False
    enabled: frozenset[str] = frozenset()
    silenced: frozenset[str] = frozenset()
    profiles: Sequence[dict[str, Any]] = ()
    patches: Sequence[dict[str, Any]] = ()
    options: dict[str, dict[str, Any]] = {}  # noqa: RUF012

    def stops_on(self, findings: Sequence[Finding]) -> bool:
        return self.strict and any(finding.reaches("warning") for finding in findings)
