"""Checks the servers of webhooks and APIServices: whether calls reach them, and their replicas."""

import math
from collections.abc import Collection, Iterator

from postrender.analysis import rollouts, routing
from postrender.analysis.endpoints import webhook_endpoints
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.rbac import Permissions, configuration_kinds
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds, selectors
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload

ONE_REPLICA = Hazard(
    "one-replica",
    "info",
    "One pod serves the webhook.",
    cause="The chart runs one pod.",
    repair="Run two replicas or more.",
)
ONE_DOMAIN = Hazard(
    "one-failure-domain",
    "info",
    "Nothing spreads the webhook's replicas over nodes.",
    cause="The pod template has no anti-affinity and no spread constraint.",
    repair="Add topologySpreadConstraints.",
)
NO_EVICTION = Hazard(
    "budget-blocks-drain",
    "warning",
    "A PodDisruptionBudget allows no eviction of the webhook's server.",
    cause="The PodDisruptionBudget asks for as many pods as there are.",
    repair="Give the PodDisruptionBudget `maxUnavailable: 1` and no `minAvailable`.",
)
UNSEEN = Hazard(
    "self-registered",
    "info",
    "The operator registers its webhook at run time, so it cannot be inspected here.",
    cause="The running operator creates the webhook configuration, so the render does not have it.",
    repair="Run `postrender doctor` on the cluster.",
)
HAZARDS = (ONE_REPLICA, ONE_DOMAIN, NO_EVICTION, UNSEEN)


def find(release: Release) -> Iterator[Problem]:
    """Reports broken routes to each server, and what makes an outage or blocks a node's drain.

    It also notes the webhooks that are registered at run time, and so cannot be checked.
    """
    for endpoint in release.analysis(webhook_endpoints):
        if endpoint.service:
            yield from routing.problems(release, endpoint.service, endpoint.address, [], "")
    for operator in release.operators:
        if operator.service.name and "$(" not in operator.service.name:
            place, port = operator.service_flag.field, operator.port_flag.value
            yield from routing.problems(release, operator.service, place, [operator.workload], port)
    for server in release.servers:
        yield from _availability(server)
    fail_closed = dict.fromkeys(each.service for each in release.webhooks if each.fails_closed)
    serving_fail_closed = [
        server for service in fail_closed for server in release.backends_of(service)
    ]
    serving_fail_closed += [
        operator.workload for operator in release.operators if operator.fails_closed
    ]
    for server in dict.fromkeys(serving_fail_closed):
        yield from rollouts.unprotected(release, server)
    yield from blocking_disruption_budgets(release, release.servers)
    yield from _self_registered(release)


def _self_registered(release: Release) -> Iterator[Problem]:
    """Notes each workload that can register webhooks at run time, which no render shows."""
    unseen = [operator.name_flag.field for operator in release.operators]
    containers = (each for workload in release.workloads.values() for each in workload.containers)
    unseen += [each.field for each in containers if each.profile.registers_unseen]
    known = {field.resource for field in unseen}
    unseen += [
        workload.resource.root
        for workload in _may_create_configurations(release)
        if workload.resource not in known
    ]
    for field in unseen:
        message = (
            "It can register webhooks at run time, whose rules and certificate cannot be checked "
            "from the render."
        )
        yield UNSEEN.at(field, message)


def _may_create_configurations(release: Release) -> list[Workload]:
    """The workloads whose ClusterRole lets them create webhook configurations.

    A role for every API group does not count, since it says nothing about webhooks. Jobs and hooks
    are left out.
    """
    roles = {
        role
        for role in release.of_kind("ClusterRole")
        if role.may_contain(b"admissionregistration")
        for rule in (role / "rules").items()
        if kinds.ADMISSION_GROUP in rule.as_str_list("apiGroups") and configuration_kinds(rule)
        if not {"*", "create"}.isdisjoint(rule.as_str_list("verbs"))
    }
    if not roles:
        return []
    permissions = release.analysis(Permissions)
    return [
        workload
        for workload in release.workloads.values()
        if not (workload.is_job or hooks.is_hook(workload.resource))
        for binding in permissions.bindings_of(permissions.account_of(workload))
        if binding.kind == "ClusterRoleBinding"
        and not roles.isdisjoint(permissions.roles_of(binding))
    ]


def blocking_disruption_budgets(
    release: Release, servers: Collection[Workload]
) -> Iterator[Problem]:
    """Reports each PodDisruptionBudget that allows no eviction of one of the servers."""
    if not servers:
        return
    scaled = [release.workloads[each] for each in release.of_kind("Deployment", "StatefulSet")]
    by_labels = selectors.LabelIndex((workload, workload.labels) for workload in scaled)
    for budget in release.of_kind("PodDisruptionBudget"):
        spec, namespace = budget / "spec", release.namespace_of(budget)
        if not spec / "selector":
            continue
        covered = [
            workload
            for workload in by_labels.select(selectors.read(spec / "selector"))
            if release.namespace_of(workload.resource) == namespace
        ]
        pods = sum(_fewest_replicas(release, each.resource) for each in covered)
        min_available = _pod_count(spec / "minAvailable", pods, default=0)
        evictable = _pod_count(spec / "maxUnavailable", pods, default=pods - min_available)
        if pods and evictable <= 0 and any(each in servers for each in covered):
            message = "The PodDisruptionBudget allows no eviction, so the server blocks a drain."
            yield NO_EVICTION.at(spec, message)


def _fewest_replicas(release: Release, workload: Resource) -> int:
    """The larger of a workload's `replicas` and its autoscaler's `minReplicas`. Both default to 1.

    A chart leaves `replicas` out where an autoscaler sets it.
    """
    minimums = [
        (scaler / "spec" / "minReplicas").integer(1)
        for scaler in release.of_kind("HorizontalPodAutoscaler")
        if scaler.as_str("spec", "scaleTargetRef", "name") == workload.name
        and scaler.as_str("spec", "scaleTargetRef", "kind") == workload.kind
        and release.namespace_of(scaler) == release.namespace_of(workload)
    ]
    return max([*minimums, (workload / "spec" / "replicas").integer(1)])


def _pod_count(field: Field, pods: int, default: int) -> int:
    """The number of pods that a count or a percentage stands for. Kubernetes rounds up."""
    number = field.as_str().removesuffix("%")
    if not number.isdecimal():
        return default
    return math.ceil(pods * int(number) / 100) if "%" in field.as_str() else int(number)


def _availability(server: Workload) -> Iterator[Problem]:
    """Notes a server with one replica, or with replicas that may all land on one node.

    It skips a DaemonSet, and an operator whose profile has `singleReplica`.
    """
    if server.resource.kind == "DaemonSet" or any(
        container.profile.single_replica is not None for container in server.containers
    ):
        return
    replicas = server.resource / "spec" / "replicas"
    if replicas.integer(1) < 2:
        yield ONE_REPLICA.at(replicas, "Each restart of this one pod is an outage of the webhook.")
    elif (
        not (server.pod / "affinity" / "podAntiAffinity").value
        and not (server.pod / "topologySpreadConstraints").value
    ):
        yield ONE_DOMAIN.at(replicas, "All replicas may land on one node and fail together.")
