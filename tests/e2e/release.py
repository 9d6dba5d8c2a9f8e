"""A Helm release with real pods, and what its webhook does to requests."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support import programs
from tests.support.control_plane import MUTATING, VALIDATING, eventually, unique_name

# What becomes of a new pod.
MUTATED, UNCHANGED, REJECTED = "mutated", "unchanged", "rejected"
# The label that the project's webhook server adds.
LABEL = "labeled-by"
SPARK_POD = {"sparkoperator.k8s.io/launched-by-spark-operator": "true", "spark-role": "driver"}
BURST = 6
# Long enough for a busy machine. A test that passes does not wait for it.
PATIENCE = 60


class Release:
    """One release, in a namespace of its own, whose webhook covers a second one.

    `chart` is a name under samples/charts, or a path. The chart takes the second namespace as the
    value `jobNamespace`. Each command goes through postrender unless it is given `plain=True`.
    """

    def __init__(self, api, chart, helm=4, name=None, namespace=None, job_namespace=None):
        self.api, self.chart, self.major = api, programs.CHARTS / chart, helm
        self.name = name or unique_name("release")
        self.namespace = namespace or unique_name("server")
        self.job_namespace = job_namespace or unique_name("jobs")
        # An earlier test's namespace of the same name may still be terminating.
        for each in (self.namespace, self.job_namespace):
            self.wait(lambda each=each: api.get(f"/api/v1/namespaces/{each}"), None)
        api.must("POST", "/api/v1/namespaces", {"metadata": {"name": self.job_namespace}})
        account = f"/api/v1/namespaces/{self.job_namespace}/serviceaccounts/default"
        self.wait(lambda: api.get(account) is not None, True)

    def helm(self, *arguments, plain=False, options=(), status=0):
        """Runs a Helm command in the release's namespace. `options` are postrender's."""
        binary = programs.helm(self.major)
        command = [binary] if plain else [programs.program("postrender"), "helm", *options]
        command += [*arguments, "-n", self.namespace]
        done = programs.run(*command, env={"HELM_BIN": binary}, status=status)
        print(f"$ {' '.join(map(str, command))}\n{done.stderr}")
        return done

    def deploy(self, *flags, **how):
        """Installs or upgrades, with these flags of Helm's. It waits only if they say so."""
        install = ("upgrade", "--install", self.name, self.chart, "--create-namespace")
        return self.helm(*install, f"--set=jobNamespace={self.job_namespace}", *flags, **how)

    def kubectl(self, *arguments, **options):
        return programs.run(
            programs.program("kubectl"), "-n", self.namespace, *arguments, **options
        )

    def scale(self, replicas):
        """Scales the release's Deployments, and waits for that. 0 makes an outage."""
        self.kubectl("scale", "deployment", "--all", f"--replicas={replicas}")
        self.wait_for_rollout()

    def wait(self, observe, expected):
        eventually(observe, expected, PATIENCE)

    def wait_for_rollout(self):
        """Returns once each Deployment's pods are new and ready, and the old ones have gone."""

        def is_done(deployment):
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            counts = {
                status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")
            }
            is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
            return is_current and counts == {wanted}

        def unfinished():
            deployments = self.api.items(f"/apis/apps/v1/namespaces/{self.namespace}/deployments")
            rolling = [each for each in deployments if not is_done(each)]
            ending = [pod for pod in self._items("pods") if "deletionTimestamp" in pod["metadata"]]
            return [each["metadata"]["name"] for each in rolling + ending]

        self.wait(unfinished, [])

    def pods(self):
        return sorted(pod["metadata"]["name"] for pod in self._items("pods"))

    def secrets(self):
        """The data of each Secret in the namespace, by name, without Helm's own."""
        return {
            secret["metadata"]["name"]: secret.get("data", {})
            for secret in self._items("secrets")
            if secret["type"] != "helm.sh/release.v1"
        }

    def webhook_configurations(self):
        """The webhooks of each configuration that calls into the namespace, by its API path."""
        return {
            f"{path}/{item['metadata']['name']}": item["webhooks"]
            for path in (MUTATING, VALIDATING)
            for item in self.api.items(path)
            if any(
                webhook["clientConfig"].get("service", {}).get("namespace") == self.namespace
                for webhook in item.get("webhooks", ())
            )
        }

    def failure_policies(self):
        configurations = self.webhook_configurations().values()
        return [webhook["failurePolicy"] for webhooks in configurations for webhook in webhooks]

    def label(self):
        """The value of the label that the webhook gives a new pod now, or None."""
        _, pod = self.api.try_pod(self.job_namespace, SPARK_POD)
        return pod["metadata"].get("labels", {}).get(LABEL)

    def admit(self):
        """Creates a pod in the job namespace, as a dry run: MUTATED, UNCHANGED or REJECTED."""
        status, answer = self.api.try_pod(self.job_namespace, SPARK_POD)
        if status != 201:
            causes = ("failed calling webhook", "ValidatingAdmissionPolicy")
            assert any(cause in answer["message"] for cause in causes), answer
            return REJECTED
        return MUTATED if LABEL in answer["metadata"]["labels"] else UNCHANGED

    def burst(self):
        """The outcomes of several requests at once.

        The API server reuses a good connection, so single requests can hide a bad certificate.
        """
        with ThreadPoolExecutor(BURST) as pool:
            return list(pool.map(lambda _: self.admit(), range(BURST)))

    def expect(self, outcome):
        """Waits until whole bursts have that outcome, enough of them to reach every replica."""
        self.wait(lambda: {*self.burst(), *self.burst()}, {outcome})

    @contextmanager
    def traffic(self):
        """Sends requests and bursts while the block runs. Yields a Counter of their outcomes."""
        outcomes, ended = Counter(), threading.Event()

        def send():
            while not ended.is_set():
                outcomes.update(self.burst())
                for _ in range(10):
                    if not ended.wait(0.1):
                        outcomes[self.admit()] += 1
            outcomes.update(self.burst())

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                yield outcomes
            finally:
                ended.set()
            sender.result()

    def describe(self):
        """The namespace's events and its pods' logs, to explain a failure."""
        lines = [
            f"{e['involvedObject']['name']}: {e.get('message')}" for e in self._items("events")
        ]
        for pod in self.pods():
            path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/log?tailLines=15"
            lines.append(f"Log of {pod}: {self.api.request('GET', path)[1]}")
        return "\n".join(lines)

    def remove(self):
        self.helm("uninstall", self.name, "--no-hooks", plain=True, status=None)
        for each in (self.namespace, self.job_namespace):
            self.api.request("DELETE", f"/api/v1/namespaces/{each}")

    def _items(self, resource):
        return self.api.items(f"/api/v1/namespaces/{self.namespace}/{resource}")
