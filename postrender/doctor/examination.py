"""Goes through everything that a cluster's API server calls, and names what is wrong with each."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from postrender.analysis import cycles, routing
from postrender.analysis.endpoints import EndpointHealth, WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.checks import interception, tuning
from postrender.checks.servers import blocking_disruption_budgets
from postrender.cluster import builtin
from postrender.cluster.connection import Connection, Forbidden
from postrender.cluster.probe import ProbeResult
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot, take
from postrender.doctor import (
    accounts,
    calls,
    coverage,
    deadlock,
    outcome,
    policy,
    readiness,
    registration,
    serving,
    upgrades,
)
from postrender.doctor.served import Handshakes, Served
from postrender.doctor.trust import Trust
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.hazards import doctor as hazards
from postrender.kube.workloads import Workload
from postrender.profiles.matching import Profiles
from postrender.results import Finding, grouped
from postrender.rules import single_replica
from postrender.rules.fail_closed import failure_policy

_UNFILLED = (hazards.EMPTY_BUNDLE, hazards.EMPTY_SECRET, hazards.UNTRUSTED, hazards.UNREGISTERED)
_LEFT_BEHIND = (hazards.ORPHAN, hazards.STALE, hazards.STALE_POD, hazards.NOT_RELOADED)
_BY_SPLIT_CA = (hazards.UNTRUSTED, hazards.NOT_RELOADED, hazards.STALE_POD, hazards.CALL_FAILED)
_EXPLAINS = (
    ((single_replica.SPLIT,), (*_BY_SPLIT_CA, failure_policy.OPEN)),
    ((hazards.NO_ACCOUNT, hazards.NO_BINDING), (*_UNFILLED, hazards.NO_ENDPOINTS, hazards.TAKEN)),
    ((hazards.BYPASSED,), (*_UNFILLED, *_LEFT_BEHIND, hazards.CONFLICT, failure_policy.OPEN)),
)


class Diagnosis(NamedTuple):
    findings: list[Finding]
    health: list[EndpointHealth]


def examine(connection: Connection, settings: Settings, *, probe: bool, share: float) -> Diagnosis:
    """`share` is the part of a certificate's lifetime below which its end is near."""
    snapshot = take(connection, settings.namespace, Profiles(settings.profiles))
    release, health = snapshot.release, []
    # By what a cause and its effects share: a Helm release, or else a Service.
    faults: dict[Hashable, list[Problem]] = defaultdict(list)
    servers: dict[Hashable, dict[Workload, None]] = defaultdict(dict)
    scope: Hashable
    for history in snapshot.histories.values():
        faults[history] += upgrades.problems(snapshot, history)
    probed = calls.results(snapshot, snapshot.endpoints) if probe else {}
    handshakes, ways_out = Handshakes(snapshot), deadlock.ways_out(snapshot)
    for endpoint in snapshot.endpoints:
        result = probed.get(endpoint)
        trust = Trust(
            snapshot, endpoint, share, calls_work=bool(result and result.state == "passed")
        )
        scope = snapshot.history_behind(endpoint) or (
            endpoint.service[:2] if endpoint.service else ""
        )
        own = list(registration.superseded(snapshot, endpoint)) or _problems(
            snapshot, endpoint, result, trust, handshakes.of(endpoint) if probe else ()
        )
        way_out = endpoint.webhook and ways_out.get(cycles.server_of(endpoint.webhook))
        faults[scope] += deadlock.explained(snapshot, endpoint, own, way_out) if way_out else own
        servers[scope] |= dict.fromkeys(snapshot.servers(endpoint))
        health.append(EndpointHealth(endpoint, trust.expiries, result.state if result else ""))
    # A pod does not name its Helm release, and shares its faults with its Deployment.
    owned = {op.service: h for op in release.operators if (h := snapshot.history_of(op.resource))}
    for operator in snapshot.operators:
        scope = owned.get(operator.service) or operator.service[:2]
        faults[scope] += registration.problems(snapshot, operator)
        servers[scope][operator.workload] = None
    for scope, own_servers in servers.items():
        faults[scope] += accounts.problems(snapshot, list(own_servers))
        faults[scope] += registration.split_ca(snapshot, list(own_servers))
        faults[scope] += blocking_disruption_budgets(release, own_servers)
    chosen = {endpoint.resource for endpoint in snapshot.endpoints}
    is_failing = any(_errors(own) for own in faults.values())
    problems = [
        *outcome.problems(snapshot, probe=probe, is_failing=is_failing),
        *_unread(snapshot),
        *upgrades.unread(snapshot),
        *(problem for own in faults.values() for problem in _causes(own, settings)),
        *(problem for problem in tuning.timeouts(release) if problem.field.resource in chosen),
    ]
    findings = [found for problem in problems for found in finding_for(problem, "", settings)]
    return Diagnosis(grouped(findings), health)


