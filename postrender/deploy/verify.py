"""Has the API server call a release's webhooks after Helm has run, and waits until they answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.cluster import reader
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import ApiError
from postrender.cluster.probe import ProbeResult, probe
from postrender.cluster.reader import LiveResource
from postrender.deploy import evidence, waiting
from postrender.hazards.deploy import NOT_WORKING
from postrender.kube.webhooks import ServiceRef, Webhook


class ConfigurationName(NamedTuple):
    """Identifies a webhook configuration."""

    kind: str
    name: str


class Call(NamedTuple):
    """The result of probing one webhook. `webhook` is None if its configuration has none."""

    configuration: ConfigurationName
    result: ProbeResult
    webhook: Webhook | None = None

    @property
    def has_failed(self) -> bool:
        return self.result.state == "failed"


def wait_for(
    connection: Connection, release: Release, wanted: Sequence[ConfigurationName], deadline: float
) -> list[Call]:
    """Probes the webhooks of those configurations until none fails, or waiting cannot help.

    It also stops at `deadline`, which is by the monotonic clock. Returns the last round of calls.
    """
    calls: list[Call] = []

    def is_settled() -> bool:
        # While a call is refused outright, the API server's counters have nothing to add.
        if any(each.has_failed for each in calls):
            quick = _probe_once(connection, release, wanted, reads_counters=False)
            if any(each.has_failed for each in quick):
                calls[:] = quick
                return False
        calls[:] = _probe_once(connection, release, wanted, reads_counters=True)
        failed = [each for each in calls if each.has_failed]
        return not failed or any(_cannot_pass(connection, release, each) for each in failed)

    waiting.until(deadline, is_settled)
    return calls


def _probe_once(
    connection: Connection,
    release: Release,
    wanted: Sequence[ConfigurationName],
    *,
    reads_counters: bool,
) -> list[Call]:
    """Probes each webhook of those configurations. A missing or empty one counts as failed."""
    try:
        in_cluster = reader.objects(connection, reader.CONFIGURATIONS, release)
    except ApiError as error:
        return [Call(each, ProbeResult(each.name, "", "unchecked", str(error))) for each in wanted]
    webhooks = {
        each: [w for found in in_cluster.find(*each) for w in in_cluster.webhooks_of[found]]
        for each in wanted
    }
    to_probe = [webhook for entries in webhooks.values() for webhook in entries]
    results = probe(connection, to_probe, in_cluster.webhooks, reads_counters=reads_counters)
    calls = []
    for each, entries in webhooks.items():
        calls += [Call(each, results[webhook], webhook) for webhook in entries]
        if not entries:
            state = "holds no webhook" if in_cluster.find(*each) else "does not exist"
            calls.append(
                Call(each, ProbeResult(each.name, "", "failed", f"the {each.kind} {state}"))
            )
    return calls


def _cannot_pass(connection: Connection, release: Release, call: Call) -> bool:
    """Whether the call fails for a cause that time does not cure."""
    if call.webhook:
        service = call.webhook.service
    else:
        name = call.configuration.name
        service = next(
            (each.service for each in release.operators if each.configuration_name == name), None
        )
    if service is None:
        return "certificate has expired" in call.result.detail
    return _has_no_pods(release, service) or _has_expired(connection, release, service)


def _has_no_pods(release: Release, service: ServiceRef) -> bool:
    """Whether the render scales the Service's server to zero, or gives the Service no backend."""
    if servers := evidence.servers_of(release, service):
        return all(each.replicas == 0 for each in servers)
    return not release.of_kind("Endpoints", "EndpointSlice") and any(
        not (each / "spec" / "selector" or each / "spec" / "externalName")
        for each in release.find("Service", service.name, service.namespace)
    )


def _has_expired(connection: Connection, release: Release, service: ServiceRef) -> bool:
    """Whether every certificate in the server's live Secrets has expired."""
    from postrender.analysis.certificates import x509

    with suppress(ApiError):
        secrets = evidence.serving_secrets(connection, release, service)
        leaves = [serving.chain[0] for secret in secrets for serving in x509.serving_chains(secret)]
        return bool(leaves) and all(map(x509.has_expired, leaves))
    return False


def problems(calls: Sequence[Call], release: Release) -> Iterator[Problem]:
    """A finding for each call that failed."""
    for call in calls:
        if call.has_failed:
            kind, name = call.configuration
            yield NOT_WORKING.at(
                LiveResource({"kind": kind, "metadata": {"name": name}}).root,
                f"The webhook {call.result.webhook or name} does not work: {call.result.detail}.",
                f"Find the cause with: {release.host.doctor_command(release.namespace)}",
            )


def summary_line(calls: Sequence[Call]) -> str:
    """How many of the calls passed, and why the first that could not be checked was not."""
    passed = [each for each in calls if each.result.state == "passed"]
    line = f"probe: {len(passed)} of {len(calls)} webhooks passed a call from the API server"
    if unchecked := [each.result for each in calls if each.result.state == "unchecked"]:
        line += f"; could not check {len(unchecked)}: {unchecked[0].detail}"
    return line
