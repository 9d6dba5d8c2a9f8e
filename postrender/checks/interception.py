"""Finds webhooks whose outage would block the cluster, their own recovery or the first install."""

from collections.abc import Iterator

from postrender.analysis import cycles, lockout
from postrender.analysis.inventory import Inventory
from postrender.analysis.outcomes import Hazard, Problem
from postrender.analysis.release import Release
from postrender.kube import argo, hooks, kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Coverage, ServiceRef, Webhook
from postrender.kube.workloads import Workload
from postrender.results import Severity

_CLUSTER_SCOPED = "The rules include cluster-scoped objects, which no namespaceSelector leaves out."
_NARROW = (
    "Take these resources out of the webhook's rules, or require a label with an objectSelector."
)

SELF = Hazard(
    "blocks-own-pods",
    "error",
    "A fail-closed webhook intercepts what its own pods need to start.",
    cause="The webhook's selectors match its server's namespace and labels.",
    repair="Exclude the server's namespace. In a deadlock, doctor prints the command that "
    "breaks it.",
)
CYCLE = Hazard(
    "webhooks-block-each-other",
    "error",
    "Fail-closed webhooks intercept each other's pods.",
    cause="Each webhook excludes its server's namespace, but not those of the other servers.",
    repair="Have one of them exclude the others' namespaces. In a deadlock, doctor prints the "
    "command that breaks it.",
)
SCHEDULING = Hazard(
    "blocks-scheduling",
    "warning",
    "A fail-closed webhook intercepts the scheduling of every pod.",
    cause="The rules include pods/binding, and no namespace has to opt in.",
    repair="Require a label with the namespaceSelector, or let the webhook fail open.",
)
SYSTEM = Hazard(
    "blocks-kube-system",
    "warning",
    "A fail-closed webhook intercepts what kube-system runs on.",
    cause="No selector leaves kube-system out.",
    repair="Exclude kube-system by the label kubernetes.io/metadata.name.",
)
LEASES = Hazard(
    "blocks-leases",
    "warning",
    "A fail-closed webhook intercepts node or leader Leases.",
    cause="The rules include Leases in kube-node-lease or kube-system.",
    repair="Exclude both namespaces by the label kubernetes.io/metadata.name.",
)
NODES = Hazard(
    "blocks-nodes",
    "warning",
    "A fail-closed webhook intercepts Nodes or CertificateSigningRequests.",
    _CLUSTER_SCOPED,
    _NARROW,
)
REVIEWS = Hazard(
    "blocks-auth-reviews",
    "warning",
    "A fail-closed webhook intercepts TokenReviews or SubjectAccessReviews.",
    _CLUSTER_SCOPED,
    _NARROW,
)
RBAC = Hazard(
    "blocks-cluster-rbac",
    "warning",
    "A fail-closed webhook intercepts ClusterRoles or their bindings.",
    _CLUSTER_SCOPED,
    _NARROW,
)
BOOTSTRAP = Hazard(
    "blocks-cluster-objects",
    "warning",
    "A fail-closed webhook intercepts CRDs, APIServices, PriorityClasses or the kube-system "
    "Namespace.",
    _CLUSTER_SCOPED,
    _NARROW,
)
DEFAULT = Hazard(
    "blocks-default-services",
    "warning",
    "A fail-closed webhook intercepts Services or Endpoints in default.",
    cause="The API server keeps its own Service in the namespace default.",
    repair="Exclude default, or require a label with an objectSelector.",
)
SLOW_LEASES = Hazard(
    "slow-on-leases",
    "warning",
    "A timeout over 3 s applies to kube-system Leases, even with Ignore.",
    cause="Controllers must renew their Lease within seconds.",
    repair="Set timeoutSeconds to 3 or less, or exclude kube-system.",
)
TOUCHES = Hazard(
    "intercepts-system",
    "info",
    "A webhook intercepts system objects, though an outage would not stop the cluster.",
    cause="No selector leaves out the system's namespaces or the server's own.",
    repair="Exclude them by the label kubernetes.io/metadata.name.",
)

FIRST_INSTALL = Hazard(
    "first-install-blocked",
    "warning",
    "The release holds an object that its own fail-closed webhook intercepts.",
    cause="Helm 4 registers the webhook before it creates custom resources, when no server is up "
    "yet.",
    repair="Deploy with `postrender helm`, which finishes the install once the webhook answers. "
    "Otherwise move the object to a release of its own.",
)

SAME_WAVE = Hazard(
    "synced-with-its-webhook",
    "warning",
    "An object is synced in the same wave as the server that must admit it.",
    cause="Argo CD applies a whole wave without waiting, so the webhook may not answer yet.",
    repair="Set syncPolicy.retry in the Application, so that a failed sync is tried again, and "
    "silence this. Or give the object a later argocd.argoproj.io/sync-wave yourself.",
)
HAZARDS = (
    SELF,
    CYCLE,
    SCHEDULING,
    SYSTEM,
    LEASES,
    NODES,
    REVIEWS,
    RBAC,
    BOOTSTRAP,
    DEFAULT,
    SLOW_LEASES,
    TOUCHES,
    FIRST_INSTALL,
    SAME_WAVE,
)

