"""Checks the webhook configurations that operators register, and those left under an old name."""

from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Problem
from postrender.cluster import builtin
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, jobs, readiness, remedies
from postrender.hazards import doctor as hazards
from postrender.kube.workloads import Workload
from postrender.rules import single_replica


def problems(snapshot: Snapshot, operator: Operator) -> Iterator[Problem]:
    """Reports an operator's webhook configuration that is missing, or is another install's."""
    if (operator.resource / "spec" / "replicas").value == 0 or "$(" in operator.configuration_name:
        return
    release, place = snapshot.release, operator.name_flag.field
    for collection in builtin.CONFIGURATIONS:
        if collection.kind not in operator.kinds or not snapshot.was_read(collection):
            continue
        title = f"The operator's {collection.kind} {operator.configuration_name}"
        found = release.find(collection.kind, operator.configuration_name)
        webhooks = [webhook for each in found for webhook in release.webhooks_of[each]]
        if not webhooks:
            servers = [op.workload for op in release.operators if op.service == operator.service]
            has_policy = any(
                op.admission_policy for op in release.operators if op.workload in servers
            )
            harm = "its pods are rejected" if has_policy else "objects are admitted unchanged"
            message = f"{title} is missing or empty, so {harm}."
            if blocker := readiness.lasting_blocker(snapshot, servers):
                yield hazards.UNREGISTERED.at(place, f"{message} {blocker.reason}", blocker.remedy)
            else:
                remedy = commands.in_order(remedies.restart_or_unblock(snapshot, servers))
                if not found:
                    remedy += " The rule fail-on-error stops an old pod from removing it."
                yield hazards.UNREGISTERED.at(place, message, remedy)
            continue
        other = webhooks[0].service
        if other and not ownership.calls_only(found[0], [operator.service]):
            yield hazards.TAKEN.at(
                place,
                f"{title} points at the install in {other.namespace}, so this one is never called.",
                commands.in_order(commands.DEPLOY, remedies.repair_other(other.namespace)),
            )


def split_ca(snapshot: Snapshot, servers: list[Workload]) -> Iterator[Problem]:
    """Reports replicas that each register their own CA. A restart only changes which one works."""
    for server in filter(remedies.splits_its_ca, servers):
        problem = single_replica.SPLIT.at(
            server.resource / "spec" / "replicas",
            "Each replica makes its own CA, so calls to all but one of them fail.",
            commands.in_order(remedies.restart_or_unblock(snapshot, servers))
            + " A deploy through postrender keeps it at one replica.",
        )
        yield problem._replace(severity_override="error")


def superseded(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Iterator[Problem]:
    """Reports a webhook configuration that is left under a name which its release gave up."""
    resource = endpoint.resource
    if not endpoint.webhook or not endpoint.service or _is_in_use(snapshot, endpoint):
        return
    for other in snapshot.endpoints:
        if _is_same_webhook(snapshot, endpoint, other) and _is_in_use(snapshot, other):
            hazard = hazards.ORPHAN if endpoint.fails_closed else hazards.STALE
            harm = "reject requests" if endpoint.fails_closed else "fail each call"
            yield hazard.at(
                resource.root,
                f"The release now uses the name {other.resource.name}. Nothing updates this "
                f"webhook configuration, and it will {harm} once its CA is stale.",
                f"Run: {commands.kubectl(snapshot, 'delete')}",
            ).as_manual_step(target_of(resource))
            return


def duplicated(snapshot: Snapshot, endpoint: WebhookEndpoint) -> Iterator[Problem]:
    """Reports a webhook under two names, where nothing shows which name the release gave up."""
    resource = endpoint.resource
    if not (endpoint.webhook and endpoint.service):
        return
    for other in snapshot.endpoints:
        # The pair is reported once, at its first name.
        if resource.name < other.resource.name and _is_same_webhook(snapshot, endpoint, other):
            if _is_in_use(snapshot, endpoint) == _is_in_use(snapshot, other):
                yield hazards.STALE.at(
                    resource.root,
                    f"{resource.name} and {other.resource.name} are one webhook configuration "
                    "under two names, so each request is reviewed twice.",
                    "Sync with pruning, or delete the one that the release's render no longer "
                    f"has: {commands.kubectl(snapshot, 'delete', resource.kind.lower())} NAME",
                )
            return


def _is_same_webhook(snapshot: Snapshot, endpoint: WebhookEndpoint, other: WebhookEndpoint) -> bool:
    """Whether two endpoints are the same webhook under two webhook configuration names."""
    configuration, other_configuration = endpoint.resource, other.resource
    if (
        configuration is other_configuration
        or configuration.kind != other_configuration.kind
        or endpoint.host != other.host
    ):
        return False
    return configuration.original_name == other_configuration.original_name or any(
        operator.original_name == configuration.name or endpoint.name == other.name
        for operator in snapshot.registrars(other)
    )


def _is_in_use(snapshot: Snapshot, endpoint: WebhookEndpoint) -> bool:
    """Whether there is evidence that the release still uses this webhook configuration's name.

    The flags that a profile knows decide, or else Helm's deployed manifest. With neither, as under
    Argo CD, a name that postrender gave counts if the server's arguments or environment have it.
    """
    release, resource = snapshot.release, endpoint.resource
    names = {
        op.configuration_name
        for op in release.operators
        if endpoint.service and op.service.without_port == endpoint.service.without_port
    }
    servers = snapshot.servers(endpoint)
    for server in servers:
        for container in server.containers:
            names.update(container.configured_names)
    if names:
        return resource.name in names
    if history := snapshot.history_behind(endpoint):
        return bool(history.render.find(resource.kind, resource.name))
    # The chart's own name is often that of its Service or Secret too, so a mention proves nothing.
    is_renamed = resource.name != resource.original_name
    return is_renamed and any(jobs.mentions(server, resource.name) for server in servers)
