"""Probes whether the API server can call each endpoint, and turns the results into findings."""

import re
from collections.abc import Iterator, Sequence

from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.cluster.api_probe import probe_api
from postrender.cluster.probe import ProbeResult, probe
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import call_remedies
from postrender.doctor.served_certificates import Handshake
from postrender.hazards import doctor as hazards


def results(
    snapshot: Snapshot, endpoints: Sequence[WebhookEndpoint]
) -> dict[WebhookEndpoint, ProbeResult]:
    """Probes the endpoints, and returns each one's result."""
    connection = snapshot.connection
    webhooks = [endpoint.webhook for endpoint in endpoints if endpoint.webhook]
    by_webhook = probe(connection, webhooks, snapshot.release.webhooks)
    return {
        each: by_webhook[each.webhook] if each.webhook else probe_api(connection, each)
        for each in endpoints
    }


def problems(
    snapshot: Snapshot,
    endpoint: WebhookEndpoint,
    result: ProbeResult | None,
    handshakes: list[Handshake],
    resync: str,
) -> Iterator[Problem]:
    """Reports a call that failed or could not be checked. `result` is None with --no-probe.

    An APIService whose Available condition is False counts as failed, unless the probe passed.
    `resync` is the remedy for a certificate that the API server does not trust.
    """
    place = endpoint.webhook.field if endpoint.webhook else endpoint.client
    failure = _why_unavailable(endpoint)
    if result and result.state != "unchecked":
        failure = (failure or result.detail) if result.state == "failed" else ""
    if failure:
        # Without the URL, the webhooks of one server make one finding.
        cause = re.sub(r'Post "[^"]*": ', "", failure)
        remedy = resync
        if "x509:" not in failure:
            remedy = call_remedies.remedy(snapshot, endpoint, failure, handshakes)
        yield hazards.CALL_FAILED.at(place, f"The API server cannot call it: {cause}.", remedy)
    elif result and result.state == "unchecked":
        message = f"Could not check that the API server can call it: {result.detail}."
        if result.lacks_permission:
            yield hazards.UNCHECKED.at(place, message, "Get that permission, or pass --no-probe.")
        else:
            yield hazards.SKIPPED.at(place, message)


def _why_unavailable(endpoint: WebhookEndpoint) -> str:
    """Why an APIService's Available condition is False, or "" if it is not."""
    for condition in (endpoint.resource / "status" / "conditions").items():
        if [(condition / key).text() for key in ("type", "status")] == ["Available", "False"]:
            return (condition / "message").text("it is not available").rstrip(".")
    return ""
