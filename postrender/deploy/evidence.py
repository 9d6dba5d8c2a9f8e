"""Finds out whether a running webhook works, before a deploy sets failurePolicy: Fail on it."""

from collections.abc import Iterable
from contextlib import suppress

from postrender.analysis import failure_policies
from postrender.analysis.certificates import server_secrets
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.ownership import calls_only
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.connection import Connection
from postrender.cluster.kubectl import ApiError
from postrender.cluster.probe import ProbeResult, probe
from postrender.cluster.reader import ObjectRef
from postrender.kube import kinds
from postrender.kube.resource import Resource
from postrender.kube.webhooks import AdmissionWebhook, ServiceRef, Webhook, WebhookKey
from postrender.kube.workloads import Workload
from postrender.rules.fail_closed import stale_pods

# A webhook that fails only now and then is what failing closed is for.
_PROBES_BEFORE_GIVING_UP = 3


def unproven(connection: Connection, release: Release, live: Live) -> dict[WebhookKey, str]:
    """The running webhooks that this render would set to Fail, with no sign that calls will work.

    Each comes with the reason, as a clause. A webhook is left out if the deployed revision lacks
    it, if its admission policy is in the cluster already, or if this deploy repairs its
    registration.
    """
    deployed = failure_policies.webhooks_by_key(live.deployed.release)
    wanted = [
        key
        for key, webhook in failure_policies.newly_fail_closed(release).items()
        if key in deployed and not _has_live_policy(connection, webhook)
    ]
    if not live.cluster.kinds_read.issuperset(kinds.CONFIGURATIONS):
        return dict.fromkeys(wanted, _unknown("the webhook configurations cannot be read"))
    running = {
        webhook: key
        for key in wanted
        for webhook in _live_webhooks(live, deployed[key])
        if not webhook.fails_closed
    }
    reasons = {}
    for webhook, result in _probes_not_passed(connection, list(running), live).items():
        key = running[webhook]
        try:
            if result.state == "failed":
                reason = _failing(result.detail)
            else:
                reason = _doubt_without_probe(connection, live, webhook, result.detail)
            if reason and not _is_repaired(release, live, key):
                reasons[key] = reason
        except ApiError as error:
            known = _failing(result.detail) if result.state == "failed" else ""
            reasons[key] = known or _unknown(f"{result.detail}; {error}")
    return reasons


def warnings(release: Release, live: Live) -> list[str]:
    """One line for each rendered webhook that stays at Ignore for want of evidence."""
    return [
        f"warning: the webhook {name} stays at failurePolicy: Ignore, because {reason}. The next "
        "deploy sets Fail if calls are seen to work by then. Check with: "
        + release.host.doctor_command(release.namespace)
        for (configuration, name), reason in live.cluster.unproven.items()
        if name and (configuration, name) in failure_policies.failing_open(release)
    ]


def _has_live_policy(connection: Connection, webhook: AdmissionWebhook) -> bool:
    """Whether the operator's admission policy is in the cluster already, from a failed deploy.

    It rejects pods whether or not this deploy goes on, and this deploy may be the repair.
    """
    if isinstance(webhook, Operator) and webhook.admission_policy:
        with suppress(ApiError):
            policy = ObjectRef(builtin.ADMISSION_POLICIES, "", webhook.admission_policy)
            return bool(policy.fetch(connection))
    return False


def _failing(cause: str) -> str:
    return f"calls to it fail today ({cause})"


def _unknown(cause: str) -> str:
    return f"postrender could not check that calls to it work ({cause})"


def _probes_not_passed(
    connection: Connection, webhooks: list[Webhook], live: Live
) -> dict[Webhook, ProbeResult]:
    """Probes the webhooks, the failing ones again, and returns the results that are no pass."""
    results: dict[Webhook, ProbeResult] = {}
    for _ in range(_PROBES_BEFORE_GIVING_UP):
        for webhook, result in probe(connection, webhooks, live.cluster.objects.webhooks).items():
            # A later probe that cannot tell does not outweigh one that has failed.
            if webhook not in results or result.state != "unchecked":
                results[webhook] = result
        webhooks = [each for each in webhooks if results[each].state == "failed"]
    return {webhook: result for webhook, result in results.items() if result.state != "passed"}


