"""Does what the sample charts' Jobs would do, since no node runs them."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support import pki

_COMPLETE = {
    "startTime": "2026-01-01T00:00:00Z",
    "completionTime": "2026-01-01T00:00:00Z",
    "conditions": [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")],
}


class JobRunner:
    def __init__(self, api, namespace):
        self._api = api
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

    def run_pending(self):
        """Jobs that start together race on a cluster. Here cleanup, first by name, ends first."""
        for job in self._api.get(self._jobs)["items"]:
            if "completionTime" not in job["status"]:
                name = job["metadata"]["name"]
                self._run(job["spec"]["template"]["spec"]["containers"][0])
                self.ran.append(name)
                self._api.request("PATCH", f"{self._jobs}/{name}/status", {"status": _COMPLETE})

    def _run(self, container):
        words = container.get("command", []) + container.get("args", [])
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
