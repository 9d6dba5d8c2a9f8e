"""Goes through everything that a cluster's API server calls, and names what is wrong with each."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.analysis.outcomes import Problem
from postrender.checks import interception
from postrender.cluster import builtin
from postrender.cluster.callees import Callee, Health
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.probe import ProbeResult
from postrender.cluster.snapshot import LiveResource, Snapshot
from postrender.doctor import calls, coverage, hazards, policy, registration, serving, upgrades
from postrender.doctor.served import Handshakes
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
    snapshot = Snapshot(connection, settings.namespace, Profiles(settings.profiles))
    examination = _Examination(snapshot, probe, share)
    problems = [
        *_unread(snapshot),
        *upgrades.problems(snapshot),
        *examination.problems(),
        *registration.problems(snapshot),
    ]
    findings = [found for problem in problems for found in finding_for(problem, "", settings)]
    return Diagnosis(grouped(findings), examination.health)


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


class _Examination:
    def __init__(self, snapshot: Snapshot, probe: bool, share: float) -> None:
        self._snapshot, self._probe, self._share = snapshot, probe, share
        self._handshakes = Handshakes(snapshot)
        self._routes: dict[object, tuple[Trust, list[Problem]]] = {}
        self.health: list[Health] = []

    def problems(self) -> Iterator[Problem]:
        snapshot = self._snapshot
        probed = calls.results(snapshot, snapshot.callees) if self._probe else {}
        for callee in snapshot.callees:
            result = probed.get(callee)
            state = result.state if result else ""
            if stale := list(registration.superseded(snapshot, callee)):
                self.health.append(Health(callee, {}, state))
                yield from stale
                continue
            if webhook := callee.webhook:
                yield from interception.of_webhook(snapshot.release, webhook)
                yield from policy.problems(snapshot, callee, webhook)
                yield from coverage.problems(snapshot, callee, webhook)
            trust, _ = self._route(callee)
            self.health.append(Health(callee, trust.expiries, state))
            yield from self._faults(callee, result)

    def _route(self, callee: Callee) -> tuple[Trust, list[Problem]]:
        """The webhooks of a configuration mostly share their server and their caBundle."""
        route = callee.resource, callee.host, callee.port, callee.bundle.text()
        if route not in self._routes:
            trust = Trust(self._snapshot, callee, self._share)
            handshakes = self._handshakes.of(callee) if self._probe else ()
            problems = list(trust.problems(handshakes)) if callee.is_verified else []
            self._routes[route] = trust, problems
        return self._routes[route]

    def _faults(self, callee: Callee, result: ProbeResult | None) -> list[Problem]:
        found = list(serving.problems(self._snapshot, callee))
        if any(problem.hazard is hazards.ORPHAN for problem in found):
            return found
        trust, untrusted = self._route(callee)
        found += untrusted
        if result and result.state != "unchecked":
            # The API server's own route is the one that counts.
            found = [problem for problem in found if problem.hazard is not hazards.UNREACHABLE]
        if not any(problem.hazard.severity == "error" for problem in found):
            found += calls.problems(callee, result, trust.remedies.resync)
        return found
