"""Replaces an operator's pods when the live cluster shows that their registration is out of date.

An operator registers its CA only at start. If its Secret was replaced since, calls work until the
pod reloads the certificate, and fail from then on. A probe cannot see that coming.
"""

from collections.abc import Iterator

from postrender.analysis import deployed, ownership, restarts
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
    """Restarts the operator if what its running pod has registered is missing or out of date."""
    live = release.live
    if live is None or kinds.MUTATING not in live.cluster.kinds_read:
        return
    running = deployed.same_operator(release, operator)
    if running and (reason := staleness(live, running, operator)):
        edits = restarts.restart(operator.workload, "registration", live.apply.started)
        yield Fix(STALE, operator.resource.root, reason, edits)


def staleness(live: Live, running: Operator, operator: Operator) -> str:
    """Why the `running` operator's registration needs a new pod, or "" if it does not."""
    replicas_now, replicas_after = running.workload.replicas, operator.workload.replicas
    if not (replicas_now and replicas_after):
        return ""
    found = live.cluster.objects.find(kinds.MUTATING, running.configuration_name)
    if not all(ownership.calls_only(each, [running.service]) for each in found):
        return ""
    webhooks = [webhook for each in found for webhook in live.cluster.objects.webhooks_of[each]]
    if not webhooks:
        # Where the release owns the configuration, the rule live-release sees to this.
        is_owned = bool(live.deployed.release.find(kinds.MUTATING, running.configuration_name))
        return "" if is_owned else "the running pod's webhook was not registered"
    if operator.container.profile.single_replica and replicas_after < replicas_now:
        return "the replica that stays may not be the one whose CA is registered"
    # Slow to import, and needed only here.
    from postrender.analysis.certificates import x509

    secrets = server_secrets.secrets_of(
        live.deployed.release, running.workload, running.service.namespace
    )
    chains = [
        serving.chain
        for each in secrets
        for secret in live.cluster.objects.find("Secret", each.name, each.namespace)
        for serving in x509.serving_chains(secret)
    ]
    trusted = x509.in_field(webhooks[0].client / "caBundle")
    if chains and not any(x509.chains_to(chain, trusted) for chain in chains):
        return "the running pod had registered an older certificate than its Secret holds"
    return ""
