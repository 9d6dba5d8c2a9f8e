"""Remedies that restart a server or renew its certificate."""

from collections.abc import Collection

from postrender.analysis.certificates import issuance, origin, placeholders, x509
from postrender.analysis.certificates.issuance import INJECT_FROM, INJECT_FROM_SECRET
from postrender.analysis.certificates.server_secrets import WebhookSecret
from postrender.analysis.endpoints import WebhookEndpoint
from postrender.cluster import builtin
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import chains, issuers, readiness
from postrender.doctor.commands import DEPLOY, in_order, run
from postrender.kube import hooks, managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import same_field
from postrender.kube.workloads import Workload

_AUTOMATIC_RENEWAL = (
    " To have it renewed and registered with no person, deploy with "
    "`--option cert-manager.enabled=true --option self-heal.enabled=true`."
)
_ISSUE_BY_HAND = "issue a new certificate in the way that the old one was made"
_PUT_CA = (
    "put the CA of the server's certificate in the caBundle, by the chart's values if they set it"
)


def restart(snapshot: Snapshot, servers: list[Workload]) -> str:
    """The step that restarts the servers with `kubectl rollout restart`."""
    controllers = [each for each in servers if each.resource.kind != "Pod"]
    if not controllers:
        return "restart the server"
    targets = dict.fromkeys(target_of(each.resource) for each in controllers)
    return run(snapshot, "rollout", "restart", *targets, namespace=controllers[0].namespace)


def restart_or_unblock(snapshot: Snapshot, servers: list[Workload], restored: str = "") -> str:
    """The steps that give a server a new pod that works, joined into one phrase.

    Where a pod cannot start, a restart only makes another like it, so the steps remove that cause
    instead. `restored` names a Secret that earlier steps bring back. The result is "" if a pod
    waits for that Secret and none is running. A server that `splits_its_ca` is scaled to one
    replica before its restart.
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
    return server.replicas > 1 and any(each.profile.single_replica for each in server.containers)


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


def deploy_over(snapshot: Snapshot, field: Field) -> str:
    """The step that deploys a live field. Helm 4 overwrites another manager's only if told to."""
    history, resource = snapshot.history_of(field.resource), field.resource
    if history and history.applies_server_side and managers.other_managers(field):
        rendered = history.render.find(resource.kind, resource.name)
        if any(same_field(field, each) for each in rendered):
            return f"{DEPLOY} with `--force-conflicts`"
    return DEPLOY


def _deploy(snapshot: Snapshot, endpoint: WebhookEndpoint) -> str:
    """The step that deploys the caBundle.

    It may ask for `--force-conflicts` only if the last render holds a real CA there, since a forced
    placeholder would overwrite the live CA.
    """
    history, resource = snapshot.history_of(endpoint.resource), endpoint.resource
    if history is None:
        return DEPLOY
    for rendered in history.render.find(resource.kind, resource.name):
        bundle = same_field(endpoint.bundle, rendered)
        if bundle and not placeholders.is_placeholder(history.render, bundle):
            return deploy_over(snapshot, endpoint.bundle)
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


def _is_bundle_left_to_a_person(snapshot: Snapshot, endpoint: WebhookEndpoint) -> bool:
    """Whether the release's last render shows that a deploy would not change the caBundle."""
    history, resource = snapshot.history_of(endpoint.resource), endpoint.resource
    if history is None:
        return False
    for rendered in history.render.find(resource.kind, resource.name):
        bundle = same_field(endpoint.bundle, rendered)
        if bundle is None or issuance.is_injected(rendered):
            return False
        restores_drift = x509.in_field(bundle) not in ([], x509.in_field(endpoint.bundle))
        return not (restores_drift or origin.may_be_filled(history.render, rendered))
    return False


