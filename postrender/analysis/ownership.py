"""Who owns a cluster-scoped object, and whether a release can adopt what its operator registers."""

from collections.abc import Iterable

from postrender.analysis import deployed
from postrender.analysis.certificates import server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.managers import ReleaseRef, owner_of
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import ServiceRef, service_of

# The kinds that a webhook's server needs in order to use the API.
RBAC_KINDS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
KEEP = "helm.sh/resource-policy"
# With these, Helm spares the live object in a rollback, and still deletes it on uninstall.
KEPT_FOR_ROLLBACK = {KEEP: "keep", "postrender/kept-for": "rollback"}


def calls_only(configuration: Resource, services: Iterable[ServiceRef]) -> bool:
    """Whether every webhook of a configuration calls one of these Services, on any port.

    It is true for a configuration with no webhooks, and false if one is called by URL.
    """
    allowed = {service.without_port for service in services}
    called = (
        service_of(webhook / "clientConfig") for webhook in (configuration / "webhooks").items()
    )
    return all(service and service.without_port in allowed for service in called)


def is_foreign(found: Resource, owner: ReleaseRef) -> bool:
    """Whether Helm's ownership annotations give a live object to another release."""
    return _has_helm_owner(found) and owner_of(found) != owner


def _has_helm_owner(found: Resource) -> bool:
    """Whether a live object has either of Helm's ownership annotations."""
    owner = owner_of(found)
    return bool(owner.name or owner.namespace)


def other_owner(live: Live, kind: str, name: str, namespaces: Iterable[str]) -> str:
    """The other release or install that has an object of this name, as a phrase, or "".

    `namespaces` are those that this release's object would point at. Helm annotates neither a hook
    nor what an operator registers, so only the namespaces that those point at show their owner.
    """
    for found in live.cluster.objects.find(kind, name):
        if is_foreign(found, live.owner):
            owner = owner_of(found)
            return f"the release {owner.name} in {owner.namespace}"
        # Helm would delete one that this release owns and gives up, unless it is marked to stay.
        if _has_helm_owner(found) and not found.annotation(KEEP):
            continue
        targets = referenced_namespaces(found)
        if targets and targets.isdisjoint([*namespaces, live.owner.namespace]):
            return f"an install in {min(targets)}"
    return ""


def referenced_namespaces(resource: Resource) -> set[str]:
    """The namespaces of a binding's subjects, or of a configuration's Services."""
    webhooks = (resource / "webhooks").items()
    services = [webhook / "clientConfig" / "service" for webhook in webhooks]
    references = [*(resource / "subjects").items(), *services]
    return {reference.as_str("namespace") for reference in references} - {""}


def adoption_obstacle(release: Release, operator: Operator, kind: str, name: str) -> str:
    """Why the release cannot adopt an operator's webhook configuration, as a phrase, or ""."""
    if (live := release.live) is None or live.deployed.release.find(kind, name):
        return ""
    if kind in live.cluster.forbidden:
        return f"you may not read, create, patch and delete a {kind}"
    if kind not in live.cluster.kinds_read:
        return f"its {kind} could not be read" if deployed.is_registered(release, name) else ""
    if holder := other_owner(live, kind, name, [operator.service.namespace]):
        return f"its {kind} belongs to {holder}"
    if not all(
        calls_only(found, [operator.service]) for found in live.cluster.objects.find(kind, name)
    ):
        return f"its {kind} calls another Service"
    return ""


def missing_configurations(release: Release, operator: Operator, name: str) -> list[Edit]:
    """The edits that add the empty webhook configurations which an operator fills in.

    The release then owns them, so an uninstall removes them. One is left out if the chart renders
    it, or the release cannot adopt it, or adopting it needs a write that this render may not make.
    """
    live = release.live
    return [
        operator.empty_configuration(kind, name)
        for kind in operator.kinds
        if not release.find(kind, operator.configuration_name)
        and not adoption_obstacle(release, operator, kind, name)
        # Helm refuses an object that exists and lacks its ownership annotations.
        if not live or live.apply.may_write or not _exists_without_owner(live, kind, name)
    ]


def _exists_without_owner(live: Live, kind: str, name: str) -> bool:
    """Whether the cluster has the object, outside the release and with no Helm owner."""
    found = [] if live.deployed.release.find(kind, name) else live.cluster.objects.find(kind, name)
    return not all(map(_has_helm_owner, found))


def made_by_hooks(release: Release, stored: Release) -> list[Resource]:
    """The render's ordinary objects that a hook of the `stored` revision made earlier.

    They are the ServiceAccounts, roles and bindings that were hooks there. If that revision has a
    Job that creates a certificate, its servers' Secrets that it did not render count too.
    """
    hook_made = {
        (resource.kind, resource.name)
        for resource in stored.of_kind(*RBAC_KINDS)
        if hooks.is_hook(resource)
    }
    if any(job.role == "creates" for job in stored.analysis(cert_jobs)):
        secrets = stored.analysis(server_secrets.serving_secrets)
        hook_made |= {("Secret", secret.name) for secret in secrets if not secret.objects}
    kinds = {kind for kind, _ in hook_made}
    return [
        resource
        for resource in release.of_kind(*sorted(kinds))
        if (resource.kind, resource.name) in hook_made and not hooks.is_hook(resource)
    ]


def kubectl_names(kinds: tuple[str, ...], name: str) -> list[str]:
    """A name as kubectl takes it for each of the kinds: `kind/name`."""
    return [f"{kind.lower()}/{name}" for kind in kinds]
