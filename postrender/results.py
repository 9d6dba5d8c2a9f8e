"""The public results of a run. None of them holds a value from the manifests' Secrets."""

from typing import Any, Literal, NamedTuple

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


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
        finding._replace(locations=tuple(places), remedy=" ".join([finding.remedy, *words]))
        for finding, (places, words) in groups.items()
    ]
    return sorted(merged, key=lambda finding: -SEVERITIES.index(finding.severity))
