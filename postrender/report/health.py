"""doctor's table of what it examined."""

from collections.abc import Sequence
from datetime import UTC, datetime

from postrender.analysis.endpoints import EndpointHealth, WebhookEndpoint
from postrender.kube import kinds
from postrender.results import printable

_HEADER = ("WEBHOOK", "POLICY", "DAYS LEFT", "PROBE")
_PROBE_WORDS = {"unchecked": "could not check", "": "off"}
_SHORT_KINDS = {kinds.MUTATING: "mutating", kinds.VALIDATING: "validating", kinds.CRD: "conversion"}


def table(health: Sequence[EndpointHealth]) -> list[str]:
    rows = [_HEADER, *map(_row, health)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _row(health: EndpointHealth) -> tuple[str, str, str, str]:
    end = min(health.expiries.values(), default=None)
    return (
        printable(_title(health.endpoint)),
        _policy(health.endpoint),
        str((end - datetime.now(UTC)).days) if end else "-",
        _PROBE_WORDS.get(health.probe, health.probe),
    )


def _title(endpoint: WebhookEndpoint) -> str:
    resource = endpoint.resource
    title = f"{_SHORT_KINDS.get(resource.kind, resource.kind.lower())}/{resource.name}"
    return f"{title}/{endpoint.name}" if endpoint.webhook else title


def _policy(endpoint: WebhookEndpoint) -> str:
    if endpoint.webhook is None:
        return "-"
    return "Fail" if endpoint.fails_closed else "Ignore"
