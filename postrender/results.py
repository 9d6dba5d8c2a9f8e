"""The public results of a run. None of them holds a value from the manifests' Secrets."""

import re
import shlex
from typing import Any, Literal, NamedTuple

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")

# Controls but the tab, line separators, marks that reorder text, and bytes that were not UTF-8.
_UNPRINTABLE = (
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """The text as one line with control characters escaped, so it is safe in a terminal.

    A second pass changes nothing.
    """
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


class Location(NamedTuple):
    """Where a finding applies.

    `resource` is Kind/name, and `source` is the chart's template. `line` counts in the input, and
    is 0 for an object in a live cluster.
    """

    resource: str
    namespace: str = ""
    field: str = ""
    file: str = ""
    line: int = 0
    source: str = ""


class Change(NamedTuple):
    """One edit that a rule made to one field of a resource, and why."""

    rule: str
    action: str
    resource: str
    namespace: str
    field: str
    source: str
    reason: str

    def as_json(self) -> dict[str, Any]:
        return self._asdict()


class Finding(NamedTuple):
    """A problem that postrender reports, with its remedy and every place where it occurs.

    `rule` is empty for a check. `step` marks something that is left for the user to do.
    """

    id: str
    severity: Severity
    message: str
    remedy: str
    locations: tuple[Location, ...]
    rule: str = ""
    step: bool = False

    @property
    def resource(self) -> str:
        """The resource of the first location."""
        return self.locations[0].resource

    def reaches(self, severity: Severity) -> bool:
        """Whether the finding is at least this severe."""
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)

    def as_json(self) -> dict[str, Any]:
        """The finding as JSON data, with the first location's fields also at the top level."""
        locations = [location._asdict() for location in self.locations]
        return {**self._asdict(), **locations[0], "locations": locations}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        fields = {key: data[key] for key in cls._fields}
        return cls(
            **{**fields, "locations": tuple(Location(**location) for location in data["locations"])}
        )


class Result(NamedTuple):
    """What a render gives: the edited manifests, the changes made, and the findings."""

    output: str
    changes: list[Change]
    findings: list[Finding]


def grouped(findings: list[tuple[Finding, tuple[str, ...]]]) -> list[Finding]:
    """Merges findings that differ only in location, and sorts the most severe first.

    Each finding comes with arguments, such as object names, that go at the end of its remedy.
    """
    groups: dict[Finding, tuple[dict[Location, None], dict[str, None]]] = {}
    for finding, remedy_arguments in findings:
        locations, all_arguments = groups.setdefault(finding._replace(locations=()), ({}, {}))
        locations.update(dict.fromkeys(finding.locations))
        all_arguments.update(dict.fromkeys(remedy_arguments))
    merged = [
        finding._replace(
            locations=tuple(locations),
            message=printable(finding.message),
            remedy=printable(" ".join([finding.remedy, *map(shlex.quote, all_arguments)])),
        )
        for finding, (locations, all_arguments) in groups.items()
    ]
    return sorted(merged, key=lambda finding: -SEVERITIES.index(finding.severity))