def _is_secret_left_to_a_person(snapshot: Snapshot, secret: WebhookSecret) -> bool:
    """Whether the last render of the server's release neither holds nor makes the Secret."""
    servers = snapshot.release.workloads.values()
    users = (
        server.resource
        for server in servers
        if server.namespace == secret.namespace
        and any(mount.secret == secret.name for mount in server.mounts)
    )
    history = next(filter(None, map(snapshot.history_of, users)), None)
    if history is None or history.render.find("Secret", secret.name, secret.namespace):
        return False
    return not origin.may_be_created(history.render, secret)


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
            origin.of_live_secret(snapshot.release, secret, endpoint.service)
            if secret
            else "unknown"
        )
        self._certificate: Resource | None = None
        if secret:
            issued = issuance.certificates_for_secret(
                snapshot.release, secret.namespace, secret.name
            )
            self._certificate = next(iter(issued), None)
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
        if self._is_secret_gone:
            return self.renew
        injections = (INJECT_FROM, INJECT_FROM_SECRET)
        if key := next(filter(endpoint.resource.annotation, injections), ""):
            selector = "--selector=app.kubernetes.io/component=cainjector"
            return (
                f"Make sure that {key} names the source of the server's CA, and that "
                "cert-manager's cainjector, which writes the caBundle, is up: "
                f"{run(snapshot, 'get', 'pods', '--all-namespaces', selector)}."
            )
        if self._origin == "unknown" and _is_bundle_left_to_a_person(snapshot, endpoint):
            return in_order(_PUT_CA, self._restart)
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
            return in_order(_ISSUE_BY_HAND, _PUT_CA, self._restart)
        if self._origin == "placeholder" and self._snapshot.registrars(self._endpoint):
            return self.reload
        servers = self._snapshot.servers(self._endpoint)
        restart = restart_or_unblock(self._snapshot, servers, restored=secret.name)
        wait = self._run("wait", "--for=create", "--timeout=5m", f"secret/{secret.name}")
        if certificate := self._certificate:
            if self._is_secret_gone:
                return in_order(*issuers.unblock(self._snapshot, certificate), wait, restart)
            steps = [issuers.request_renewal(self._snapshot, certificate)]
            if issuers.is_pending(certificate):
                steps = issuers.unblock(self._snapshot, certificate)
            return in_order(*steps, issuers.wait_for_renewal(self._snapshot, certificate), restart)
        if self._origin == "unknown" and _is_secret_left_to_a_person(self._snapshot, secret):
            create = f"create the Secret {secret.name}, which is not in the release's chart"
            return in_order(create, _PUT_CA, restart)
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

    @property
    def renew_ca(self) -> str:
        """The remedy that replaces the CA. cert-manager's issuer may go on signing with the old."""
        if self._certificate is None:
            return self.renew
        issuer = self._certificate.as_str("spec", "issuerRef", "name")
        return f"If the issuer {issuer} still signs with this CA, give it a new CA. {self.renew}"

    def rename(self, host: str) -> str:
        """The remedy for a certificate that is not for the host."""
        if self._certificate and not issuers.is_pending(self._certificate):
            return self._change_certificate(self._certificate, f"add {host} to the dnsNames")
        return f"Have the certificate made for {host}. {self.renew}"

    def correct(self, fault: str) -> str:
        """The remedy for a chain that the API server refuses, for this reason."""
        certificate = self._certificate
        if certificate and fault == chains.NOT_FOR_SERVERS and not issuers.is_pending(certificate):
            return self._change_certificate(certificate, 'add "server auth" to the usages')
        return f"Correct that in whatever makes the certificate. {self.renew}"

    def _change_certificate(self, certificate: Resource, change: str) -> str:
        """The remedy that changes a Certificate's spec, which is enough to have it issued again."""
        return in_order(
            f"{change} of the Certificate {certificate.name} in the chart or its values",
            DEPLOY,
            issuers.wait_for_renewal(self._snapshot, certificate),
            self._restart,
        )

    @property
    def _is_secret_gone(self) -> bool:
        """Whether the server's Secret was looked for, and does not exist."""
        secret = self._secret
        return (
            secret is not None
            and not secret.objects
            and secret.mounted
            and self._snapshot.was_read(builtin.SECRETS, secret.namespace, secret.name)
        )

    def _run(self, *arguments: str) -> str:
        """The step that runs kubectl in the Secret's namespace."""
        assert self._secret is not None
        return run(self._snapshot, *arguments, namespace=self._secret.namespace)
