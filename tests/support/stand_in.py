"""A stand-in for one pod of the Spark operator, in any of its three designs.

It differs from the real one in its port: that registers 443, and this one the port that it got.
"""

from base64 import b64decode
from contextlib import suppress

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import MUTATING, VALIDATING, eventually

SPARK_POD = {"sparkoperator.k8s.io/launched-by-spark-operator": "true"}


class CrashLoop(Exception):
    """The real pod would fail to start, or exit at once."""


def flags_of(container):
    """A container's `-name=value` arguments, by name."""
    parts = (argument.lstrip("-").partition("=") for argument in container["args"])
    return {name: value for name, _, value in parts}


def certificate_secret(template):
    """The name of the Secret in the server's flags, or else of the first that it mounts."""
    pod = template["spec"]
    mounted = [each["secret"]["secretName"] for each in pod.get("volumes", ()) if "secret" in each]
    return flags_of(pod["containers"][0]).get("webhook-secret-name") or "".join(mounted[:1])


def mounted_files(api, namespace, pod):
    """The files that Secret volumes give the first container, by path. May raise CrashLoop."""
    sources = {volume["name"]: volume.get("secret") for volume in pod.get("volumes", ())}
    files = {}
    for mount in pod["containers"][0].get("volumeMounts", ()):
        if not (source := sources[mount["name"]]):
            continue
        secret = api.get(f"/api/v1/namespaces/{namespace}/secrets/{source['secretName']}")
        if not secret and not source.get("optional"):
            raise CrashLoop("the mounted Secret does not exist")
        data = (secret or {}).get("data", {})
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] not in data:
                raise CrashLoop("the volume names a key that the Secret lacks")
            files[f"{mount['mountPath']}/{item['path']}"] = b64decode(data[item["key"]])
    return files


class StandIn:
    """A Spark operator pod that acts on the flags of its template, as its ServiceAccount."""

    def __init__(self, admin, namespace, template, patience=20):
        """`patience` is the seconds that it waits for its permissions to take effect."""
        self._patience = patience
        self._admin, self.namespace, self.template = admin, namespace, template
        pod = template["spec"]
        self.flags = flags_of(pod["containers"][0])
        self.api = admin.as_account(namespace, pod["serviceAccountName"])
        self.server = self._bundle = None
        secret = certificate_secret(template)
        self._secret = f"/api/v1/namespaces/{namespace}/secrets/{secret}"
        self._fails_closed = self.flags.get("webhook-fail-on-error") == "true"
        self._registers = self.flags.get("enable-webhook") == "true"
        self.deregisters = self._registers and not self._fails_closed

    def start(self, port=0):
        """Serves the webhook, and registers it or injects its CA. May raise CrashLoop."""
        if self._fails_closed and not self.flags.get("webhook-namespace-selector"):
            raise CrashLoop("failing closed needs a namespace selector")
        if not self._registers and "mutating-webhook-name" not in self.flags:
            return self
        self._await_access(self._secret)
        data = self._certificates()
        self.server = AdmissionServer(
            *self._pair(data), port=port, mark=self.namespace, wants=self._wants
        )
        if self._registers:
            self.register(data["ca-cert.pem"])
        else:
            self._bundle = data["ca-cert.pem"]
            for address in self._injected_addresses() if self._patience else ():
                self._await_access(address)
            self.reconcile()
        return self

    def _await_access(self, address):
        try:
            eventually(
                lambda: self.api.request("GET", address)[0] in (200, 404), True, self._patience
            )
        except AssertionError:
            raise CrashLoop(f"it may not read {address}") from None

    def _certificates(self):
        """The Secret data to serve with: mounted, read from the API, or generated and stored."""
        stored = self._admin.get(self._secret)
        if "webhook-secret-name" not in self.flags:
            return self._mounted_data()
        if stored and stored.get("data") and not self._registers:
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

    def _mounted_data(self):
        files = mounted_files(self._admin, self.namespace, self.template["spec"])
        data = {path.rpartition("/")[2]: pki.encoded(content) for path, content in files.items()}
        if not all(data.get(f"{name}.pem") for name in ("ca-cert", "server-cert", "server-key")):
            raise CrashLoop("the certificate is not in the volume")
        return data

    def _pair(self, data):
        return b64decode(data["server-cert.pem"]), b64decode(data["server-key.pem"])

    def _wants(self, request):
        """Whether the request is for a Spark pod in a namespace that the operator watches."""
        watched = self.flags.get("namespace", self.flags.get("namespaces"))
        labels = request["object"]["metadata"].get("labels", {})
        return watched in ("", request["namespace"]) and SPARK_POD.items() <= labels.items()

    def reload(self):
        """Serves the certificate that is in the Secret now."""
        self.server.present(*self._pair(self._admin.get(self._secret)["data"]))

    def pass_time(self):
        """Rereads a mounted Secret, as the operator does every 15 minutes. The CA is not
        registered.
        """
        if self.server and "webhook-secret-name" not in self.flags:
            with suppress(CrashLoop):
                self.server.present(*self._pair(self._mounted_data()))

    def _registered_paths(self):
        """The API paths of the kinds of webhook configuration that version 1 registers."""
        if self.flags.get("enable-resource-quota-enforcement") == "true":
            return [MUTATING, VALIDATING]
        return [MUTATING]

    def register(self, bundle):
        """Creates or updates the operator's webhook configurations, as version 1 does at start."""
        name = self.flags["webhook-config-name"]
        service = {
            "namespace": self.flags["webhook-svc-namespace"],
            "name": self.flags["webhook-svc-name"],
        }
        for path in self._registered_paths():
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

    def _injected_addresses(self):
        """The API paths of the webhook configurations that version 2 injects its CA into."""
        return [
            f"{MUTATING}/{self.flags['mutating-webhook-name']}",
            f"{VALIDATING}/{self.flags['validating-webhook-name']}",
        ]

    def reconcile(self):
        """Writes the CA wherever it is missing, as version 2 does by watching its webhooks."""
        if self.server and self._bundle:
            for address in self._injected_addresses():
                self.api.inject(address, self._bundle)

    def terminate(self):
        """Stops as on SIGTERM: deregisters first, unless the operator fails closed."""
        if self.server and self.deregisters:
            for path in self._registered_paths():
                self.api.request("DELETE", f"{path}/{self.flags['webhook-config-name']}")
        self.crash()

    def crash(self):
        """Stops serving, and cleans nothing up."""
        if self.server:
            self.server.stop()
            self.server = None
