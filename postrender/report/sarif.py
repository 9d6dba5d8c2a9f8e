"""Findings as SARIF 2.1.0, the format of GitHub's code scanning."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from postrender.analysis.outcomes import Hazard
from postrender.report import text
from postrender.report.baseline import Occurrence, occurrences
from postrender.report.templates import Templates, is_in_a_file
from postrender.results import Finding, printable
from postrender.version import __version__

_LEVELS = {"info": "note", "warning": "warning", "error": "error"}


def sarif(findings: Sequence[Finding], hazards: Mapping[str, Hazard], templates: Templates) -> str:
    """The SARIF log as JSON text. `hazards` has the definition of each finding, by id.

    GitHub shows only a result's first location, so each location gets a result of its own.
    """
    ids = list(dict.fromkeys(finding.id for finding in findings))
    seen: Counter[tuple[str, ...]] = Counter()
    results = []
    for occurrence in occurrences(findings):
        seen[occurrence.identity] += 1
        digest = sha256(json.dumps(occurrence.identity).encode()).hexdigest()[:32]
        result = _result(occurrence, f"{digest}:{seen[occurrence.identity]}", templates)
        results.append(
            {
                "ruleId": occurrence.finding.id,
                "ruleIndex": ids.index(occurrence.finding.id),
                **result,
            }
        )
    rules = [_rule(hazards[name]) for name in ids]
    tool = {"driver": {"name": "postrender", "version": __version__, "rules": rules}}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "results": results}],
    }
    return json.dumps(log, indent=2) + "\n"


def _rule(hazard: Hazard) -> dict[str, Any]:
    """The SARIF rule that describes one kind of finding."""
    paragraphs = [hazard.summary, *hazard.guidance]
    return {
        "id": hazard.id,
        "shortDescription": {"text": hazard.summary},
        "fullDescription": {"text": f"{hazard.summary} {hazard.cause}".strip()},
        "help": dict.fromkeys(("text", "markdown"), "\n\n".join(paragraphs)),
        "defaultConfiguration": {"level": _LEVELS[hazard.severity]},
    }


def _result(occurrence: Occurrence, fingerprint: str, templates: Templates) -> dict[str, Any]:
    """A SARIF result, located in the chart's template if that is known, or else in the input."""
    finding, location = occurrence
    template = templates.path_for(location)
    in_input = _physical_location(location.file.strip("<>"), location.line)
    primary = {
        **(_physical_location(template, 1) if template else in_input),
        "logicalLocations": [{"name": printable(location.resource), "kind": "resource"}],
        "properties": {"field": printable(location.field), "source": printable(location.source)},
    }
    fingerprints = {"postrender/v1": fingerprint}
    if template or not is_in_a_file(location):
        # The only key that GitHub reads. Its upload action fills it in from a real line, but here
        # would give every result of a template the hash of the first.
        fingerprints["primaryLocationLineHash"] = fingerprint
    return {
        "level": _LEVELS[finding.severity],
        # SARIF reads [text](target) as a link, which a name must not be able to make.
        "message": {"text": text.occurrence(finding, location).replace("](", "] (")},
        "locations": [primary],
        "relatedLocations": [in_input] if template and is_in_a_file(location) else [],
        "partialFingerprints": fingerprints,
    }


def _physical_location(path: str, line: int) -> dict[str, Any]:
    uri = quote(os.fsencode(os.path.normpath(path)))
    artifact = {"uri": f"file://{uri}" if uri.startswith("/") else uri}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}