# By intercepted resource: the hazard, and what happens while the webhook is down.
_CONTROL_PLANE = {
    "nodes": (NODES, "nodes cannot join or report"),
    "nodes/status": (NODES, "nodes cannot join or report"),
    "certificatesigningrequests": (NODES, "nodes cannot join or report"),
    "tokenreviews": (REVIEWS, "delegated authentication and authorisation can fail"),
    "subjectaccessreviews": (REVIEWS, "delegated authentication and authorisation can fail"),
    "clusterroles": (RBAC, "a restarting API server cannot reconcile its roles"),
    "clusterrolebindings": (RBAC, "a restarting API server cannot reconcile its roles"),
}
# What has to be written to create or repair a workload, as pairs of API group and resource.
_ESSENTIAL_RESOURCES = (
    *(
        ("", name)
        for name in ("pods", "secrets", "configmaps", "serviceaccounts", "services", "endpoints")
    ),
    *(("apps", name) for name in ("deployments", "replicasets", "daemonsets", "statefulsets")),
    ("", "pods/binding"),
    ("", "pods/status"),
    ("", "serviceaccounts/token"),
    ("discovery.k8s.io", "endpointslices"),
    ("rbac.authorization.k8s.io", "roles"),
    ("rbac.authorization.k8s.io", "rolebindings"),
)
_EXCLUDE = "Exclude {} with a namespaceSelector on kubernetes.io/metadata.name."


def of_webhook(release: Release, webhook: Webhook) -> Iterator[Problem]:
    """Reports what an outage of one webhook would block or slow down, and any cycle it is in.

    A webhook that fails open or has `matchConditions` gets only the note `intercepts-system` in
    place of the findings about what it would block.
    """
    coverage, servers = webhook.coverage, release.backends_of(webhook.service)
    blocks = list(_outage_effects(release, coverage, webhook.field))
    blocks += _deadlock(release, coverage, webhook.field, webhook.service, servers)
    # CEL conditions cannot be judged from here, and are a common way to make these exclusions.
    if webhook.fails_closed and not (webhook.field / "matchConditions").items() and blocks:
        yield from blocks
    elif blocks or any(lockout.system_lockouts(release, coverage)):
        message = "Requests for system objects, or for its own pods, wait for this webhook."
        yield TOUCHES.at(
            webhook.field, message, _EXCLUDE.format("kube-system and its own namespace")
        )
    if cycle := release.analysis(cycles.existing).get(webhook):
        names = ", ".join(f"{each.namespace}/{each.name}" for each in cycle.members)
        yield CYCLE.at(
            webhook.field,
            f"The webhooks behind {names} block each other's pods. Once all are down, none starts.",
            _EXCLUDE.format("the other servers' namespaces, in one of them,"),
        )
    yield from _slow_leases(release, webhook)


def find(release: Release) -> Iterator[Problem]:
    """Reports what each rendered or self-registered webhook would block.

    A self-registered webhook counts only if it fails closed and has a namespace selector.
    """
    for webhook in release.webhooks:
        yield from of_webhook(release, webhook)
        yield from _blocked_on_first_install(release, webhook)
    for operator in release.operators:
        if operator.fails_closed and operator.namespace_selector_flag.value:
            place, coverage = operator.namespace_selector_flag.field, operator.coverage
            yield from _outage_effects(release, coverage, place)
            yield from _deadlock(release, coverage, place, operator.service, [operator.workload])


def _blocked_on_first_install(release: Release, webhook: Webhook) -> Iterator[Problem]:
    """Reports the release's objects that are applied after the webhook, before its server is up.

    It looks only at a fail-closed webhook without `matchConditions` whose server is in the render.
    If the webhook configuration is a hook, it has to be a pre-install one. Except under Argo CD,
    only the first such object is named.
    """
    configuration = webhook.resource
    is_early = "pre-install" in hooks.events(configuration)
    if not webhook.fails_closed or (webhook.field / "matchConditions").items():
        return
    if (hooks.is_hook(configuration) and not is_early) or not release.backends_of(webhook.service):
        return

    def intercepted(*, custom_only: bool) -> Iterator[Resource]:
        """The release's objects whose creation the webhook intercepts."""
        inventory = release.analysis(Inventory)
        found = inventory.intercepted(webhook.coverage, ("CREATE",), custom_only=custom_only)
        # A workload's pods are left out, since its controller tries again.
        return (entry.resource for entry in found if not entry.is_workloads_pod)

    # Helm 4 applies webhook configurations after the built-in kinds, and before custom ones.
    ordinary = (each for each in intercepted(custom_only=not is_early) if not hooks.is_hook(each))
    if release.host.has_sync_waves:
        yield from _synced_too_early(release, webhook, ordinary)
        return
    # `postrender helm` finishes such an install itself, so there it is only advice.
    severity: Severity | None = "info" if release.live else None
    if blocked_object := next(ordinary, None):
        yield FIRST_INSTALL.at(
            webhook.field,
            f"The release holds {blocked_object.title}, which its own fail-closed webhook "
            "intercepts. A first install fails if that is applied before the server is up, as it "
            "is on Helm 4.",
        )._replace(severity_override=severity)
    elif release.host.runs_hooks and release.analysis(_has_post_install_hooks):
        late = (
            each for each in intercepted(custom_only=False) if "post-install" in hooks.events(each)
        )
        if blocked_object := next(late, None):
            yield FIRST_INSTALL.at(
                webhook.field,
                f"The release's own fail-closed webhook intercepts the post-install hook "
                f"{blocked_object.title}. Without --wait, Helm creates it before the server is up, "
                "and the install fails.",
                "Install with --wait.",
            )._replace(severity_override=severity)


