"""A stand-in for one pod of the Spark operator, in any of its three designs.

It differs from the real one in its port: that registers 443, and this one the port that it got.
"""

from base64 import b64decode

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import MUTATING, VALIDATING, eventually

SPARK_POD = {"sparkoperator.k8s.io/launched-by-spark-operator": "true"}


class CrashLoop(Exception):
    pass


def flags_of(container):
    return dict(word.lstrip("-").partition("=")[::2] for word in container["args"])


class StandIn:
    def __init__(self, admin, namespace, template):
        self._admin, self.namespace, self.template = admin, namespace, template
        pod = template["spec"]
        self.flags = flags_of(pod["containers"][0])
        self.api = admin.as_account(namespace, pod["serviceAccountName"])
        self.server = self._bundle = None
        mounted = [volume["secret"]["secretName"] for volume in pod.get("volumes", ())]
        secret = self.flags.get("webhook-secret-name") or "".join(mounted)
        self._secret = f"/api/v1/namespaces/{namespace}/secrets/{secret}"
        self._fails_closed = self.flags.get("webhook-fail-on-error") == "true"
        self._registers = self.flags.get("enable-webhook") == "true"

    def start(self, port=0):
        if self._fails_closed and not self.flags.get("webhook-namespace-selector"):
            raise CrashLoop("failing closed needs a namespace selector")
        if not self._registers and "mutating-webhook-name" not in self.flags:
            return self
        eventually(lambda: self.api.request("GET", self._secret)[0] in (200, 404), True)
        data = self._certificates()
        self.server = AdmissionServer(
            *self._pair(data), port=port, mark=self.namespace, wants=self._wants
        )
        if self._registers:
            self.register(data["ca-cert.pem"])
        else:
            self._bundle = data["ca-cert.pem"]
            for address in self._injected():
                eventually(lambda address=address: self.api.request("GET", address)[0], 200)
            self.reconcile()
        return self

    def _certificates(self):
        stored = self._admin.get(self._secret)
        if "webhook-secret-name" not in self.flags:
            if stored is None:
                raise CrashLoop("the mounted Secret does not exist")
            return stored["data"]
        if stored and not self._registers:
            return stored["data"]
        data = pki.fresh_secret_data(self.flags["webhook-svc-name"], self.namespace)
        if self._registers:
            if stored is None:
                raise CrashLoop("the Secret to fill does not exist")
            self.api.must(
                "PUT", self._secret, {**stored, "data": {**stored.get("data", {}), **data}}
            )
        else:
            folder, _, name = self._secret.rpartition("/")
            self.api.must("POST", folder, {"metadata": {"name": name}, "data": data})
        return data

    def _pair(self, data):
        return b64decode(data["server-cert.pem"]), b64decode(data["server-key.pem"])

    def _wants(self, request):
        watched = self.flags.get("namespace", self.flags.get("namespaces"))
        labels = request["object"]["metadata"].get("labels", {})
        return watched in ("", request["namespace"]) and SPARK_POD.items() <= labels.items()

    def reload(self):
        """What the real one does every 15 minutes. It does not register the new CA."""
        self.server.present(*self._pair(self._admin.get(self._secret)["data"]))

    def _paths(self):
        return [MUTATING, VALIDATING][
            : 1 + (self.flags.get("enable-resource-quota-enforcement") == "true")
        ]

    def register(self, bundle):
        name = self.flags["webhook-config-name"]
        service = {
            "namespace": self.flags["webhook-svc-namespace"],
            "name": self.flags["webhook-svc-name"],
        }
        for path in self._paths():
            group, version, resource = (
                ("", "v1", "pods")
                if path == MUTATING
                else ("sparkoperator.k8s.io", "v1beta2", "sparkapplications")
            )
            webhook = {
                "name": "webhook.sparkoperator.k8s.io",
                "clientConfig": {
                    "caBundle": bundle,
                    "service": {**service, "port": self.server.server_port},
                },
                "rules": [
                    {
                        "operations": ["CREATE"],
                        "apiGroups": [group],
                        "apiVersions": [version],
                        "resources": [resource],
                    }
                ],
                "failurePolicy": "Fail" if self._fails_closed else "Ignore",
                "sideEffects": "NoneOnDryRun",
                "admissionReviewVersions": ["v1"],
            }
            for kind in ("namespace", "object"):
                if selector := self.flags.get(f"webhook-{kind}-selector"):
                    webhook[f"{kind}Selector"] = {
                        "matchLabels": dict(pair.split("=") for pair in selector.split(","))
                    }
            if existing := self.api.get(f"{path}/{name}"):
                self.api.must("PUT", f"{path}/{name}", {**existing, "webhooks": [webhook]})
            else:
                self.api.must("POST", path, {"metadata": {"name": name}, "webhooks": [webhook]})

    def _injected(self):
        return [
            f"{MUTATING}/{self.flags['mutating-webhook-name']}",
            f"{VALIDATING}/{self.flags['validating-webhook-name']}",
        ]

    def reconcile(self):
        """Version 2 watches its configurations, and writes its CA wherever that is missing."""
        if self.server and self._bundle:
            for address in self._injected():
                self.api.inject(address, self._bundle)

    def terminate(self):
        """On SIGTERM the real one deregisters, unless it fails closed."""
        if self.server and self._registers and not self._fails_closed:
            for path in self._paths():
                self.api.request("DELETE", f"{path}/{self.flags['webhook-config-name']}")
        self.crash()

    def crash(self):
        if self.server:
            self.server.stop()
            self.server = None
