"""Replaces an operator's pods when the live cluster shows that their registration is out of date.

An operator registers its CA only at start. If its Secret was replaced since, calls work until the
pod reloads the certificate, and fail from then on. A probe cannot see that coming.
"""

from collections.abc import Iterator

from postrender.analysis import ownership, restarts
from postrender.analysis.certificates import server_secrets
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.kube import kinds

STALE = Hazard(
    "operator-restarted",
    "warning",
    "The running operator's registration is missing, or older than its certificate.",
    cause="Its Secret was replaced, or its webhook configuration deleted, after the pod started.",
    check="Run `postrender doctor -n NAMESPACE`.",
    repair="Deploy with `postrender helm`, which replaces the pod, or restart the operator.",
)
HAZARDS = (STALE,)


def replace(release: Release, operator: Operator) -> Iterator[Outcome]:
    live = release.live
    if live is None or kinds.MUTATING not in live.cluster.kinds_read:
        return
    before = live.in_deployed(operator.resource)
    deployed = next(
        (each for each in live.deployed.release.operators if each.resource is before), None
    )
    if deployed and (reason := staleness(live, deployed, operator)):
        edits = restarts.restart(operator.workload, "registration", live.apply.started)
        yield Fix(STALE, operator.resource.root, reason, edits)


def staleness(live: Live, deployed: Operator, operator: Operator) -> str:
    """Why only a new pod can put the registration right, or nothing."""
    if not (_replicas(deployed) and _replicas(operator)):
        return ""
    found = live.cluster.objects.find(kinds.MUTATING, deployed.name)
    if not all(ownership.goes_only_to(each, [deployed.service]) for each in found):
        return ""
    webhooks = [webhook for each in found for webhook in live.cluster.objects.webhooks_of[each]]
    if not webhooks:
        # Where the release owns the configuration, the rule live-release sees to this.
        is_owned = bool(live.deployed.release.find(kinds.MUTATING, deployed.name))
        return "" if is_owned else "the running pod's webhook was not registered"
    if operator.container.profile.single_replica and _replicas(operator) < _replicas(deployed):
        return "the replica that stays may not be the one whose CA is registered"
    # Slow to import, and needed only here.
    from postrender.analysis.certificates import x509

    used = server_secrets.secrets_of(
        live.deployed.release, deployed.workload, deployed.service.namespace
    )
    chains = [
        held.chain
        for each in used
        for secret in live.cluster.objects.find("Secret", each.name, each.namespace)
        for held in x509.serving_chains(secret)
    ]
    trusted = x509.in_field(webhooks[0].client / "caBundle")
    if chains and not any(x509.chains_to(chain, trusted) for chain in chains):
        return "the running pod had registered an older certificate than its Secret holds"
    return ""


def _replicas(operator: Operator) -> int:
    return (operator.resource / "spec" / "replicas").integer(1)
