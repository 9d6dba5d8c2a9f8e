"""postrender's JSON report, which programs read and which also serves as a baseline."""

import json
from collections.abc import Sequence

from postrender.results import Change, Finding
from postrender.version import __version__

REPORT_VERSION = 1


def report(changes: Sequence[Change], findings: Sequence[Finding], error: str | None = None) -> str:
    """The report as JSON text. `error` is the message of a run that failed."""
    content = {
        "version": REPORT_VERSION,
        "postrender": __version__,
        "error": error,
        "changes": [change.as_json() for change in changes],
        "findings": [finding.as_json() for finding in findings],
    }
    return json.dumps(content, indent=2) + "\n"
