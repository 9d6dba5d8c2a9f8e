"""Fail-closed webhooks that block each other's pods. Once all of them are down, none can start."""

from collections.abc import Iterable
from typing import NamedTuple

from postrender.analysis import inventory, lockout
from postrender.analysis.release import Release
from postrender.kube.selectors import LabelIndex
from postrender.kube.webhooks import ServiceRef, Webhook

# For each server, as a Service without its port, the webhooks that its new pods must pass.
WebhooksByServer = dict[ServiceRef, list[Webhook]]


class Cycle(NamedTuple):
    """Webhook servers that each need another of them to be up before their pods can start."""

    members: list[ServiceRef]
    # The other members whose pods one particular webhook intercepts.
    blocked: list[ServiceRef]


def server_of(webhook: Webhook) -> ServiceRef:
    """The webhook's Service without its port, or an empty reference if it is called by URL."""
    return webhook.service.without_port if webhook.service else ServiceRef("", "")


def webhooks_by_intercepted_server(
    release: Release, fail_closed: Iterable[Webhook]
) -> WebhooksByServer:
    """For each server of these fail-closed webhooks, those of them that intercept its pods.

    Webhooks with matchConditions are left out: CEL cannot be judged from here, and is a common way
    to make exclusions.
    """
    on_pods = [
        webhook
        for webhook in fail_closed
        if webhook.service and lockout.can_block_pods(webhook.coverage)
        if not (webhook.field / "matchConditions").items()
    ]
    pods = {server: release.backends_of(server) for server in map(server_of, on_pods)}
    index = LabelIndex(
        (server, joined_labels)
        for server, workloads in pods.items()
        for labels in ({}, *(workload.labels for workload in workloads))
        for joined_labels in inventory.joint_labels(release, server.namespace, labels)
    )
    found: WebhooksByServer = {server: [] for server in pods}
    for webhook in on_pods:
        for server in dict.fromkeys(index.select(inventory.joint_selector(webhook.coverage))):
            if any(lockout.server_pod_lockouts(release, webhook.coverage, server, pods[server])):
                found[server].append(webhook)
    return found


def startup_dependencies(by_server: WebhooksByServer) -> dict[ServiceRef, set[ServiceRef]]:
    """For each server, all the servers that must be up before it can start, even indirectly."""
    found = {server: set(map(server_of, webhooks)) for server, webhooks in by_server.items()}
    # Warshall's transitive closure: whoever waits for `middle` also waits for what it waits for.
    for middle, needed_by_middle in found.items():
        for needed in found.values():
            if middle in needed:
                needed |= needed_by_middle
    return found


def among(release: Release, fail_closed: Iterable[Webhook]) -> dict[Webhook, Cycle]:
    """The webhooks that would be part of a cycle if all of these failed closed.

    A webhook that blocks only its own server's pods is left out: `lockout` covers that.
    """
    by_server = webhooks_by_intercepted_server(release, fail_closed)
    waits_for = startup_dependencies(by_server)
    found: dict[Webhook, Cycle] = {}
    for server, webhooks in by_server.items():
        members = sorted(other for other in waits_for[server] if server in waits_for[other])
        for webhook in webhooks:
            if server != server_of(webhook) and server in waits_for[server_of(webhook)]:
                found.setdefault(webhook, Cycle(members, [])).blocked.append(server)
    return found


def existing(release: Release) -> dict[Webhook, Cycle]:
    """The cycles among the webhooks that already fail closed in the release."""
    return among(release, (webhook for webhook in release.webhooks if webhook.fails_closed))
