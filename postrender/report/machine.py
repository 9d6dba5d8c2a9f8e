"""Results for programs: postrender's own JSON report."""

import json
from collections.abc import Sequence

from postrender.results import Change, Finding
from postrender.version import __version__

REPORT_VERSION = 1


def report(changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None) -> str:
    content = {
        "version": REPORT_VERSION,
        "postrender": __version__,
        "error": error,
        "changes": [change.as_json() for change in changes],
        "findings": [finding.as_json() for finding in findings],
    }
    return json.dumps(content, indent=2) + "\n"
