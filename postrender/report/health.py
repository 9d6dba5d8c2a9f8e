"""The table in which `postrender doctor` lists the webhooks and APIServices that it examined."""

from collections.abc import Sequence
from datetime import UTC, datetime

from postrender.analysis.endpoints import EndpointHealth, WebhookEndpoint
from postrender.kube import kinds
from postrender.results import printable

_HEADER = ("WEBHOOK", "POLICY", "DAYS LEFT", "PROBE")
_PROBE_LABELS = {"unchecked": "could not check", "": "off"}
_SHORT_KINDS = {kinds.MUTATING: "mutating", kinds.VALIDATING: "validating", kinds.CRD: "conversion"}


def table(health: Sequence[EndpointHealth]) -> list[str]:
    """The table's lines, with a header and aligned columns."""
    rows = [_HEADER, *map(_row, health)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _row(health: EndpointHealth) -> tuple[str, str, str, str]:
    """An endpoint's name, failurePolicy, days until a certificate expires, and probe result."""
    first_expiry = min(health.expiries.values(), default=None)
    return (
        printable(_title(health.endpoint)),
        _failure_policy(health.endpoint),
        str((first_expiry - datetime.now(UTC)).days) if first_expiry else "-",
        _PROBE_LABELS.get(health.probe, health.probe),
    )


def _title(endpoint: WebhookEndpoint) -> str:
    """A short name for the endpoint, such as `mutating/CONFIGURATION/WEBHOOK`."""
    resource = endpoint.resource
    title = f"{_SHORT_KINDS.get(resource.kind, resource.kind.lower())}/{resource.name}"
    return f"{title}/{endpoint.name}" if endpoint.webhook else title


def _failure_policy(endpoint: WebhookEndpoint) -> str:
    """The failurePolicy in effect, or `-` for an endpoint that is no admission webhook."""
    if endpoint.webhook is None:
        return "-"
    return "Fail" if endpoint.fails_closed else "Ignore"
