"""Finds webhook servers that are down and block each other's pods, and how to get them started."""

import json
from collections.abc import Iterator

from postrender.analysis import cycles
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.checks import interception
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, services
from postrender.hazards import doctor as hazards
from postrender.kube import managers
from postrender.kube.webhooks import ServiceRef, Webhook


def ways_out(snapshot: Snapshot) -> dict[ServiceRef, str]:
    """For each server in a deadlock, the remedy that breaks the deadlock."""
    release = snapshot.release
    down = {
        cycles.server_of(webhook): None
        for webhook in release.webhooks
        if webhook.service and services.is_down(snapshot, webhook.service)
    }
    by_server = cycles.webhooks_by_intercepted_server(
        release, (w for w in release.webhooks if w.fails_closed and cycles.server_of(w) in down)
    )
    waits_for = cycles.startup_dependencies(by_server)
    found = {}
    for server in (each for each in by_server if each in waits_for[each]):
        cycle = {each for each in waits_for[server] if server in waits_for[each]}
        inside = {
            each: [w for w in by_server[each] if cycles.server_of(w) in cycle] for each in cycle
        }
        found[server] = _remedy(snapshot, _webhooks_to_ignore(inside))
    return found


def _webhooks_to_ignore(by_server: cycles.WebhooksByServer) -> list[Webhook]:
    """A small set of webhooks that must fail open for every server to start.

    It takes the server with the fewest webhooks in its way, until all are up.
    """
    to_ignore: list[Webhook] = []
    while by_server:
        first = min(by_server, key=lambda server: (len(by_server[server]), server))
        to_ignore += by_server[first]
        by_server = {
            server: [
                webhook
                for webhook in blocking
                if webhook not in to_ignore and cycles.server_of(webhook) != first
            ]
            for server, blocking in by_server.items()
            if server != first
        }
    return to_ignore


def _remedy(snapshot: Snapshot, webhooks: list[Webhook]) -> str:
    """The remedy that sets the webhooks to Ignore, waits, and sets them back to Fail."""

    def patch_steps(policy: str) -> list[str]:
        """One `kubectl patch` step for each webhook configuration."""
        steps = []
        for configuration in dict.fromkeys(webhook.resource for webhook in webhooks):
            entries = [
                {"name": w.name, "failurePolicy": policy}
                for w in webhooks
                if w.resource is configuration
            ]
            patch = json.dumps({"webhooks": entries}, separators=(",", ":"))
            steps.append(commands.run(snapshot, "patch", target_of(configuration), "-p", patch))
        return steps

    text = commands.in_order(
        *patch_steps("Ignore"), "wait until the servers are ready", *patch_steps("Fail")
    )
    manager_names = {
        managers.manager_at(webhook.resource, path)
        for webhook in webhooks
        for path in managers.other_managers(webhook.field / "failurePolicy")
    }
    for manager in sorted(name for name in manager_names if not name.startswith("kubectl")):
        text += f" If {manager} runs and puts the policy back too soon, stop that first."
    return text


def explained(
    snapshot: Snapshot, endpoint: WebhookEndpoint, problems: list[Problem], way_out: str
) -> Iterator[Problem]:
    """An endpoint's problems, with the way out of its deadlock added to the cycle's finding.

    "No ready endpoints" is dropped where the deadlock explains it: no pod was ever admitted, so
    there is none to describe. It stays if one of the pods has a node, or the server is scaled to
    zero.
    """
    servers = [server.resource for server in snapshot.servers(endpoint)]
    has_other_cause = any(
        each.as_str("spec", "nodeName") or (each / "spec" / "replicas").value == 0
        for each in servers
    )
    for problem in problems:
        if problem.hazard in (interception.SELF, interception.CYCLE):
            remedy = f"{way_out} For the future: {problem.remedy}"
            yield problem._replace(message=f"{problem.message} That is so now.", remedy=remedy)
        elif has_other_cause or problem.hazard is not hazards.NO_ENDPOINTS:
            yield problem
