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
    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self.ran = []

    @contextmanager
    def watching(self):
        """For Helm, which waits for each hook before it creates the next."""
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
        return [job for job in self._api.items(self._jobs) if "conditions" not in job["status"]]

    def run_pending(self):
        """Jobs that start together race on a cluster. Here cleanup, first by name, ends first."""
        for job in self.pending():
            self.run(job)

    def run(self, job):
        name = job["metadata"]["name"]
        status = _COMPLETE if self._succeeds(job["spec"]["template"]["spec"]) else _FAILED
        self.ran.append(name)
        self._api.request("PATCH", f"{self._jobs}/{name}/status", {"status": status})

    def _succeeds(self, pod):
        container = pod["containers"][0]
        words = container.get("command", []) + container.get("args", [])
        if "kube-webhook-certgen" in container["image"]:
            account = self._api.as_account(self._namespace, pod["serviceAccountName"])
            return _certgen(account, words[0], flags_of(container))
        if words[0].endswith("gencerts.sh"):
            namespace, service, secret = (
                words[words.index(flag) + 1] for flag in ("-n", "-s", "-r")
            )
            content = {
                "metadata": {"name": secret},
                "data": pki.fresh_secret_data(service, namespace),
            }
            self._api.request("POST", f"/api/v1/namespaces/{namespace}/secrets", content)
        for path in re.findall(r"-X DELETE \$api(\S+)", " ".join(words)):
            self._api.request("DELETE", f"{path}?propagationPolicy=Background")
        return words != ["false"]


def _certgen(api, verb, flags):
    """`create` keeps a Secret that exists. `patch` fails without its configurations."""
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
