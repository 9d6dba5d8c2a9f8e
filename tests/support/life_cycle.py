"""One release of a test chart, taken through the changes that users make, and what then works."""

import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.support import cert_manager
from tests.support.argo_sync import ArgoSync
from tests.support.custom_kinds import definition
from tests.support.node import BROKEN, Node
from tests.support.ports import reserved_port
from tests.support.programs import CHARTS, ROOT, helm, program, run
from tests.support.stand_in import SPARK_POD

TEST_CHARTS = ROOT / "tests/charts"
DEFINITIONS = [
    *cert_manager.DEFINITIONS,
    definition("example.com/v1", "Widget"),
    definition("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
    definition("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication"),
]
_BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
_OBJECTS = {
    "pods": ("v1", "Pod", {"spec": {"containers": [{"name": "c", "image": "i"}]}}),
    "configmaps": ("v1", "ConfigMap", {}),
    "ingresses": ("networking.k8s.io/v1", "Ingress", {"spec": {"defaultBackend": _BACKEND}}),
    "widgets": ("example.com/v1", "Widget", {}),
    "sparkapplications": ("sparkoperator.k8s.io/v1beta2", "SparkApplication", {}),
    "scheduledsparkapplications": ("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", {}),
}


class Chart(NamedTuple):
    """Each webhook intercepts one resource. The value `switch` adds the one for `extra`."""

    path: Path
    intercepts: tuple[str, ...] = ("widgets", "ingresses")
    extra: str = "configmaps"
    switch: str = "webhook.extra"


_QUOTA = ("sparkapplications", "webhook.quotaEnforcement")
CHARTS_BY_CERTIFICATE = {
    "cert-jobs": Chart(CHARTS / "cert-jobs", ("pods",), *_QUOTA),
    "empty-secret": Chart(CHARTS / "empty-secret", ("pods",), *_QUOTA),
    "controller": Chart(
        CHARTS / "rendered-config", ("pods", "sparkapplications"), "scheduledsparkapplications"
    ),
    "certgen": Chart(TEST_CHARTS / "certgen"),
    "render-time": Chart(TEST_CHARTS / "render-time"),
    "cert-manager": Chart(TEST_CHARTS / "cert-manager"),
}


class Step(NamedTuple):
    """`action` names a method of LifeCycle. A `plain` step leaves postrender out in both runs."""

    name: str
    action: str
    plain: bool = False
    extra: bool = False
    back_to: str = ""
    options: tuple[str, ...] = ()


class LifeCycle:
    """Without `postrender`, every step is plain."""

    def __init__(self, api, chart, major, folder, postrender):
        self._api, self._chart, self._major = api, chart, major
        self._folder, self._postrender = folder, postrender
        self._namespace, self._users = api.new_namespace("server"), api.new_namespace("users")
        self._release = "app" + self._namespace[-6:]
        self._port = reserved_port()
        self._node = Node(api, self._namespace, self._port)
        self._argo = ArgoSync(api, self._namespace, self._node)
        self._intercepted = ()
        self._history = {}
        self.log = []

    def live(self, steps):
        """For each step, what does not work once it has settled."""
        try:
            return {step.name: self._take(step) for step in steps}
        finally:
            self._node.delete_pod()

    def _take(self, step):
        self.log.append(f"--- {step.name}")
        succeeded = getattr(self, step.action)(step)
        self._node.settle()
        self._history[step.name] = (self._revision(), self._intercepted)
        if faults := self._failed_requests():
            # Only what is stored counts, and the run beside this one can leave the cache stale.
            self._api.reload_webhooks(self._namespace)
            faults = self._failed_requests()
        return faults if succeeded else {"command": "failed", **faults}

    def _failed_requests(self):
        faults = {}
        for resource in (*self._chart.intercepts, self._chart.extra):
            outcome = self._send(resource, self._users)
            if outcome == "rejected" or (outcome == "skipped" and resource in self._intercepted):
                faults[resource] = outcome
        if self._send("pods", "kube-system") == "rejected":
            faults["kube-system"] = "rejected"
        return faults

    def deploy(self, step):
        self._expect_webhooks_of(step)
        return self._helm(step, "upgrade", "--install", *self._arguments(step)).returncode == 0

    def fail(self, step):
        """An upgrade to an image that does not run, which Helm undoes."""
        chart = shutil.copytree(self._chart.path, self._folder / step.name / self._chart.path.name)
        shutil.copy(TEST_CHARTS / "failing-hook.yaml", chart / "templates")
        image = run(helm(self._major), "show", "values", "--jsonpath={.image}", chart).stdout
        atomic = "--atomic" if self._major == 3 else "--rollback-on-failure"
        arguments = [*self._arguments(step, chart), f"--set=image={image}{BROKEN}", atomic]
        said = self._helm(step, "upgrade", *arguments).stderr
        return "has been rolled back" in said and "post-upgrade hooks failed" in said

    def roll_back(self, step):
        revision, self._intercepted = self._history[step.back_to]
        return self._helm(step, "rollback", self._release, revision).returncode == 0

    def uninstall(self, step):
        self._intercepted = ()
        return self._helm(step, "uninstall", self._release).returncode == 0

    def restart(self, step):
        """A running server hides what has become of its Secret."""
        self._node.delete_pod()
        return True

    def sync(self, step):
        self._argo.sync(self._render(step))
        return True

    def self_heal(self, step):
        self._argo.self_heal(self._render(step))
        return True

    def _expect_webhooks_of(self, step):
        self._intercepted = self._chart.intercepts + (self._chart.extra,) * step.extra

    def _arguments(self, step, chart=None):
        values = {
            "jobNamespace": self._users,
            "webhook.externalName": "localhost",
            "webhook.port": self._port,
            self._chart.switch: str(step.extra).lower(),
        }
        flags = [f"--set={key}={value}" for key, value in values.items()]
        # The API server checks the objects anyway, and its schema is slow to load.
        return [self._release, chart or self._chart.path, *flags, "--disable-openapi-validation"]

    def _render(self, step):
        self._expect_webhooks_of(step)
        command = self._program(step, "--hooks=argocd")
        return self._run(*command, "template", *self._arguments(step), status=0).stdout

    def _program(self, step, *options):
        if self._postrender and not step.plain:
            return [program("postrender"), "helm", *step.options, *options]
        return [helm(self._major)]

    def _helm(self, step, *arguments):
        with self._node.running():
            done = self._run(*self._program(step), *arguments, "--timeout=100s", status=None)
        self.log.append(done.stderr)
        return done

    def _run(self, *command, status):
        variables = {"HELM_BIN": helm(self._major), "HELM_MAX_HISTORY": "0", "GOGC": "off"}
        return run(*command, "-n", self._namespace, env=variables, status=status)

    def _revision(self):
        stored = f"/api/v1/namespaces/{self._namespace}/secrets?labelSelector=owner%3Dhelm"
        versions = [int(each["metadata"]["labels"]["version"]) for each in self._api.items(stored)]
        return max(versions, default=0)

    def _send(self, resource, namespace):
        """Whether a new object is reviewed by this release's server, skipped or rejected."""
        version, kind, fields = _OBJECTS[resource]
        name = f"probe-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": SPARK_POD if kind == "Pod" else {}}
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        status, answer = self._api.request(
            "POST",
            f"{root}/namespaces/{namespace}/{resource}?dryRun=All",
            {"apiVersion": version, "kind": kind, "metadata": metadata, **fields},
        )
        if status != 201:
            assert "failed calling webhook" in answer["message"], answer
            self.log.append(answer["message"])
            return "rejected"
        return "reviewed" if self._node.has_reviewed(name) else "skipped"
