"""Goes through a cluster's webhooks and operators, and names what is wrong with each."""

from collections.abc import Iterator

from postrender.analysis import lockout
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Problem
from postrender.checks import interception, live, servers
from postrender.cluster.connection import connect
from postrender.cluster.kubectl import Kubectl, Unreadable
from postrender.cluster.snapshot import LiveResource, Snapshot
from postrender.doctor.trust import Trust
from postrender.engine.run import finding_for
from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.kube import kinds
from postrender.kube.webhooks import ServiceRef, Webhook, port_of
from postrender.profiles import Profiles
from postrender.results import Finding, grouped
from postrender.rules.fail_closed import failure_policy


def examine(kubectl: Kubectl, settings: Settings, *, probe: bool) -> tuple[list[Finding], int]:
    """The findings, and how many webhooks were looked at."""
    try:
        with connect(kubectl):
            pass
    except Unreadable as error:
        raise HostError(f"cannot reach the cluster: {error}") from None
    snapshot = Snapshot(kubectl, settings.namespace, Profiles(settings.profiles))
    problems = _problems(snapshot, probe)
    return grouped([f for problem in problems for f in finding_for(problem, "", settings)]), len(
        snapshot.webhooks()
    )


def _problems(snapshot: Snapshot, probe: bool) -> Iterator[Problem]:
    for query, cause in snapshot.unread.items():
        metadata = {"name": query.name or "*", "namespace": query.namespace}
        place = LiveResource({"kind": query.resource.partition(".")[0], "metadata": metadata}).root
        yield live.UNCHECKED.at(
            place,
            f"Could not check {query.resource}: {cause}.",
            "Run again as a user who may read them.",
        )
    routes = set()
    for webhook in snapshot.webhooks():
        yield from _policy(snapshot, webhook)
        unserved = list(_service(snapshot, webhook, webhook.service)) if webhook.service else []
        unserved += _superseded(snapshot, webhook)
        yield from unserved
        host = (webhook.client / "url").text().split("/")[:3]
        route = (webhook.resource, webhook.service, *host, (webhook.client / "caBundle").text())
        if route not in routes and not any(problem.hazard is live.ORPHAN for problem in unserved):
            routes.add(route)
            yield from Trust(snapshot, webhook, probe=probe).problems()
    for operator in snapshot.release.operators:
        if (operator.resource / "spec" / "replicas").value != 0 and "$(" not in operator.name:
            yield from _registration(snapshot, operator)


def _policy(snapshot: Snapshot, webhook: Webhook) -> Iterator[Problem]:
    release = snapshot.release
    yield from interception.of_webhook(release, webhook)
    if webhook.fails_closed or webhook.coverage.only_deletes:
        return
    if snapshot.registrars(webhook):
        remedy = "Upgrade through postrender: its rule fail-on-error repairs this."
    elif any(lockout.system(release, webhook.coverage)):
        remedy = (
            "Upgrade through postrender with failure-policy.policy=Fail, which also excludes "
            "the system namespaces."
        )
    else:
        remedy = "Upgrade through postrender: its rule failure-policy repairs this."
    message = (
        "The webhook fails open: whenever a call fails, the object is admitted unchanged and "
        "nothing reports it."
    )
    yield failure_policy.OPEN.at(webhook.field / "failurePolicy", message, remedy)


def _service(snapshot: Snapshot, webhook: Webhook, service: ServiceRef) -> Iterator[Problem]:
    release, place = snapshot.release, webhook.client / "service"
    if not snapshot.was_read("services", service.namespace):
        return
    found = release.find("Service", service.name, service.namespace)
    title = f"{service.namespace}/{service.name}"
    if not found:
        message = f"The Service {title} does not exist, so every call fails."
        yield live.NO_SERVICE.at(place, message, "Install or upgrade the release that provides it.")
    elif (found[0] / "spec" / "type").text() == "ExternalName":
        return
    elif port_of(found[0], service.port) is None:
        message = f"The Service {title} has no port {service.port}, so every call fails."
        yield servers.PORT.at(place, message, "Make the Service's port and the webhook's agree.")
        return
    elif snapshot.was_read("endpointslices", service.namespace) and not _has_ready_endpoint(
        snapshot, service
    ):
        message = f"The Service {title} has no ready endpoint, so every call fails."
        yield live.NO_ENDPOINTS.at(
            place, message, f"See why with: kubectl -n {service.namespace} describe pods"
        )
    else:
        return
    still_wanted = release.behind(service) or snapshot.registrars(webhook)
    if webhook.fails_closed and not still_wanted and snapshot.knows_workloads(service.namespace):
        yield live.ORPHAN.at(
            webhook.resource.root,
            "The webhook fails closed and nothing is left to serve it, so every request that it "
            "matches is rejected.",
            "If its release is gone, run: kubectl delete",
        ).step(f"{webhook.resource.kind.lower()}/{webhook.resource.name}")


def _superseded(snapshot: Snapshot, webhook: Webhook) -> Iterator[Problem]:
    """What an operator registered under an earlier name, and will never update again."""
    operators, resource = snapshot.release.operators, webhook.resource
    if not webhook.fails_closed or not webhook.service or snapshot.registrars(webhook):
        return
    if any(
        op.service[:2] == webhook.service[:2] and op.original_name == resource.name
        for op in operators
    ):
        yield live.ORPHAN.at(
            resource.root,
            "The operator now registers another name. This one fails closed, and will reject "
            "requests once its CA is stale.",
            "Run: kubectl delete",
        ).step(f"{resource.kind.lower()}/{resource.name}")


def _has_ready_endpoint(snapshot: Snapshot, service: ServiceRef) -> bool:
    return any(
        (endpoint / "conditions" / "ready").value is not False
        for part in snapshot.release.of_kind("EndpointSlice")
        if (part.namespace, part.labels.get("kubernetes.io/service-name")) == service[:2]
        for endpoint in (part / "endpoints").items()
    )


def _registration(snapshot: Snapshot, operator: Operator) -> Iterator[Problem]:
    release, place = snapshot.release, operator.name_flag.field
    for kind in operator.kinds:
        webhooks = [
            w for found in release.find(kind, operator.name) for w in release.webhooks_of[found]
        ]
        if not webhooks and snapshot.was_read(kinds.plural(kind)):
            yield live.UNREGISTERED.at(
                place,
                f"The operator's {kind} {operator.name} is missing or empty, so objects are "
                "admitted unchanged.",
                "Restart the operator, which registers it again. The rule fail-on-error stops "
                "an old pod from removing it.",
            )
        for other in {w.service.namespace for w in webhooks if w.service} - {
            operator.service.namespace
        }:
            yield live.TAKEN.at(
                place,
                f"The operator's {kind} {operator.name} points at the install in {other}, so "
                "this one is never called.",
                "Upgrade both installs through postrender: its rule unique-names repairs this.",
            )
