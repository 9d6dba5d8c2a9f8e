"""doctor's results in Prometheus' text format, for a textfile collector or a Pushgateway."""

from collections.abc import Iterable, Iterator, Sequence

from postrender.analysis.endpoints import EndpointHealth
from postrender.results import SEVERITIES, Finding

Series = tuple[dict[str, str], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics(findings: Sequence[Finding], health: Sequence[EndpointHealth]) -> str:
    """The totals are always there, so that an alert can tell health from silence."""
    families: dict[tuple[str, str], Iterable[Series]] = {
        ("webhooks", "Webhooks and APIServices that were examined."): [({}, len(health))],
        ("findings", "Findings of each severity."): (
            ({"severity": name}, sum(finding.severity == name for finding in findings))
            for name in SEVERITIES
        ),
        ("finding", "1 for each finding and resource."): _each_finding(findings),
        ("certificate_expiry_timestamp_seconds", "When a certificate expires."): (
            ({**_identity(each), "source": source}, end.timestamp())
            for each in health
            for source, end in each.expiries.items()
        ),
        ("probe_success", "Whether the API server could call it, where that is known."): (
            (_identity(each), each.probe == "passed")
            for each in health
            if each.probe in ("passed", "failed")
        ),
    }
    lines = []
    for (name, meaning), series in families.items():
        lines += [f"# HELP postrender_{name} {meaning}", f"# TYPE postrender_{name} gauge"]
        # A scraper refuses the whole page for one repeated series.
        lines += dict.fromkeys(
            f"postrender_{name}{_labels(labels)} {value:.0f}" for labels, value in series
        )
    return "".join(line + "\n" for line in lines)


def _each_finding(findings: Sequence[Finding]) -> Iterator[Series]:
    for finding in findings:
        for place in finding.locations:
            what = {"id": finding.id, "severity": finding.severity}
            yield {**what, "resource": place.resource, "resource_namespace": place.namespace}, 1


def _identity(health: EndpointHealth) -> dict[str, str]:
    return {"resource": health.endpoint.resource.title, "webhook": health.endpoint.name}


def _labels(labels: dict[str, str]) -> str:
    pairs = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
