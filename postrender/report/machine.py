"""Results for programs: postrender's own JSON, and SARIF 2.1.0."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from postrender.analysis.outcomes import Hazard
from postrender.results import Change, Finding, Location
from postrender.version import __version__

REPORT_VERSION = 1
_LEVELS = {"info": "note", "warning": "warning", "error": "error"}


def report(changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None) -> str:
    content = {
        "version": REPORT_VERSION,
        "error": error,
        "changes": [change.as_json() for change in changes],
        "findings": [finding.as_json() for finding in findings],
    }
    return json.dumps(content, indent=2) + "\n"


def sarif(findings: Sequence[Finding], hazards: Mapping[str, Hazard]) -> str:
    ids = list(dict.fromkeys(finding.id for finding in findings))
    rules = [
        {
            "id": name,
            "shortDescription": {"text": hazards[name].summary},
            "defaultConfiguration": {"level": _LEVELS[hazards[name].severity]},
        }
        for name in ids
    ]
    results = [
        {
            "ruleId": finding.id,
            "ruleIndex": ids.index(finding.id),
            "level": _LEVELS[finding.severity],
            "message": {"text": f"{finding.message} {finding.remedy}"},
            "locations": [_location(location) for location in finding.locations],
        }
        for finding in findings
    ]
    tool = {"driver": {"name": "postrender", "version": __version__, "rules": rules}}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "results": results}],
    }
    return json.dumps(log, indent=2) + "\n"


def _location(location: Location) -> dict[str, Any]:
    from urllib.parse import quote

    uri = quote(location.file.strip("<>"), errors="replace")
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": f"file://{uri}" if uri.startswith("/") else uri},
            "region": {"startLine": location.line},
        },
        "logicalLocations": [{"name": location.resource, "kind": "resource"}],
        "properties": {"field": location.field, "source": location.source},
    }
