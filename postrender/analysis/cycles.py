"""Fail-closed webhooks that block each other's pods. Once all of them are down, none can start."""

from collections.abc import Iterable
from typing import NamedTuple

from postrender.analysis import inventory, lockout
from postrender.analysis.release import Release
from postrender.kube.selectors import LabelIndex
from postrender.kube.webhooks import ServiceRef, Webhook

# For each server, as a Service without its port, the webhooks that its new pods must pass.
Gates = dict[ServiceRef, list[Webhook]]


class Cycle(NamedTuple):
    """`blocked` are the other members whose pods one webhook intercepts."""

    members: list[ServiceRef]
    blocked: list[ServiceRef]


def server_of(webhook: Webhook) -> ServiceRef:
    return ServiceRef(*webhook.service[:2]) if webhook.service else ServiceRef("", "")


def gates(release: Release, closed: Iterable[Webhook]) -> Gates:
    """CEL conditions cannot be judged from here, and are a common way to make exclusions."""
    gating = [
        webhook
        for webhook in closed
        if webhook.service and lockout.gates_pods(webhook.coverage)
        if not (webhook.field / "matchConditions").items()
    ]
    pods = {server: release.backends_of(server) for server in map(server_of, gating)}
    index = LabelIndex(
        (server, each)
        for server, own in pods.items()
        for labels in ({}, *(workload.labels for workload in own))
        for each in inventory.placed(release, server.namespace, labels)
    )
    found: Gates = {server: [] for server in pods}
    for webhook in gating:
        for server in dict.fromkeys(index.select(inventory.joint(webhook.coverage))):
            if any(lockout.own_pods(release, webhook.coverage, server, pods[server])):
                found[server].append(webhook)
    return found


def awaited(gated: Gates) -> dict[ServiceRef, set[ServiceRef]]:
    """For each server, all that must be up before it can start, however long the chain."""
    found = {server: set(map(server_of, own)) for server, own in gated.items()}
    for middle, beyond in found.items():
        for own in found.values():
            if middle in own:
                own |= beyond
    return found


def among(release: Release, closed: Iterable[Webhook]) -> dict[Webhook, Cycle]:
    gated = gates(release, closed)
    waits = awaited(gated)
    found: dict[Webhook, Cycle] = {}
    for server, own in gated.items():
        members = sorted(other for other in waits[server] if server in waits[other])
        for webhook in own:
            if server != server_of(webhook) and server in waits[server_of(webhook)]:
                found.setdefault(webhook, Cycle(members, [])).blocked.append(server)
    return found


def existing(release: Release) -> dict[Webhook, Cycle]:
    return among(release, (webhook for webhook in release.webhooks if webhook.fails_closed))
