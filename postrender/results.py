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
    """The text as one line that cannot steer a terminal. A second pass changes nothing."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


class Location(NamedTuple):
    """`line` counts in the input, and is 0 for an object in a live cluster."""

    resource: str
    namespace: str = ""
    field: str = ""
    file: str = ""
    line: int = 0
    source: str = ""


class Change(NamedTuple):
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
    """`rule` is empty for a check. `step` marks something that is left for the user to do."""

    id: str
    severity: Severity
    message: str
    remedy: str
    locations: tuple[Location, ...]
    rule: str = ""
    step: bool = False

    @property
    def resource(self) -> str:
        return self.locations[0].resource

    def reaches(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)

    def as_json(self) -> dict[str, Any]:
        locations = [location._asdict() for location in self.locations]
        return {**self._asdict(), **locations[0], "locations": locations}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        own = {key: data[key] for key in cls._fields}
        return cls(**{**own, "locations": tuple(Location(**each) for each in data["locations"])})


class Result(NamedTuple):
    output: str
    changes: list[Change]
    findings: list[Finding]


def grouped(findings: list[tuple[Finding, tuple[str, ...]]]) -> list[Finding]:
    """One finding for each fault, the gravest first. Each comes with the operands of its remedy."""
    groups: dict[Finding, tuple[dict[Location, None], dict[str, None]]] = {}
    for finding, operands in findings:
        places, words = groups.setdefault(finding._replace(locations=()), ({}, {}))
        places.update(dict.fromkeys(finding.locations))
        words.update(dict.fromkeys(operands))
    merged = [
        finding._replace(
            locations=tuple(places),
            message=printable(finding.message),
            remedy=printable(" ".join([finding.remedy, *map(shlex.quote, words)])),
        )
        for finding, (places, words) in groups.items()
    ]
    return sorted(merged, key=lambda finding: -SEVERITIES.index(finding.severity))
