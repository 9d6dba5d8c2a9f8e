"""The fewest webhooks to open for a moment, so that servers which wait for each other can start."""

import json
from collections.abc import Iterator

from postrender.analysis import cycles
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.analysis.outcomes import Problem
from postrender.checks import interception
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, serving
from postrender.hazards import doctor as hazards
from postrender.kube import managers
from postrender.kube.webhooks import ServiceRef, Webhook


def ways_out(snapshot: Snapshot) -> dict[ServiceRef, str]:
    """For each server in a deadlock, the commands that break it and those that undo them."""
    release = snapshot.release
    down = {
        cycles.server_of(webhook): None
        for webhook in release.webhooks
        if webhook.service and serving.is_down(snapshot, webhook.service)
    }
    gated = cycles.gating_webhooks(
        release, (w for w in release.webhooks if w.fails_closed and cycles.server_of(w) in down)
    )
    waits = cycles.startup_dependencies(gated)
    found = {}
    for server in (each for each in gated if each in waits[each]):
        ring = {each for each in waits[server] if server in waits[each]}
        inside = {each: [w for w in gated[each] if cycles.server_of(w) in ring] for each in ring}
        found[server] = _commands(snapshot, _to_open(inside))
    return found


def _to_open(gated: cycles.Gates) -> list[Webhook]:
    """Starts the server with the fewest webhooks in its way, until all are up."""
    opened: list[Webhook] = []
    while gated:
        first = min(gated, key=lambda server: (len(gated[server]), server))
        opened += gated[first]
        gated = {
            server: [w for w in own if w not in opened and cycles.server_of(w) != first]
            for server, own in gated.items()
            if server != first
        }
    return opened


def _commands(snapshot: Snapshot, opened: list[Webhook]) -> str:
    def setting(policy: str) -> list[str]:
        steps = []
        for configuration in dict.fromkeys(webhook.resource for webhook in opened):
            own = [
                {"name": w.name, "failurePolicy": policy}
                for w in opened
                if w.resource is configuration
            ]
            patch = json.dumps({"webhooks": own}, separators=(",", ":"))
            steps.append(commands.run(snapshot, "patch", target_of(configuration), "-p", patch))
        return steps

    text = commands.in_order(
        *setting("Ignore"), "wait until the servers are ready", *setting("Fail")
    )
    writers = {
        managers.name_of(webhook.resource.at(claim[:3]))
        for webhook in opened
        for claim in managers.other_managers(webhook.field / "failurePolicy")
    }
    for writer in sorted(name for name in writers if not name.startswith("kubectl")):
        text += f" If {writer} runs and puts the policy back too soon, stop that first."
    return text


def explained(
    snapshot: Snapshot, endpoint: WebhookEndpoint, problems: list[Problem], way_out: str
) -> Iterator[Problem]:
    """Where no pod was ever admitted, there is none to describe."""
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
