"""Names a chart's own switch for cert-manager, in the finding that it would cure."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from postrender.errors import PostrenderError
from postrender.manifests import text
from postrender.manifests.nodes import YamlError
from postrender.results import Finding, printable
from postrender.rules.ignore_differences import RENDER_TIME_CERTIFICATE

_CERT_MANAGER = "cert[-_]?manager"


def named_in(findings: Sequence[Finding], read_values: Callable[[], bytes]) -> list[Finding]:
    """The chart's default values are read only if there is such a finding."""
    switches = (
        _switches(read_values)
        if any(each.id == RENDER_TIME_CERTIFICATE.id for each in findings)
        else []
    )
    if not switches:
        return list(findings)
    advice = printable(f" This chart's own switch is the value {' or '.join(switches)}.")
    return [
        f._replace(remedy=f.remedy + advice) if f.id == RENDER_TIME_CERTIFICATE.id else f
        for f in findings
    ]


def _switches(read_values: Callable[[], bytes]) -> list[str]:
    try:
        values = text.load(read_values().decode(errors="replace"))
    except (PostrenderError, OSError, YamlError):
        # It is only advice, and Helm has already accepted the chart.
        return []
    found = list(_booleans(values, ()))
    return [f"{'.'.join(path)}=true" for path in found if _is_switch(path)][:3]


def _booleans(values: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(values, dict):
        for key, value in values.items():
            yield from _booleans(value, (*path, key))
    elif isinstance(values, bool):
        yield path


def _is_switch(path: tuple[str, ...]) -> bool:
    spelt = ".".join(path[-2:]).lower()
    return bool(re.search(rf"(^|\.)(use|enable)?{_CERT_MANAGER}(\.?(enabled?|create))?$", spelt))
