"""doctor's results in Prometheus' text format, for a textfile collector or a Pushgateway."""

from collections.abc import Iterable, Iterator, Sequence

from postrender.analysis.endpoints import EndpointHealth
from postrender.results import SEVERITIES, Finding

# The labels and value of one sample.
Series = tuple[dict[str, str], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics(findings: Sequence[Finding], health: Sequence[EndpointHealth]) -> str:
    """The page of gauges for one run of doctor.

    The totals are there even at zero, so that an alert can tell a healthy cluster from no data.
    """
    families: dict[tuple[str, str], Iterable[Series]] = {
        ("webhooks", "Webhooks and APIServices that were examined."): [({}, len(health))],
        ("findings", "Findings of each severity."): (
            ({"severity": name}, sum(finding.severity == name for finding in findings))
            for name in SEVERITIES
        ),
        ("finding", "1 for each finding and resource."): _finding_series(findings),
        ("certificate_expiry_timestamp_seconds", "When a certificate expires."): (
            ({**_endpoint_labels(examined), "source": source}, expiry.timestamp())
            for examined in health
            for source, expiry in examined.expiries.items()
        ),
        ("probe_success", "Whether the API server could call it, where that is known."): (
            (_endpoint_labels(examined), examined.probe == "passed")
            for examined in health
            if examined.probe in ("passed", "failed")
        ),
    }
    lines = []
    for (name, meaning), series in families.items():
        lines += [f"# HELP postrender_{name} {meaning}", f"# TYPE postrender_{name} gauge"]
        # A scraper refuses the whole page for one repeated series.
        lines += dict.fromkeys(
            f"postrender_{name}{_format_labels(labels)} {value:.0f}" for labels, value in series
        )
    return "".join(line + "\n" for line in lines)


def _finding_series(findings: Sequence[Finding]) -> Iterator[Series]:
    """A series with the value 1 for each finding and resource."""
    for finding in findings:
        for location in finding.locations:
            labels = {"id": finding.id, "severity": finding.severity}
            yield (
                {**labels, "resource": location.resource, "resource_namespace": location.namespace},
                1,
            )


def _endpoint_labels(health: EndpointHealth) -> dict[str, str]:
    return {"resource": health.endpoint.resource.title, "webhook": health.endpoint.name}


def _format_labels(labels: dict[str, str]) -> str:
    """The labels as `{key="value",...}`, or an empty string if there are none."""
    pairs = ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
