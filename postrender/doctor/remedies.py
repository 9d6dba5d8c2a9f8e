"""Remedies that restart a server or renew its certificate."""

from collections.abc import Collection

from postrender.analysis.certificates import origin, placeholders, x509
from postrender.analysis.certificates.issuance import INJECT_FROM, INJECT_FROM_SECRET
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import readiness
from postrender.doctor.commands import DEPLOY, in_order, run
from postrender.kube import hooks, managers
from postrender.kube.webhooks import same_field
from postrender.kube.workloads import Workload

_AUTOMATIC_RENEWAL = (
    " To have it renewed and registered with no person, deploy with "
    "`--option cert-manager.enabled=true --option self-heal.enabled=true`."
)


def restart(snapshot: Snapshot, servers: list[Workload]) -> str:
    """The step that restarts the servers with `kubectl rollout restart`."""
    controllers = [each for each in servers if each.resource.kind != "Pod"]
    if not controllers:
        return "restart the server"
    targets = dict.fromkeys(target_of(each.resource) for each in controllers)
    return run(snapshot, "rollout", "restart", *targets, namespace=controllers[0].namespace)


def restart_or_unblock(snapshot: Snapshot, servers: list[Workload], restored: str = "") -> str:
    """The steps that give a server a new pod that works.

    Where a pod cannot start, a restart only makes another like it. `restored` names a Secret
    that earlier steps bring back.
    """
    blocker = readiness.lasting_blocker(snapshot, servers)
    if blocker and not (restored and blocker.missing_secret == restored):
        return ", then ".join(blocker.steps)
    if blocker and not any(s.resource.as_str("status", "phase") == "Running" for s in servers):
        # The kubelet starts the waiting pods as soon as their Secret exists.
        return ""
    if split := next(filter(splits_its_ca, servers), None):
        arguments = "scale", "--replicas=1", target_of(split.resource)
        scale = run(snapshot, *arguments, namespace=split.namespace)
        return f"{scale}, then {restart(snapshot, servers)}"
    return restart(snapshot, servers)


def splits_its_ca(server: Workload) -> bool:
    """Whether a server has several replicas that each make their own CA."""
    replicas = (server.resource / "spec" / "replicas").integer(1)
    return replicas > 1 and any(each.profile.single_replica for each in server.containers)


def allow_eviction(servers: Collection[Workload]) -> str:
    """The remedy for a PodDisruptionBudget that allows no eviction of one of the servers.

    More replicas do not loosen `maxUnavailable: 0` or `minAvailable: 100%`, and they break a
    server whose replicas each make their own CA.
    """
    remedy = (
        "Give the PodDisruptionBudget `maxUnavailable: 1` and no `minAvailable`, in the chart's "
        "values if it comes from a chart."
    )
    if any(each.profile.single_replica for server in servers for each in server.containers):
        return f"{remedy} Do not add a replica: each makes its own CA."
    return f"{remedy} Run at least two replicas, so that one answers during a drain."


def repair_other(namespace: str) -> str:
    """The last step for two installs with one name: moving one may delete what both have used."""
    return f"deploy the install in {namespace} in the same way, and restart it"


def _deploy(snapshot: Snapshot, endpoint: WebhookEndpoint) -> str:
    """The step that deploys. Helm 4 overwrites another field manager's caBundle only if told to."""
    history, resource = snapshot.history_of(endpoint.resource), endpoint.resource
    if not (history and history.applies_server_side and managers.other_managers(endpoint.bundle)):
        return DEPLOY
    for rendered in history.render.find(resource.kind, resource.name):
        bundle = same_field(endpoint.bundle, rendered)
        if bundle and not placeholders.is_placeholder(history.render, bundle):
            return f"{DEPLOY} with `--force-conflicts`"
    return DEPLOY


def _delete_drifted_api_service(snapshot: Snapshot, endpoint: WebhookEndpoint) -> str:
    """The step that lets a deploy restore an APIService's caBundle, or "" if it needs none.

    Without server-side apply, Helm patches an APIService only with what differs between two
    revisions, so a live change stays. It does create one that is missing, which holds no data.
    """
    history, resource = snapshot.history_of(endpoint.resource), endpoint.resource
    if resource.kind != "APIService" or not history or history.applies_server_side:
        return ""
    for rendered in history.render.find(resource.kind, resource.name):
        bundle = rendered / "spec" / "caBundle"
        if hooks.is_hook(rendered) or not (rendered_cas := x509.in_field(bundle)):
            continue
        if rendered_cas != x509.in_field(endpoint.bundle):
            return run(snapshot, "delete", target_of(resource))
    return ""


