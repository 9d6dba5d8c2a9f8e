"""Whose a cluster-wide object is, and whether a release can own what its operator registers."""

from collections.abc import Iterable

from postrender.analysis.certificates import server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.managers import owner_of
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import ServiceRef, service_of

SERVERS_NEEDS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
KEEP = "helm.sh/resource-policy"
# Helm then spares the live object in a rollback, and still deletes it on uninstall.
KEPT_FOR_ROLLBACK = {KEEP: "keep", "postrender/kept-for": "rollback"}


def goes_only_to(configuration: Resource, services: Iterable[ServiceRef]) -> bool:
    """Whether each of its webhooks goes to one of these Services, on any port."""
    own = {service[:2] for service in services}
    called = (service_of(each / "clientConfig") for each in (configuration / "webhooks").items())
    return all(service and service[:2] in own for service in called)


def is_foreign(found: Resource, owner: tuple[str, str]) -> bool:
    """Whether Helm's marks give the live object to another release."""
    return any(marked := owner_of(found)) and marked != owner


def other_holder(live: Live, kind: str, name: str, namespaces: Iterable[str]) -> str:
    """Who else holds that name. `namespaces` are those that this release's object would point at.

    Helm marks neither a hook nor an operator's registration, so only where they point tells.
    """
    for found in live.cluster.objects.find(kind, name):
        if is_foreign(found, live.owner):
            return "the release {} in {}".format(*owner_of(found))
        # Helm would delete one that this release owns and gives up, unless it is marked to stay.
        theirs = set() if any(owner_of(found)) and not found.annotation(KEEP) else pointed_at(found)
        if theirs and theirs.isdisjoint([*namespaces, live.owner[1]]):
            return f"an install in {min(theirs)}"
    return ""


def pointed_at(resource: Resource) -> set[str]:
    """The namespaces of a binding's subjects, or of a configuration's Services."""
    clients = [each / "clientConfig" / "service" for each in (resource / "webhooks").items()]
    return {each.as_str("namespace") for each in (*(resource / "subjects").items(), *clients)} - {
        ""
    }


def obstacle(release: Release, operator: Operator, kind: str, name: str) -> str:
    """Why the live release cannot come to own that configuration, as the end of a sentence."""
    if (live := release.live) is None or live.deployed.release.find(kind, name):
        return ""
    if kind in live.cluster.forbidden:
        return f"you may not read, create, patch and delete a {kind}"
    if kind not in live.cluster.kinds_read:
        is_registered = any(each.name == name for each in live.deployed.release.operators)
        return f"its {kind} could not be read" if is_registered else ""
    if holder := other_holder(live, kind, name, [operator.service.namespace]):
        return f"its {kind} belongs to {holder}"
    if not all(
        goes_only_to(found, [operator.service]) for found in live.cluster.objects.find(kind, name)
    ):
        return f"its {kind} calls another Service"
    return ""


def missing_configurations(release: Release, operator: Operator, name: str) -> list[Edit]:
    """The empty ones that the operator fills, so that an uninstall removes them."""
    live = release.live
    return [
        operator.empty_configuration(kind, name)
        for kind in operator.kinds
        if not release.find(kind, operator.name) and not obstacle(release, operator, kind, name)
        # Helm refuses an object that exists and is not marked as the release's.
        if not live or live.apply.may_write or not _is_unmarked(live, kind, name)
    ]


def _is_unmarked(live: Live, kind: str, name: str) -> bool:
    found = [] if live.deployed.release.find(kind, name) else live.cluster.objects.find(kind, name)
    return any(not any(owner_of(each)) for each in found)


def made_by_hooks(release: Release, stored: Release) -> list[Resource]:
    """Ordinary objects of the render that a hook or a certificate Job of `stored` has made."""
    hooked = {(r.kind, r.name) for r in stored.of_kind(*SERVERS_NEEDS) if hooks.is_hook(r)}
    if any(job.role == "creates" for job in stored.analysis(cert_jobs)):
        used = stored.analysis(server_secrets.serving_secrets)
        hooked |= {("Secret", secret.name) for secret in used if not secret.rendered}
    kinds = {kind for kind, _ in hooked}
    return [
        r
        for r in release.of_kind(*sorted(kinds))
        if (r.kind, r.name) in hooked and not hooks.is_hook(r)
    ]


def kubectl_names(kinds: tuple[str, ...], name: str) -> list[str]:
    return [f"{kind.lower()}/{name}" for kind in kinds]