def _unread(snapshot: Snapshot) -> Iterator[Problem]:
    for (collection, namespace, name), error in snapshot.unread.items():
        metadata = {"name": name or "*", "namespace": namespace}
        place = LiveResource({"kind": collection.plural, "metadata": metadata}).root
        role = "postrender-doctor-secrets" if collection == builtin.SECRETS else "postrender-doctor"
        yield (hazards.SKIPPED if collection == builtin.BUDGETS else hazards.UNCHECKED).at(
            place,
            f"Could not check {collection.plural}: {error}.",
            f"Run again as a user who may read them, as the ClusterRole {role} allows."
            if isinstance(error, Forbidden)
            else "Run again when the API server answers.",
        )


def _problems(
    snapshot: Snapshot,
    endpoint: WebhookEndpoint,
    result: ProbeResult | None,
    trust: Trust,
    served: Iterable[Served | Problem],
) -> list[Problem]:
    found = (
        list(routing.kubelet_port_problems(snapshot.release, endpoint.service))
        if endpoint.service
        else []
    )
    found = found or list(serving.problems(snapshot, endpoint))
    if endpoint.is_verified and all(
        p.hazard not in (hazards.ORPHAN, routing.KUBELET) for p in found
    ):
        found = _with_secret_remedy(snapshot, endpoint, [*found, *trust.problems(served)])
    if result and result.state != "unchecked":
        # The API server's own route is the one that counts.
        found = [problem for problem in found if problem.hazard is not hazards.UNREACHABLE]
    if not _errors(found):
        found += calls.problems(snapshot, endpoint, result, trust.remedies.resync)
    if webhook := endpoint.webhook:
        # A fault that calls have not met yet is as good a reason not to set Fail.
        is_failing = any(problem.hazard.severity == "error" for problem in found)
        is_unprobed = bool(result and result.state == "unchecked" and not result.lacks_permission)
        is_unproven = is_unprobed and not trust.has_stored_certificate
        found += policy.problems(
            snapshot, endpoint, webhook, is_failing=is_failing, is_unproven=is_unproven
        )
        found += interception.of_webhook(snapshot.release, webhook)
        found += coverage.problems(snapshot, endpoint, webhook)
    return found


def _with_secret_remedy(
    snapshot: Snapshot, endpoint: WebhookEndpoint, problems: list[Problem]
) -> list[Problem]:
    """Where a pod waits for its certificate's Secret, restoring that is the only remedy."""
    lost = next((problem for problem in problems if problem.hazard is hazards.EMPTY_SECRET), None)
    blocker = lost and readiness.blocker(snapshot, snapshot.servers(endpoint))
    names = {secret.name for secret in snapshot.secrets(endpoint)}
    if lost is None or not blocker or blocker.missing_secret not in names:
        return problems
    waiting = hazards.NO_ENDPOINTS, hazards.POD_NOT_READY
    return [p._replace(remedy=lost.remedy) if p.hazard in waiting else p for p in problems]


def _errors(problems: list[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def _causes(problems: list[Problem], settings: Settings) -> list[Problem]:
    """Leaves out what follows from another finding, unless the user has silenced that."""
    problems = [problem for problem in problems if finding_for(problem, "", settings)]
    for causes, effects in _EXPLAINS:
        if found := [problem for problem in problems if problem.hazard in causes]:
            if grave := _errors([problem for problem in problems if problem.hazard in effects]):
                said = f"{found[0].message} {grave[0].message}"
                found[0] = found[0]._replace(message=said, severity_override="error")
            problems = found + [p for p in problems if p.hazard not in (*causes, *effects)]
    return problems