def _doubt_without_probe(connection: Connection, live: Live, webhook: Webhook, why: str) -> str:
    """The reason to doubt a webhook that cannot be probed, or an empty string.

    There is no doubt if its Service has a ready endpoint, and its caBundle trusts an unexpired
    certificate for that Service in the server's Secrets. `why` says why it cannot be probed.
    """
    from postrender.analysis.certificates import x509

    if webhook.service is None:
        return _unknown(why)
    secrets = serving_secrets(connection, live.deployed.release, webhook.service)
    chains = [serving.chain for secret in secrets for serving in x509.serving_chains(secret)]
    if not _has_ready_endpoint(connection, webhook.service):
        return _unknown(f"{why}; its Service has no ready endpoint")
    if not chains:
        return _unknown(f"{why}; no Secret shows its certificate")
    trusted = x509.in_field(webhook.client / "caBundle")
    is_trusted = any(
        x509.is_for(chain[0], webhook.service.host) and not any(map(x509.has_expired, path))
        for chain in chains
        for path in x509.paths(chain, trusted)
    )
    return "" if is_trusted else _failing("its caBundle does not vouch for its certificate")


def _has_ready_endpoint(connection: Connection, service: ServiceRef) -> bool:
    labels = f"kubernetes.io/service-name={service.name}"
    slices = connection.each(builtin.ENDPOINT_SLICES, service.namespace, labels=labels)
    endpoints = (endpoint for each in slices for endpoint in each.get("endpoints") or ())
    # Kubernetes reads an absent condition as ready.
    return any(each.get("conditions", {}).get("ready") is not False for each in endpoints)


def servers_of(release: Release, service: ServiceRef) -> list[Workload]:
    """The workloads behind a Service, and the operators whose flags name it."""
    return [*release.backends_of(service), *release.operator_workloads_of(service)]


def serving_secrets(
    connection: Connection, release: Release, service: ServiceRef
) -> list[Resource]:
    """The live Secrets that hold the certificate of the release's server behind a Service."""
    targets = dict.fromkeys(
        ObjectRef(builtin.SECRETS, used.namespace, used.name)
        for server in servers_of(release, service)
        for used in server_secrets.secrets_of(release, server, service.namespace)
    )
    return [secret for target in targets for secret in target.fetch(connection)]


def _live_webhooks(live: Live, deployed: AdmissionWebhook) -> Iterable[Webhook]:
    """The entries that the cluster has for a webhook or an operator of the deployed revision."""
    if isinstance(deployed, Operator):
        found = [
            c
            for kind in deployed.kinds
            for c in live.cluster.objects.find(kind, deployed.configuration_name)
        ]
        registrations = [each for each in found if calls_only(each, [deployed.service])]
        return [
            webhook for each in registrations for webhook in live.cluster.objects.webhooks_of[each]
        ]
    if (in_cluster := live.in_cluster(deployed.resource)) is None:
        return []
    return [
        each
        for each in live.cluster.objects.webhooks_of[in_cluster]
        if each.name == deployed.key.webhook
    ]


def _is_repaired(release: Release, live: Live, key: WebhookKey) -> bool:
    """Whether the webhook is an operator's, with a stale registration that a new pod repairs.

    `stale_pods.staleness` has the cases, such as a wrong CA or no registered webhook at all.
    """
    operator, deployed = (
        failure_policies.webhooks_by_key(release)[key],
        failure_policies.webhooks_by_key(live.deployed.release)[key],
    )
    if not (isinstance(operator, Operator) and isinstance(deployed, Operator)):
        return False
    return bool(stale_pods.staleness(live, deployed, operator))
