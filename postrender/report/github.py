"""Findings as annotations for a GitHub Actions workflow."""

import os
from collections.abc import Sequence

from postrender.report import text
from postrender.report.baseline import occurrences
from postrender.report.templates import Templates, is_in_a_file
from postrender.results import Finding, printable

_COMMANDS = {"info": "notice", "warning": "warning", "error": "error"}
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(findings: Sequence[Finding], templates: Templates) -> list[str]:
    """A workflow command, such as `::warning file=...::message`, for each finding and location."""
    lines = []
    for finding, location in occurrences(findings):
        properties = {}
        if template := templates.path_for(location):
            properties = {"file": template, "line": "1"}
        elif is_in_a_file(location):
            properties = {"file": os.path.normpath(location.file), "line": str(location.line)}
        properties["title"] = f"postrender {finding.id}"
        property_list = ",".join(
            f"{key}={printable(value).translate(_PROPERTY_ESCAPES)}"
            for key, value in properties.items()
        )
        message = text.occurrence(finding, location).translate(_MESSAGE_ESCAPES)
        lines.append(f"::{_COMMANDS[finding.severity]} {property_list}::{message}")
    return lines
