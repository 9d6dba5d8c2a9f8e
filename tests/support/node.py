"""Does for one namespace what a cluster's controllers and kubelet would do.

Pods and controllers move only while Helm is at rest or waits for a Job. On a cluster they race with
it, and this is the order in which that usually ends. So the same commands give the same result.
"""

import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.support.admission import AdmissionServer
from tests.support.cert_manager import CertManager
from tests.support.control_plane import MUTATING, VALIDATING
from tests.support.job_runner import JobRunner
from tests.support.stand_in import CrashLoop, StandIn, flags_of

# Ends the image of a pod that counts as ready, having no probe, and never serves.
BROKEN = "-broken"
_HELM_AT_WORK = "status+in+(pending-install,pending-upgrade,pending-rollback,uninstalling)"


class PlainServer:
    """A pod that loads its certificate from a volume at start, and never calls the API server."""

    def __init__(self, api, namespace, template):
        self.server = None
        pod = template["spec"]
        files = _mounted_files(api, namespace, pod)
        flags = flags_of(pod["containers"][0])
        self._pair = [files.get(flags[flag]) for flag in ("tls-cert-file", "tls-key-file")]
        if not all(self._pair):
            raise CrashLoop("the certificate is not in the volume")

    def start(self, port):
        self.server = AdmissionServer(*self._pair, port=port, wants=lambda request: False)

    def reconcile(self):
        """It watches nothing."""

    def crash(self):
        if self.server:
            self.server.stop()
            self.server = None

    terminate = crash


def _mounted_files(api, namespace, pod):
    sources = {volume["name"]: volume["secret"] for volume in pod["volumes"]}
    files = {}
    for mount in pod["containers"][0]["volumeMounts"]:
        source = sources[mount["name"]]
        secret = api.get(f"/api/v1/namespaces/{namespace}/secrets/{source['secretName']}") or {}
        data = secret.get("data", {})
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] not in data:
                raise CrashLoop("the volume names a key that the Secret lacks")
            files[f"{mount['mountPath']}/{item['path']}"] = b64decode(data[item["key"]])
    return files


class Node:
    """Runs one pod of the namespace's one Deployment, on `port`."""

    def __init__(self, api, namespace, port):
        self._api, self._namespace, self._port = api, namespace, port
        self._core = f"/api/v1/namespaces/{namespace}"
        self._apps = f"/apis/apps/v1/namespaces/{namespace}"
        self._jobs, self._cert_manager = JobRunner(api, namespace), CertManager(api, namespace)
        self._pod = self._template = None

    def has_reviewed(self, name):
        return bool(self._pod) and name in self._pod.server.reviewed

    @contextmanager
    def running(self):
        """For the length of a command that may wait for Jobs, Deployments or the webhook."""
        changed, stopped = threading.Event(), threading.Event()

        def work():
            while not stopped.is_set():
                # The watches are for speed, and the timeout is for what they do not cover.
                changed.wait(1)
                changed.clear()
                self._reconcile()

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
        """Afterwards nothing more would happen, and the API server knows of every webhook."""
        while self._reconcile():
            pass
        self._api.catch_up(MUTATING, VALIDATING)

    def delete_pod(self):
        if self._pod:
            self._pod.terminate()
        self._pod = self._template = None

    def _reconcile(self):
        """Whether a Job ran. The order of the reads keeps Helm from slipping in between them."""
        jobs = self._jobs.pending()
        deployment = next(iter(self._api.items(f"{self._apps}/deployments")), None)
        if deployment:
            self._report_ready(deployment)
        if jobs or not self._api.items(f"{self._core}/secrets?labelSelector={_HELM_AT_WORK}"):
            self._cert_manager.reconcile()
            self._roll(deployment)
            if self._pod:
                self._pod.reconcile()
        for job in jobs:
            self._jobs.run(job)
        return bool(jobs)

    def _roll(self, deployment):
        template = deployment and deployment["spec"]["template"]
        if template == self._template:
            return
        if not deployment or template["spec"]["containers"][0]["image"].endswith(BROKEN):
            self.delete_pod()
            return
        if deployment["spec"]["strategy"]["type"] == "Recreate":
            self.delete_pod()
        self._replace(template)

    def _replace(self, template):
        """In a rolling update the old pod stays until the new one is admitted and has its files."""
        self._api.catch_up(MUTATING)
        account = f"{self._core}/serviceaccounts/{template['spec']['serviceAccountName']}"
        admitted = self._api.try_pod(self._namespace, template["metadata"]["labels"])[0] == 201
        if not admitted or not self._api.get(account):
            return
        is_spark = "spark-operator" in template["spec"]["containers"][0]["image"]
        try:
            pod = (StandIn if is_spark else PlainServer)(self._api, self._namespace, template)
            self.delete_pod()
            pod.start(self._port)
        except CrashLoop:
            return
        self._pod, self._template = pod, template

    def _report_ready(self, deployment):
        """Helm 4 reads the Deployment's status, and Helm 3 its ReplicaSet's."""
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