def _has_post_install_hooks(release: Release) -> bool:
    candidates = (each for each in release.resources if each.kind != kinds.CRD)
    return any(hooks.is_hook(each) and "post-install" in hooks.events(each) for each in candidates)


def _synced_too_early(
    release: Release, webhook: Webhook, intercepted: Iterator[Resource]
) -> Iterator[Problem]:
    """Reports intercepted objects that Argo CD syncs before the webhook's server is healthy.

    Argo CD waits for a healthy server only between waves.
    """
    webhook_wave = argo.wave(webhook.resource)
    server_waves = (argo.wave(server.resource) for server in release.backends_of(webhook.service))
    ready_wave = max(webhook_wave, *server_waves)
    for resource in intercepted:
        if webhook_wave <= argo.wave(resource) <= ready_wave:
            yield SAME_WAVE.at(
                resource.annotation(argo.SYNC_WAVE),
                "The app's own fail-closed webhook intercepts this object, and Argo CD does not "
                "wait for the webhook's server before it applies it. A first sync can fail.",
            )


def _deadlock(
    release: Release,
    coverage: Coverage,
    field: Field,
    service: ServiceRef | None,
    servers: list[Workload],
) -> Iterator[Problem]:
    """Reports a webhook that intercepts what its server needs in order to start."""
    if blocked := next(lockout.server_pod_lockouts(release, coverage, service, servers), None):
        message = (
            f"Once its server is down, the webhook blocks {blocked.what}, so it cannot come back."
        )
        yield SELF.at(field, message, _EXCLUDE.format("the server's namespace"))


def _outage_effects(release: Release, coverage: Coverage, field: Field) -> Iterator[Problem]:
    """Reports each part of the cluster that would stop while a fail-closed webhook is down."""

    def outage(hazard: Hazard, consequence: str, remedy: str) -> Problem:
        return hazard.at(field, f"While the webhook is down, {consequence}.", remedy)

    in_system = lockout.reaches(release, coverage, "kube-system")
    if in_system and any(coverage.intercepts(*resource) for resource in _ESSENTIAL_RESOURCES):
        yield outage(
            SYSTEM,
            "workloads in kube-system cannot be created or repaired",
            _EXCLUDE.format("kube-system"),
        )
    reaches_leases = in_system or lockout.reaches(release, coverage, "kube-node-lease")
    if reaches_leases and _intercepts_leases(coverage):
        remedy = _EXCLUDE.format("kube-node-lease and kube-system")
        yield outage(LEASES, "nodes turn NotReady and controllers lose their leadership", remedy)
    opts_in = any(
        term.operator in ("In", "Exists") for term in coverage.namespaces + coverage.objects
    )
    if not (in_system or opts_in) and coverage.intercepts("", "pods/binding", ("CREATE",)):
        consequence = "no pod is scheduled, the network's and the storage's included"
        yield outage(SCHEDULING, consequence, SCHEDULING.repair)
    for blocked in lockout.control_plane_lockouts(coverage):
        default = (
            BOOTSTRAP,
            "the control plane cannot update the cluster-wide objects it relies on",
        )
        yield outage(*_CONTROL_PLANE.get(blocked.what, default), _NARROW)
    if in_system and coverage.intercepts("", "namespaces", namespaced=False):
        yield outage(
            BOOTSTRAP, "the kube-system Namespace cannot be updated", _EXCLUDE.format("kube-system")
        )
    if lockout.reaches(release, coverage, "default") and any(
        coverage.intercepts("", resource) for resource in ("services", "endpoints")
    ):
        yield outage(
            DEFAULT,
            "the API server cannot repair its own Service in default",
            _EXCLUDE.format("default"),
        )


def _intercepts_leases(coverage: Coverage) -> bool:
    return coverage.intercepts("coordination.k8s.io", "leases")


def _slow_leases(release: Release, webhook: Webhook) -> Iterator[Problem]:
    """Reports a timeout that is long enough to make kube-system's controllers lose their Leases."""
    timeout = webhook.field / "timeoutSeconds"
    if (
        webhook.timeout > 3
        and _intercepts_leases(webhook.coverage)
        and lockout.reaches(release, webhook.coverage, "kube-system")
    ):
        yield SLOW_LEASES.at(
            timeout,
            "If the webhook hangs, controllers in kube-system miss their Lease renewal and "
            "restart, whatever the policy.",
        )
