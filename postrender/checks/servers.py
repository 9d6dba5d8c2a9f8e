"""The servers of webhooks and APIServices: whether calls reach them, and how many there are."""

from collections.abc import Iterator

from postrender.analysis import routes
from postrender.analysis.callees import callees
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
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
UNSEEN = Hazard(
    "self-registered",
    "info",
    "The operator registers its webhook at run time, so it cannot be inspected here.",
    cause="The configuration is made by the running operator.",
    repair="Run `postrender doctor` on the cluster.",
)


def find(release: Release) -> Iterator[Problem]:
    for callee in release.analysis(callees):
        if callee.service:
            yield from routes.problems(release, callee.service, callee.address, [], "")
    for operator in release.operators:
        if operator.service.name and "$(" not in operator.service.name:
            place, port = operator.service_flag.field, operator.port_flag.value
            yield from routes.problems(release, operator.service, place, [operator.workload], port)
    for server in release.servers:
        yield from _availability(server)
    unseen = [operator.name_flag.field for operator in release.operators]
    unseen += [
        c.field
        for w in release.workloads.values()
        for c in w.containers
        if c.profile.registers_unseen
    ]
    for field in unseen:
        message = (
            "The webhook is registered at run time, so its rules and certificate cannot be "
            "checked from the render."
        )
        yield UNSEEN.at(field, message, "Run `postrender doctor` on the cluster.")


def _availability(server: Workload) -> Iterator[Problem]:
    if server.resource.kind == "DaemonSet" or any(
        c.profile.single_replica is not None for c in server.containers
    ):
        return
    replicas = server.resource / "spec" / "replicas"
    if replicas.integer(1) < 2:
        yield ONE_REPLICA.at(
            replicas,
            "Each restart of this one pod is an outage of the webhook.",
            "Run two replicas or more.",
        )
    elif (
        not (server.pod / "affinity" / "podAntiAffinity").value
        and not (server.pod / "topologySpreadConstraints").value
    ):
        yield ONE_DOMAIN.at(
            replicas,
            "All replicas may land on one node and fail together.",
            "Add topologySpreadConstraints.",
        )
