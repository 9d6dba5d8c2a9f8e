"""Probes every callee, and words what came of it."""

from collections.abc import Iterator, Sequence

from postrender.analysis.callees import Callee
from postrender.analysis.outcomes import Problem
from postrender.cluster.api_probe import probe_api
from postrender.cluster.probe import ProbeResult, probe
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import hazards


def results(snapshot: Snapshot, callees: Sequence[Callee]) -> dict[Callee, ProbeResult]:
    connection = snapshot.connection
    webhooks = [callee.webhook for callee in callees if callee.webhook]
    admitted = probe(connection, webhooks, snapshot.release.webhooks)
    return {c: admitted[c.webhook] if c.webhook else probe_api(connection, c) for c in callees}


def problems(callee: Callee, result: ProbeResult | None, resync: str) -> Iterator[Problem]:
    """`resync` is the remedy for a certificate that the API server does not trust."""
    place = callee.webhook.field if callee.webhook else callee.client
    failure = _unavailability(callee)
    if result and result.state != "unchecked":
        failure = (failure or result.detail) if result.state == "failed" else ""
    if failure:
        remedy = hazards.CALL_FAILED.repair
        remedy += " If the call does arrive, the server's log says why it fails."
        message = f"The API server cannot call it: {failure}."
        yield hazards.CALL_FAILED.at(place, message, resync if "x509:" in failure else remedy)
    elif result and result.state == "unchecked":
        message = f"Could not check that the API server can call it: {result.detail}."
        if result.lacks_permission:
            yield hazards.UNCHECKED.at(place, message, "Get that permission, or pass --no-probe.")
        else:
            remedy = "Try it with an object of your own: `kubectl create --dry-run=server -f FILE`."
            yield hazards.SKIPPED.at(place, message, remedy)


def _unavailability(callee: Callee) -> str:
    """The API server checks an APIService by itself, and says why that fails."""
    for condition in (callee.resource / "status" / "conditions").items():
        if [(condition / key).text() for key in ("type", "status")] == ["Available", "False"]:
            return (condition / "message").text("it is not available").rstrip(".")
    return ""
