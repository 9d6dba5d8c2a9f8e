"""Goes through everything that a cluster's API server calls, and names what is wrong with each."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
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
    application_pods,
    calls,
    deadlock,
    fail_open,
    namespace_selectors,
    readiness,
    registration,
    remedies,
    service_accounts,
    services,
    upgrades,
)
from postrender.doctor.served_certificates import Handshake, Handshakes
from postrender.doctor.trust import Trust
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.hazards import doctor as hazards
from postrender.kube.workloads import Workload
from postrender.profiles.matching import Profiles
from postrender.results import Finding, grouped
from postrender.rules import single_replica
from postrender.rules.fail_closed import failure_policy

_NOT_SET_UP = (hazards.EMPTY_BUNDLE, hazards.EMPTY_SECRET, hazards.UNTRUSTED, hazards.UNREGISTERED)
_LEFT_BEHIND = (hazards.ORPHAN, hazards.STALE, hazards.STALE_POD, hazards.NOT_RELOADED)
_SPLIT_CA_SYMPTOMS = (
    hazards.UNTRUSTED,
    hazards.NOT_RELOADED,
    hazards.STALE_POD,
    hazards.CALL_FAILED,
)
# Pairs of causes and the symptoms that they explain.
_SYMPTOMS_BY_CAUSE = (
    ((single_replica.SPLIT,), (*_SPLIT_CA_SYMPTOMS, failure_policy.OPEN)),
    ((hazards.NO_ACCOUNT, hazards.NO_BINDING), (*_NOT_SET_UP, hazards.NO_ENDPOINTS, hazards.TAKEN)),
    ((hazards.BYPASSED,), (*_NOT_SET_UP, *_LEFT_BEHIND, hazards.CONFLICT, failure_policy.OPEN)),
)


class Diagnosis(NamedTuple):
    """The result of one examination: the findings, and a row of health for each endpoint."""

    findings: list[Finding]
    health: list[EndpointHealth]


class _Groups(NamedTuple):
    """Problems and servers, grouped so that a cause hides only its own symptoms.

    The key is the history of the Helm release that they belong to, or else their Service.
    """

    problems: dict[Hashable, list[Problem]]
    servers: dict[Hashable, dict[Workload, None]]


def examine(
    connection: Connection, settings: Settings, *, probe: bool, expiry_threshold: float
) -> Diagnosis:
    """Reads the cluster once, and runs every check on it.

    `expiry_threshold` is the fraction of a certificate's lifetime below which it counts as
    expiring. Without `probe`, no dry run is sent and no server is contacted.
    """
    snapshot = take(connection, settings.namespace, Profiles(settings.profiles))
    groups = _Groups(defaultdict(list), defaultdict(dict))
    for history in snapshot.histories.values():
        groups.problems[history] += upgrades.problems(snapshot, history)
    health = _check_endpoints(snapshot, groups, probe=probe, expiry_threshold=expiry_threshold)
    _check_operators(snapshot, groups)
    _check_servers(snapshot, groups)

    is_failing = any(map(_errors, groups.problems.values()))
    problems = [
        *application_pods.problems(snapshot, probe=probe, is_failing=is_failing),
        *_failed_reads(snapshot),
        *upgrades.unread(snapshot),
    ]
    for related in groups.problems.values():
        problems += _without_symptoms(related, settings)
    examined = {endpoint.resource for endpoint in snapshot.endpoints}
    timeouts = tuning.timeouts(snapshot.release)
    problems += [problem for problem in timeouts if problem.field.resource in examined]
    findings = [found for problem in problems for found in finding_for(problem, "", settings)]
    return Diagnosis(grouped(findings), health)


def _check_endpoints(
    snapshot: Snapshot, groups: _Groups, *, probe: bool, expiry_threshold: float
) -> list[EndpointHealth]:
    """Adds each endpoint's problems and servers to `groups`, and returns each one's health."""
    results = calls.results(snapshot, snapshot.endpoints) if probe else {}
    handshakes, ways_out = Handshakes(snapshot), deadlock.ways_out(snapshot)
    health = []
    for endpoint in snapshot.endpoints:
        result = results.get(endpoint)
        calls_work = bool(result and result.state == "passed")
        trust = Trust(snapshot, endpoint, expiry_threshold, calls_work=calls_work)
        problems = list(registration.superseded(snapshot, endpoint))
        if not problems:
            served = list(handshakes.of(endpoint)) if probe else []
            problems = _endpoint_problems(snapshot, endpoint, result, trust, served)
            problems += registration.duplicated(snapshot, endpoint)
        way_out = endpoint.webhook and ways_out.get(cycles.server_of(endpoint.webhook))
        if way_out:
            problems = list(deadlock.explained(snapshot, endpoint, problems, way_out))
        service = endpoint.service.without_port if endpoint.service else ""
        group = snapshot.history_behind(endpoint) or service
        groups.problems[group] += problems
        groups.servers[group] |= dict.fromkeys(snapshot.servers(endpoint))
        health.append(EndpointHealth(endpoint, trust.expiries, result.state if result else ""))
    return health


def _check_operators(snapshot: Snapshot, groups: _Groups) -> None:
    """Adds each operator to `groups`, with the problems of the webhooks that it registers."""
    # A pod does not name its Helm release, and shares its faults with its Deployment.
    history_by_service = {}
    for operator in snapshot.release.operators:
        if history := snapshot.history_of(operator.resource):
            history_by_service[operator.service] = history
    for operator in snapshot.operators:
        group = history_by_service.get(operator.service) or operator.service.without_port
        groups.problems[group] += registration.problems(snapshot, operator)
        groups.servers[group][operator.workload] = None


def _check_servers(snapshot: Snapshot, groups: _Groups) -> None:
    """Adds the problems of each group's servers: their RBAC, replicas and PodDisruptionBudgets."""
    for group, servers in groups.servers.items():
        groups.problems[group] += service_accounts.problems(snapshot, list(servers))
        groups.problems[group] += registration.split_ca(snapshot, list(servers))
        for problem in blocking_disruption_budgets(snapshot.release, servers):
            groups.problems[group].append(problem._replace(remedy=remedies.allow_eviction(servers)))


