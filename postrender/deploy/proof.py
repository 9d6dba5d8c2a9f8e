"""Has the API server call a release's webhooks: before they are closed, and after a deploy."""

from collections.abc import Iterable, Iterator

from postrender.analysis import certificates, policies
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Problem
from postrender.analysis.ownership import goes_only_to
from postrender.analysis.release import Live, Release
from postrender.cluster import builtin
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import Unreadable
from postrender.cluster.probe import ProbeResult, probe
from postrender.cluster.snapshot import LiveResource
from postrender.deploy import reading
from postrender.deploy.hazards import NOT_WORKING
from postrender.deploy.reading import Target
from postrender.kube.webhooks import Webhook

# A configuration's kind and name.
Name = tuple[str, str]
_TRIES = 3


def calls(
    connection: Connection, wanted: Iterable[Name], like: Release
) -> list[tuple[Name, ProbeResult]]:
    """One attempt on each webhook of those configurations."""
    try:
        now = reading.objects(connection, reading.CONFIGURATIONS, like)
        chosen = {n: [w for c in now.find(*n) for w in now.webhooks_of[c]] for n in wanted}
        probed = probe(connection, [w for own in chosen.values() for w in own], now.webhooks)
    except Unreadable as error:
        return unchecked(wanted, error)
    results = []
    for name, own in chosen.items():
        absence = "holds no webhook" if now.find(*name) else "does not exist"
        missing = ProbeResult(name[1], "", "failed", f"the {name[0]} {absence}")
        results += [(name, each) for each in [probed[webhook] for webhook in own] or [missing]]
    return results


def unchecked(wanted: Iterable[Name], cause: Exception) -> list[tuple[Name, ProbeResult]]:
    return [(name, ProbeResult(name[1], "", "unchecked", str(cause))) for name in wanted]


def failures(results: list[tuple[Name, ProbeResult]], namespace: str) -> Iterator[Problem]:
    for (kind, name), result in results:
        if result.state == "failed":
            yield NOT_WORKING.at(
                LiveResource({"kind": kind, "metadata": {"name": name}}).root,
                f"The webhook {result.webhook or name} does not work: {result.detail}.",
                f"Find the cause with: postrender doctor -n {namespace}",
            )


def verdict(results: list[tuple[Name, ProbeResult]]) -> str:
    passed = sum(result.state == "passed" for _, result in results)
    line = f"probe: {passed} of {len(results)} webhooks passed a call from the API server"
    left = [result for _, result in results if result.state == "unchecked"]
    return line + (f"; could not check {len(left)}: {left[0].detail}" if left else "")


def failing_today(connection: Connection, release: Release, live: Live) -> dict[policies.Key, str]:
    """Of the webhooks that this render would close, those whose calls would go on failing."""
    deployed = policies.subjects(live.stored)
    running = {
        webhook: key
        for key in policies.newly_closed(release)
        if key in deployed
        for webhook in _running(live, deployed[key])
        if not webhook.fails_closed
    }
    failed: dict[Webhook, str] = dict.fromkeys(running, "")
    try:
        # One that fails now and then is what failing closed is for.
        for _ in range(_TRIES):
            probed = probe(connection, list(failed), live.objects.webhooks) if failed else {}
            failed = {w: result.detail for w, result in probed.items() if result.state == "failed"}
        return {
            running[webhook]: detail
            for webhook, detail in failed.items()
            if not _is_repaired(connection, release, live, webhook, running[webhook])
        }
    except Unreadable:
        return {}


def left_open(release: Release, live: Live) -> list[str]:
    return [
        f"warning: the webhook {key[1] or key[0]} still fails open, because calls to it fail today "
        f"({cause}). The next deploy closes it if they work by then. Check with: "
        f"postrender doctor -n {live.owner[1]}"
        for key, cause in live.failing.items()
        if key[1] and key in policies.open_ones(release)
    ]


def _running(live: Live, deployed: policies.Subject) -> list[Webhook]:
    if isinstance(deployed, Operator):
        found = [c for kind in deployed.kinds for c in live.objects.find(kind, deployed.name)]
        own = [each for each in found if goes_only_to(each, [deployed.service])]
        return [webhook for each in own for webhook in live.objects.webhooks_of[each]]
    now = live.now(deployed.resource)
    return (
        [each for each in live.objects.webhooks_of[now] if each.name == deployed.name]
        if now
        else []
    )


def _is_repaired(
    connection: Connection, release: Release, live: Live, webhook: Webhook, key: policies.Key
) -> bool:
    """A wrong CA, where the deploy starts an operator that registers the right one."""
    operator, deployed = policies.subjects(release)[key], policies.subjects(live.stored)[key]
    if not (isinstance(operator, Operator) and isinstance(deployed, Operator)):
        return False
    new, old = ((each.resource / "spec" / "replicas").integer(1) for each in (operator, deployed))
    if operator.container.profile.single_replica and new < old:
        return True
    from postrender.analysis import x509

    used = certificates.secrets_of(live.stored, deployed.workload, deployed.service.namespace)
    secrets = (Target(builtin.SECRETS, each.namespace, each.name) for each in used)
    chains = [
        held.chain
        for each in secrets
        for s in each.fetch(connection)
        for held in x509.serving_chains(s)
    ]
    trusted = x509.in_field(webhook.client / "caBundle")
    return bool(chains) and not any(x509.chains_to(chain, trusted) for chain in chains)
