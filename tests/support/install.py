"""One install of a sample chart on the real API server, with the stand-in as its pod."""

import json

from tests.support.control_plane import MUTATING, eventually
from tests.support.job_runner import JobRunner
from tests.support.ports import reserved_port
from tests.support.programs import CHARTS, helm, postrender, program, run
from tests.support.stand_in import SPARK_POD, StandIn

HELMS = ("helm3", "helm4")
APPLIERS = (*HELMS, "client-side", "server-side")


class Install:
    """A release of a Spark chart in new namespaces, deployed by one of APPLIERS."""

    def __init__(self, api, chart, applier, folder, release=None):
        self.api, self.chart, self.applier = api, chart, applier
        self._report = folder / "report.json"
        self.namespace = api.new_namespace("operator")
        self.job_namespace = api.new_namespace("jobs")
        self.release = release or "spark" + self.namespace[-6:]
        self.jobs = JobRunner(api, self.namespace)
        self.pod = None
        self.findings = []
        self._port = reserved_port() if chart == "rendered-config" else 0
        self._helm = helm(3 if applier == "helm3" else 4)

    def close(self):
        if self.pod:
            self.pod.crash()

    def deploy(self, fix, *values, options=(), status=0, roll=True, helm_flags=()):
        """Installs or upgrades, through postrender if `fix`, and replaces an outdated pod."""
        values = (
            f"jobNamespace={self.job_namespace}",
            "webhook.externalName=localhost",
            f"webhook.port={self._port}",
            *values,
        )
        chart = [
            self.release,
            CHARTS / self.chart,
            "-n",
            self.namespace,
            *(f"--set={value}" for value in values),
        ]
        options = ("--report", self._report, *options)
        if self.applier in HELMS:
            wrapper = [program("postrender"), "helm", *options] if fix else [self._helm]
            with self.jobs.watching():
                done = run(
                    *wrapper,
                    "upgrade",
                    "--install",
                    *chart,
                    *helm_flags,
                    env={"HELM_BIN": self._helm},
                    status=status,
                )
        else:
            manifests = run(self._helm, "template", *chart).stdout
            if fix:
                manifests = postrender("--hooks=inert", *options, stdin=manifests).stdout
            mode = ["--server-side", "--force-conflicts"] if self.applier == "server-side" else []
            done = run(
                program("kubectl"),
                "apply",
                "-n",
                self.namespace,
                "-f-",
                *mode,
                stdin=manifests,
                status=status,
            )
        if fix:
            self.findings = json.loads(self._report.read_text())["findings"]
        self.jobs.run_pending()
        if (
            roll
            and done.returncode == 0
            and (self.pod is None or self.pod.template != self.template())
        ):
            self.restart()
        return done

    def uninstall(self):
        with self.jobs.watching():
            run(self._helm, "uninstall", self.release, "-n", self.namespace)
        self.pod.terminate()

    def template(self):
        """The pod template of the operator's Deployment."""
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{self.release}-operator"
        return self.api.get(path)["spec"]["template"]

    def new_pod(self):
        """Starts a stand-in for a pod of the current template."""
        return StandIn(self.api, self.namespace, self.template()).start(self._port)

    def restart(self):
        """Replaces the pod as Recreate does, and asserts that the new one is admitted."""
        if self.pod:
            self.pod.terminate()
        eventually(
            lambda: self.admit(self.namespace, self.template()["metadata"]["labels"]), "unchanged"
        )
        self.pod = self.new_pod()

    def admit(self, namespace=None, labels=SPARK_POD):
        """What becomes of a new pod: mutated by this install, unchanged or rejected."""
        status, answer = self.api.try_pod(namespace or self.job_namespace, labels)
        if status != 201:
            assert "failed calling webhook" in answer["message"], answer
            return "rejected"
        return (
            "mutated"
            if answer["metadata"].get("annotations") == {"mutated-by": self.namespace}
            else "unchanged"
        )

    def expect(self, outcome):
        """Asserts that `admit` soon returns this outcome."""
        eventually(self.admit, outcome)

    def secret(self):
        """The data of the certificate's Secret, or None if the Secret does not exist."""
        found = self.api.get(
            f"/api/v1/namespaces/{self.namespace}/secrets/{self.release}-webhook-certs"
        )
        return found and found.get("data", {})

    def configurations(self, path=MUTATING):
        """The release's webhook configurations, by name."""
        items = self.api.get(path)["items"]
        return {
            item["metadata"]["name"]: item
            for item in items
            if self.release in item["metadata"]["name"]
        }

    def follow_steps(self):
        """Does what the report leaves to the user, and nothing else."""
        for finding in (finding for finding in self.findings if finding["step"]):
            _, found, arguments = finding["remedy"].partition("kubectl delete --ignore-not-found")
            if found:
                run(program("kubectl"), "delete", "--ignore-not-found", *arguments.split())
            if finding["id"] == "cleared-on-adoption":
                self.restart()
