"""Goes through everything that a cluster's API server calls, and names what is wrong with each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from postrender.analysis.callees import Callee, Health
from postrender.analysis.outcomes import Problem
from postrender.checks import interception
from postrender.cluster import builtin
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.probe import ProbeResult
from postrender.cluster.snapshot import LiveResource, Snapshot, take
from postrender.doctor import calls, coverage, hazards, policy, registration, serving, upgrades
from postrender.doctor.served import Handshakes, Served
from postrender.doctor.trust import Trust
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.profiles import Profiles
from postrender.results import Finding, grouped


class Diagnosis(NamedTuple):
    findings: list[Finding]
    health: list[Health]


def examine(connection: Connection, settings: Settings, *, probe: bool, share: float) -> Diagnosis:
    """`share` is the part of a certificate's lifetime below which its end is near."""
    snapshot = take(connection, settings.namespace, Profiles(settings.profiles))
    problems, health = [*_unread(snapshot), *upgrades.problems(snapshot)], []
    probed = calls.results(snapshot, snapshot.callees) if probe else {}
    handshakes = Handshakes(snapshot)
    for callee in snapshot.callees:
        result, trust = probed.get(callee), Trust(snapshot, callee, share)
        stale = list(registration.superseded(snapshot, callee))
        served = handshakes.of(callee) if probe else ()
        problems += stale or _problems(snapshot, callee, result, trust, served)
        health.append(Health(callee, trust.expiries, result.state if result else ""))
    problems += registration.problems(snapshot)
    findings = [found for problem in problems for found in finding_for(problem, "", settings)]
    return Diagnosis(grouped(findings), health)


def _unread(snapshot: Snapshot) -> Iterator[Problem]:
    for (collection, namespace, name), error in snapshot.unread.items():
        metadata = {"name": name or "*", "namespace": namespace}
        place = LiveResource({"kind": collection.plural, "metadata": metadata}).root
        role = "postrender-doctor-secrets" if collection == builtin.SECRETS else "postrender-doctor"
        yield hazards.UNCHECKED.at(
            place,
            f"Could not check {collection.plural}: {error}.",
            f"Run again as a user who may read them, as the ClusterRole {role} allows."
            if isinstance(error, Forbidden)
            else "Run again when the API server answers.",
        )


def _problems(
    snapshot: Snapshot,
    callee: Callee,
    result: ProbeResult | None,
    trust: Trust,
    served: Iterable[Served | Problem],
) -> Iterator[Problem]:
    faults = list(serving.problems(snapshot, callee))
    untrusted = list(trust.problems(served)) if callee.is_verified else []
    if not any(problem.hazard is hazards.ORPHAN for problem in faults):
        faults += untrusted
    if result and result.state != "unchecked":
        # The API server's own route is the one that counts.
        faults = [problem for problem in faults if problem.hazard is not hazards.UNREACHABLE]
    if not any(problem.severity == "error" for problem in faults):
        faults += calls.problems(callee, result, trust.remedies.resync)
    if webhook := callee.webhook:
        yield from interception.of_webhook(snapshot.release, webhook)
        yield from policy.problems(snapshot, callee, webhook)
        yield from coverage.problems(snapshot, callee, webhook)
    yield from faults
