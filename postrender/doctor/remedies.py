"""Remedies as steps in order, with commands that can be pasted."""

import shlex

from postrender.analysis import origin
from postrender.analysis.callees import Callee
from postrender.analysis.certificates import INJECT_FROM, WebhookSecret
from postrender.cluster.kubectl import target_of
from postrender.cluster.snapshot import Snapshot
from postrender.kube import hooks
from postrender.kube.workloads import Workload

DEPLOY = "deploy the release again through postrender"
_LASTING = (
    " To have it renewed and registered with no person, deploy with "
    "`--option cert-manager.enabled=true --option self-heal.enabled=true`."
)


def kubectl(snapshot: Snapshot, *words: str, namespace: str = "") -> str:
    """For the cluster that was examined, which need not be the current one."""
    scope = ["-n", namespace] if namespace else []
    return shlex.join(["kubectl", *snapshot.connection.kubectl.flags, *scope, *words])


def run(snapshot: Snapshot, *words: str, namespace: str = "") -> str:
    return f"run `{kubectl(snapshot, *words, namespace=namespace)}`"


def in_order(*steps: str) -> str:
    text = ", then ".join(step for step in steps if step)
    return f"{text[0].upper()}{text[1:]}."


def restart(snapshot: Snapshot, servers: list[Workload]) -> str:
    owners = [each for each in servers if each.resource.kind != "Pod"]
    if not owners:
        return "restart the server"
    targets = dict.fromkeys(target_of(each.resource) for each in owners)
    return run(snapshot, "rollout", "restart", *targets, namespace=owners[0].namespace)


def restart_other(namespace: str) -> str:
    return f"restart the install in {namespace}, whose webhook the old pod may remove as it ends"


class CertificateRemedies:
    """`secret` is the one that the server should serve, where that is known."""

    def __init__(self, snapshot: Snapshot, callee: Callee, secret: WebhookSecret | None) -> None:
        self._snapshot, self._callee, self._secret = snapshot, callee, secret
        self._restart = restart(snapshot, snapshot.servers(callee))
        self._origin = (
            origin.of_live(snapshot.release, secret, callee.service) if secret else "unknown"
        )
        could_last = secret and origin.registers_mounted_ca(secret)
        self._advice = _LASTING if could_last and self._origin != "issuer" else ""

    @property
    def reload(self) -> str:
        return in_order(self._restart) + self._advice

    @property
    def resync(self) -> str:
        """Brings the caBundle and the server in line with the Secret."""
        snapshot, callee = self._snapshot, self._callee
        if snapshot.registrars(callee) or self._origin in ("server", "placeholder"):
            return self.reload
        if callee.resource.annotation(INJECT_FROM):
            selector = "--selector=app.kubernetes.io/component=cainjector"
            return (
                f"Make sure that {INJECT_FROM} names the server's Certificate, and that "
                "cert-manager's cainjector, which writes the caBundle, is up: "
                f"{run(snapshot, 'get', 'pods', '--all-namespaces', selector)}."
            )
        return in_order(DEPLOY, self._restart)

    @property
    def refill(self) -> str:
        """For a Secret that is empty or gone."""
        return self.reload if self._origin in ("server", "placeholder") else self.renew

    @property
    def renew(self) -> str:
        """Never deletes a Secret unless it is known what makes it again."""
        secret = self._secret
        if secret is None or (self._origin == "unknown" and secret.rendered):
            return in_order(
                "issue a new certificate in the way that the old one was made",
                "put its CA in the caBundle",
                self._restart,
            )
        if self._origin == "placeholder" and self._snapshot.registrars(self._callee):
            return self.reload
        wait = self._run("wait", "--for=create", "--timeout=5m", f"secret/{secret.name}")
        jobs = origin.jobs_making(self._snapshot.release, secret, self._callee.service)
        delete = ""
        if doomed := [*secret.rendered, *jobs]:
            delete = self._run("delete", *map(target_of, doomed))
        match self._origin:
            case "issuer":
                return in_order(delete, wait, self._restart)
            case "server":
                return in_order(delete, self._restart)
            case "render":
                supplied = " If your values supply the certificate, put a new one there first."
                return in_order(delete, DEPLOY, self._restart) + supplied
            case "placeholder" | "unknown":
                return in_order(delete, DEPLOY, self._restart)
        is_install_only = any(
            hooks.events(job) and hooks.UPGRADE.isdisjoint(hooks.events(job)) for job in jobs
        )
        deploy = DEPLOY + " with `--option cert-hooks.generator=job`" * is_install_only
        return in_order(delete, deploy, wait, self._restart) + self._advice

    def _run(self, *words: str) -> str:
        assert self._secret is not None
        return run(self._snapshot, *words, namespace=self._secret.namespace)
