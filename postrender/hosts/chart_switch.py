"""Finds a chart's value that turns on cert-manager, to suggest it for a generated certificate."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from postrender.errors import PostrenderError
from postrender.manifests import text
from postrender.manifests.nodes import YamlError
from postrender.results import Finding, printable
from postrender.rules.ignore_differences import RENDER_TIME_CERTIFICATE

_CERT_MANAGER = "cert[-_]?manager"


def with_cert_manager_advice(
    findings: Sequence[Finding], read_values: Callable[[], bytes]
) -> list[Finding]:
    """The findings, with the chart's own cert-manager switch named in a remedy.

    Only the finding for a certificate made at render time gets it, and the chart's default values
    are read only if there is such a finding.
    """
    if all(finding.id != RENDER_TIME_CERTIFICATE.id for finding in findings):
        return list(findings)
    switches = _cert_manager_values(read_values)
    if not switches:
        return list(findings)
    advice = printable(f" This chart's own switch is the value {' or '.join(switches)}.")
    return [
        finding._replace(remedy=finding.remedy + advice)
        if finding.id == RENDER_TIME_CERTIFICATE.id
        else finding
        for finding in findings
    ]


def _cert_manager_values(read_values: Callable[[], bytes]) -> list[str]:
    """Up to three `key=true` settings in the chart's values that seem to turn on cert-manager."""
    try:
        values = text.load(read_values().decode(errors="replace"))
    except (PostrenderError, OSError, YamlError):
        # It is only advice, and Helm has already accepted the chart.
        return []
    found = list(_boolean_paths(values, ()))
    return [f"{'.'.join(path)}=true" for path in found if _enables_cert_manager(path)][:3]


def _boolean_paths(values: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The path of every boolean in the values."""
    if isinstance(values, dict):
        for key, value in values.items():
            yield from _boolean_paths(value, (*path, key))
    elif isinstance(values, bool):
        yield path


def _enables_cert_manager(path: tuple[str, ...]) -> bool:
    """Whether a value's path ends like certManager.enabled or useCertManager."""
    last_keys = ".".join(path[-2:]).lower()
    return bool(
        re.search(rf"(^|\.)(use|enable)?{_CERT_MANAGER}(\.?(enabled?|create))?$", last_keys)
    )
