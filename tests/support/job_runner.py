"""Does what the sample charts' Jobs would do, since no node runs them."""

import re
import threading

from tests.support import pki

_DONE = "2026-01-01T00:00:00Z"


class JobRunner:
    def __init__(self, api, namespace):
        self._api = api
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.ran = []
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self):
        while not self._stopped.wait(0.1):
            self.run_pending()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def run_pending(self):
        with self._lock:
            for job in self._api.get(self._jobs)["items"]:
                if "completionTime" not in job["status"]:
                    self._run(job["spec"]["template"]["spec"]["containers"][0])
                    self.ran.append(job["metadata"]["name"])
                    conditions = [
                        {"type": kind, "status": "True"}
                        for kind in ("SuccessCriteriaMet", "Complete")
                    ]
                    status = {"startTime": _DONE, "completionTime": _DONE, "conditions": conditions}
                    self._api.request(
                        "PATCH",
                        f"{self._jobs}/{job['metadata']['name']}/status",
                        {"status": status},
                    )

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
