"""Does for one namespace what a cluster's controllers and kubelet would do.

Pods and controllers move only while Helm is at rest or waits for a Job. On a cluster they race with
it, and this is the order in which that usually ends. So the same commands give the same result.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.support.cert_manager import CertManager
from tests.support.control_plane import MUTATING, POLICIES, VALIDATING
from tests.support.job_runner import JobRunner
from tests.support.servers import pod_of
from tests.support.stand_in import CrashLoop

# Ends the image of a pod that counts as ready, having no probe, and never serves.
BROKEN = "-broken"
# Starts the image of a pod that never runs, so that a rolling update keeps the old one.
MISSING = "missing.example/"
_WEBHOOK_OFF = "-enable-webhook=false"
_PENDING_RELEASE = "status+in+(pending-install,pending-upgrade,pending-rollback,uninstalling)"


class Node:
    """Runs one pod of the namespace's one Deployment, on `port`."""

    def __init__(self, api, namespace, port):
        self._api, self._namespace, self._port = api, namespace, port
        self._core = f"/api/v1/namespaces/{namespace}"
        self._apps = f"/apis/apps/v1/namespaces/{namespace}"
        self._jobs, self.cert_manager = JobRunner(api, namespace), CertManager(api, namespace)
        self.pod = self.template = None
        # The ConfigMap `settings`, as the pod read it when it started.
        self.settings = {}
        self.is_down = False
        self._paused = set()
        self._policy_versions, self._policies_have_changed = [], False

    def has_reviewed(self, name):
        """Whether the running pod has had an admission request for the object of this name."""
        return bool(self.pod) and name in self.pod.server.reviewed

    @contextmanager
    def running(self, at_pause=None):
        """Reconciles in the background, for a command that waits for Jobs, pods or the webhook.

        When a Job whose command is `pause` appears, `at_pause` is called. The Job ends only if that
        returns true.
        """
        changed, stopped = threading.Event(), threading.Event()

        def work():
            while not stopped.is_set():
                # The watches are for speed, and the timeout is for what they do not cover.
                changed.wait(1)
                changed.clear()
                # A command may add a policy and delete it again, as an install with --atomic does.
                self._note_policies()
                self._reconcile(at_pause=at_pause)

        with ExitStack() as stack:
            jobs = f"/apis/batch/v1/namespaces/{self._namespace}/jobs"
            for path in (jobs, f"{self._apps}/deployments", f"{self._core}/secrets"):
                stack.enter_context(self._api.watch(path, changed))
            worker = stack.enter_context(ThreadPoolExecutor(1)).submit(work)
            try:
                yield
            finally:
                stopped.set()
                changed.set()
                worker.result()

    def settle(self):
        """Reconciles until nothing more happens, and the API server acts on every webhook."""
        while self._reconcile(at_rest=True):
            pass
        self._api.catch_up(MUTATING, VALIDATING)
        self._note_policies()
        # That takes a second, so only after a change.
        if self._policies_have_changed:
            self._policies_have_changed = False
            self._api.catch_up_on_policies()

    def _note_policies(self):
        """Records whether the admission policies have changed since the last look."""
        stored = [each for path in POLICIES for each in self._api.items(path)]
        versions = [each["metadata"]["resourceVersion"] for each in stored]
        if versions != self._policy_versions:
            self._policy_versions, self._policies_have_changed = versions, True

    def delete_pod(self):
        """Terminates the pod gracefully. The next reconciliation starts a new one."""
        if self.pod:
            # Whether it may still deregister must not depend on the API server's speed.
            if self.pod.deregisters:
                self._api.catch_up_on_permissions(self._namespace)
            self.pod.terminate()
        self.pod = self.template = None

    def _reconcile(self, at_rest=False, at_pause=None):
        """Runs cert-manager, the rollout and the pending Jobs once. Returns whether a Job ran.

        The order of the reads keeps Helm from slipping in between them.
        """
        jobs = [job for job in self._jobs.pending() if job["metadata"]["uid"] not in self._paused]
        deployment = next(iter(self._api.items(f"{self._apps}/deployments")), None)
        if deployment:
            self._report_ready(deployment)
        pending_releases = f"{self._core}/secrets?labelSelector={_PENDING_RELEASE}"
        if jobs or at_rest or not self._api.items(pending_releases):
            self.cert_manager.reconcile()
            self._roll_out(deployment)
            if self.pod:
                self.pod.reconcile()
        for job in jobs:
            if job["spec"]["template"]["spec"]["containers"][0].get("command") != ["pause"]:
                self._jobs.run(job)
                continue
            self._paused.add(job["metadata"]["uid"])
            if at_pause and at_pause():
                self._jobs.run(job)
        return bool(jobs)

    def _roll_out(self, deployment):
        """Brings the pod in line with the Deployment's template, by the Deployment's strategy."""
        template = deployment and deployment["spec"]["template"]
        if template == self.template:
            return
        container = template and template["spec"]["containers"][0]
        if (
            not deployment
            or container["image"].endswith(BROKEN)
            or _WEBHOOK_OFF in container.get("args", ())
        ):
            self.delete_pod()
            return
        if deployment["spec"]["strategy"]["type"] == "Recreate":
            self.delete_pod()
        if not (self.is_down or template["spec"]["containers"][0]["image"].startswith(MISSING)):
            self._replace_pod(template)

    def _replace_pod(self, template):
        """Starts a pod of this template in place of the old one, if it can start.

        As in a rolling update, the old pod stays until the new one is admitted and has its files.
        """
        self._api.catch_up(MUTATING)
        service_account = f"{self._core}/serviceaccounts/{template['spec']['serviceAccountName']}"
        admitted = self._api.try_pod(self._namespace, template["metadata"]["labels"])[0] == 201
        if not admitted or not self._api.get(service_account):
            return
        try:
            pod = pod_of(self._api, self._namespace, template)
            self.delete_pod()
            pod.start(self._port)
        except CrashLoop:
            return
        self.pod, self.template = pod, template
        self.settings = (self._api.get(f"{self._core}/configmaps/settings") or {}).get("data", {})

    def _report_ready(self, deployment):
        """Marks the Deployment ready for Helm 4, and a ReplicaSet of it for Helm 3."""
        metadata, spec = deployment["metadata"], deployment["spec"]
        if deployment["status"].get("observedGeneration") == metadata["generation"]:
            return
        counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), spec["replicas"])
        name = f"{metadata['uid']}-{metadata['generation']}"
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "controller": True}
        replica_set = {
            "metadata": {
                "name": name,
                "labels": spec["template"]["metadata"]["labels"],
                "ownerReferences": [{**owner, "name": metadata["name"], "uid": metadata["uid"]}],
            },
            "spec": {key: spec[key] for key in ("replicas", "selector", "template")},
        }
        self._api.request("POST", f"{self._apps}/replicasets", replica_set)
        self._set_status(f"replicasets/{name}", **counts, observedGeneration=1)
        self._set_status(
            f"deployments/{metadata['name']}",
            **counts,
            updatedReplicas=spec["replicas"],
            observedGeneration=metadata["generation"],
            conditions=[
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ],
        )

    def _set_status(self, address, **status):
        self._api.request("PATCH", f"{self._apps}/{address}/status", {"status": status})