def _failed_reads(snapshot: Snapshot) -> Iterator[Problem]:
    """Reports each read that failed, since it may hide a fault."""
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


def _endpoint_problems(
    snapshot: Snapshot,
    endpoint: WebhookEndpoint,
    result: ProbeResult | None,
    trust: Trust,
    served: list[Handshake],
) -> list[Problem]:
    """Checks one endpoint: its Service, its certificates, its calls, its policy and selectors.

    A failed call is reported only if the checks of the Service and the certificates found no error
    that would explain it.
    """
    found: list[Problem] = []
    if endpoint.service:
        found += routing.kubelet_port_problems(snapshot.release, endpoint.service)
    found = found or list(services.problems(snapshot, endpoint))
    if endpoint.is_verified and all(
        p.hazard not in (hazards.ORPHAN, routing.KUBELET) for p in found
    ):
        found = _with_secret_remedy(snapshot, endpoint, [*found, *trust.problems(served)])
    if result and result.state != "unchecked":
        # The API server's own route is the one that counts.
        found = [problem for problem in found if problem.hazard is not hazards.UNREACHABLE]
    if not _errors(found):
        found += calls.problems(snapshot, endpoint, result, served, trust.remedies.resync)
    if not _errors(found):
        found += services.pods_without_server(snapshot, served)
    if webhook := endpoint.webhook:
        # A fault that calls have not met yet is as good a reason not to set Fail.
        is_failing = any(problem.hazard.severity == "error" for problem in found)
        is_unprobed = bool(result and result.state == "unchecked" and not result.lacks_permission)
        is_unproven = is_unprobed and not trust.has_stored_certificate
        found += fail_open.problems(
            snapshot, endpoint, webhook, is_failing=is_failing, is_unproven=is_unproven
        )
        found += interception.of_webhook(snapshot.release, webhook)
        found += namespace_selectors.problems(snapshot, endpoint, webhook)
    return found


def _with_secret_remedy(
    snapshot: Snapshot, endpoint: WebhookEndpoint, problems: list[Problem]
) -> list[Problem]:
    """The problems, where a pod that waits for its certificate Secret gets the Secret's remedy."""
    lost = next((problem for problem in problems if problem.hazard is hazards.EMPTY_SECRET), None)
    blocker = lost and readiness.blocker(snapshot, snapshot.servers(endpoint))
    names = {secret.name for secret in snapshot.secrets(endpoint)}
    if lost is None or not blocker or blocker.missing_secret not in names:
        return problems
    waiting = hazards.NO_ENDPOINTS, hazards.POD_NOT_READY
    return [p._replace(remedy=lost.remedy) if p.hazard in waiting else p for p in problems]


def _errors(problems: list[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def _without_symptoms(problems: list[Problem], settings: Settings) -> list[Problem]:
    """The problems, with each cause in `_SYMPTOMS_BY_CAUSE` reported and its symptoms hidden.

    The cause becomes an error if a symptom was one. A cause that the user has silenced hides
    nothing.
    """
    problems = [problem for problem in problems if finding_for(problem, "", settings)]
    for causes, symptoms in _SYMPTOMS_BY_CAUSE:
        if found := [problem for problem in problems if problem.hazard in causes]:
            severe = _errors([problem for problem in problems if problem.hazard in symptoms])
            if severe:
                message = f"{found[0].message} {severe[0].message}"
                found[0] = found[0]._replace(message=message, severity_override="error")
            problems = found + [p for p in problems if p.hazard not in (*causes, *symptoms)]
    return problems
