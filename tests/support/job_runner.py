"""Does what the test charts' Jobs would do, since no node runs them."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support import pki
from tests.support.control_plane import MUTATING, VALIDATING, eventually
from tests.support.stand_in import flags_of

_COMPLETE = {
    "startTime": "2026-01-01T00:00:00Z",
    "completionTime": "2026-01-01T00:00:00Z",
    "conditions": [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")],
}
_FAILED = {
    "startTime": "2026-01-01T00:00:00Z",
    "conditions": [{"type": kind, "status": "True"} for kind in ("FailureTarget", "Failed")],
}


class JobRunner:
    """Carries out the Jobs of one namespace, and sets their status. `ran` has their names."""

    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self.ran = []

    @contextmanager
    def watching(self):
        """Runs Jobs as they appear during the block, since Helm waits for each hook to finish."""
        stopped = threading.Event()

        def watch():
            while not stopped.wait(0.1):
                self.run_pending()

        with ThreadPoolExecutor(1) as pool:
            watcher = pool.submit(watch)
            try:
                yield
            finally:
                stopped.set()
                watcher.result()

    def pending(self):
        """The Jobs that have not run yet."""
        return [job for job in self._api.items(self._jobs) if "conditions" not in job["status"]]

    def run_pending(self):
        """Runs the pending Jobs in the order of their names, so the cleanup Job ends first.

        On a cluster, Jobs that start together race.
        """
        for job in self.pending():
            self.run(job)

    def run(self, job):
        name = job["metadata"]["name"]
        status = _COMPLETE if self._succeeds(job["spec"]["template"]["spec"]) else _FAILED
        self.ran.append(name)
        self._api.request("PATCH", f"{self._jobs}/{name}/status", {"status": status})

    def _succeeds(self, pod):
        """Does what the pod's command would do, and returns whether it would exit with 0."""
        container = pod["containers"][0]
        command = container.get("command", []) + container.get("args", [])
        if "kube-webhook-certgen" in container["image"]:
            service_account = self._api.as_account(self._namespace, pod["serviceAccountName"])
            return _certgen(service_account, command[0], flags_of(container))
        if command[0].endswith("gencerts.sh"):
            namespace, service, secret = (
                command[command.index(flag) + 1] for flag in ("-n", "-s", "-r")
            )
            content = {
                "metadata": {"name": secret},
                "data": pki.fresh_secret_data(service, namespace),
            }
            self._api.request("POST", f"/api/v1/namespaces/{namespace}/secrets", content)
        for path in re.findall(r"-X DELETE \$api(\S+)", " ".join(command)):
            self._api.request("DELETE", f"{path}?propagationPolicy=Background")
        return command != ["false"]


def _certgen(api, verb, flags):
    """Does what kube-webhook-certgen does, and returns whether that succeeds.

    `create` keeps a Secret that exists. `patch` fails without its webhook configurations.
    """
    secrets, name = f"/api/v1/namespaces/{flags['namespace']}/secrets", flags["secret-name"]
    eventually(lambda: api.request("GET", f"{secrets}/{name}")[0] in (200, 404), True)
    stored = api.get(f"{secrets}/{name}")
    if verb == "patch":
        return bool(stored) and all(
            api.inject(f"{path}/{flags['webhook-name']}", stored["data"]["ca"])
            for path in (VALIDATING, MUTATING)
        )
    if not stored:
        ca = pki.issue()
        server = pki.issue(flags["host"], ca)
        files = {"ca": ca.pem, "cert": server.pem, "key": server.key_pem}
        data = {key: pki.encoded(content) for key, content in files.items()}
        api.must("POST", secrets, {"metadata": {"name": name}, "data": data})
    return True