class CertificateRemedies:
    """The remedies for one endpoint's certificate, which depend on what made it.

    `secret` is the Secret that the server should serve, where that is known.
    """

    def __init__(
        self, snapshot: Snapshot, endpoint: WebhookEndpoint, secret: WebhookSecret | None
    ) -> None:
        self._snapshot, self._endpoint, self._secret = snapshot, endpoint, secret
        self._restart = restart_or_unblock(snapshot, snapshot.servers(endpoint))
        self._deploy = _deploy(snapshot, endpoint)
        self._origin = (
            origin.of_live(snapshot.release, secret, endpoint.service) if secret else "unknown"
        )
        could_be_automatic = secret and origin.registers_mounted_ca(secret)
        self._advice = _AUTOMATIC_RENEWAL if could_be_automatic and self._origin != "issuer" else ""

    @property
    def reload(self) -> str:
        """The remedy that has the server load, or make and register, its certificate."""
        return in_order(self._restart) + self._advice

    @property
    def resync(self) -> str:
        """The remedy that brings the caBundle and the server in line with the Secret."""
        snapshot, endpoint = self._snapshot, self._endpoint
        if snapshot.registrars(endpoint) or self._origin in ("server", "placeholder"):
            return self.reload
        injections = (INJECT_FROM, INJECT_FROM_SECRET)
        if key := next(filter(endpoint.resource.annotation, injections), ""):
            selector = "--selector=app.kubernetes.io/component=cainjector"
            return (
                f"Make sure that {key} names the source of the server's CA, and that "
                "cert-manager's cainjector, which writes the caBundle, is up: "
                f"{run(snapshot, 'get', 'pods', '--all-namespaces', selector)}."
            )
        delete = _delete_drifted_api_service(snapshot, endpoint)
        return in_order(delete, self._deploy, self._restart)

    @property
    def fill_bundle(self) -> str:
        """The remedy for an empty caBundle. Only a server that registers it is restarted."""
        if self._origin in ("job", "render") and not self._snapshot.registrars(self._endpoint):
            delete = _delete_drifted_api_service(self._snapshot, self._endpoint)
            return in_order(delete, self._deploy)
        return self.resync

    @property
    def refill(self) -> str:
        """The remedy for a Secret that is empty or gone."""
        return self.reload if self._origin in ("server", "placeholder") else self.renew

    @property
    def renew(self) -> str:
        """The remedy that replaces the certificate.

        It never deletes a Secret unless it is known what makes that again.
        """
        secret = self._secret
        if secret is None or (self._origin == "unknown" and secret.objects):
            return in_order(
                "issue a new certificate in the way that the old one was made",
                "put its CA in the caBundle",
                self._restart,
            )
        if self._origin == "placeholder" and self._snapshot.registrars(self._endpoint):
            return self.reload
        servers = self._snapshot.servers(self._endpoint)
        restart = restart_or_unblock(self._snapshot, servers, restored=secret.name)
        wait = self._run("wait", "--for=create", "--timeout=5m", f"secret/{secret.name}")
        jobs = origin.jobs_making(self._snapshot.release, secret, self._endpoint.service)
        delete = ""
        if to_delete := [*secret.objects, *jobs]:
            delete = self._run("delete", *map(target_of, to_delete))
        match self._origin:
            case "issuer":
                return in_order(delete, wait, restart)
            case "server":
                return in_order(delete, restart)
            case "render":
                supplied = " If your values supply the certificate, put a new one there first."
                return in_order(delete, self._deploy, restart) + supplied
            case "placeholder" | "unknown":
                return in_order(delete, self._deploy, restart)
        is_install_only = any(
            hooks.events(job) and hooks.UPGRADE.isdisjoint(hooks.events(job)) for job in jobs
        )
        deploy = f"{DEPLOY} with `--option cert-hooks.generator=job`" if is_install_only else DEPLOY
        return in_order(delete, deploy, wait, restart) + self._advice

    def _run(self, *arguments: str) -> str:
        """The step that runs kubectl in the Secret's namespace."""
        assert self._secret is not None
        return run(self._snapshot, *arguments, namespace=self._secret.namespace)
