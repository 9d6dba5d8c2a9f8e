"""The webhook servers that the test charts' pods would run."""

from base64 import b64decode
from contextlib import suppress

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import CRDS, MUTATING, VALIDATING
from tests.support.stand_in import CrashLoop, StandIn, flags_of, mounted_files

# The label of an object that these servers mutate.
MUTATE = {"mutate": "true"}


def pod_of(api, namespace, template):
    """A stand-in, not yet started, for the server that this pod template would run."""
    container = template["spec"]["containers"][0]
    if "spark-operator" in container["image"]:
        api.catch_up_on_permissions(namespace)
        return StandIn(api, namespace, template, patience=0)
    kind = SelfSigningServer if "crd-name" in flags_of(container) else PlainServer
    return kind(api, namespace, template)


def serve(certificate, key, port, mark):
    """Starts an admission server that mutates the objects labelled with MUTATE."""

    def wants(request):
        return MUTATE.items() <= request["object"]["metadata"].get("labels", {}).items()

    return AdmissionServer(certificate, key, port=port, mark=mark, wants=wants)


class PlainServer:
    """A pod that loads its certificate from a volume at start, and never calls the API server."""

    deregisters = False

    def __init__(self, api, namespace, template):
        self._api, self._namespace, self._spec = api, namespace, template["spec"]
        self._flags = flags_of(self._spec["containers"][0])
        self.server = None
        self._pair = self._load()

    def _load(self):
        """The certificate and key from the pod's volumes. Raises CrashLoop if either is missing."""
        files = mounted_files(self._api, self._namespace, self._spec)
        pair = [files.get(self._flags[flag]) for flag in ("tls-cert-file", "tls-key-file")]
        if not all(pair):
            raise CrashLoop("the certificate is not in the volume")
        return pair

    def start(self, port):
        self.server = serve(*self._pair, port, self._namespace)

    def reconcile(self):
        """Reloads the certificate, if the server has the flag for watching it."""
        if "watch-certificate" in self._flags:
            with suppress(CrashLoop):
                self.server.present(*self._load())

    def pass_time(self):
        """Does nothing, since this server has no timer."""

    def crash(self):
        if self.server:
            self.server.stop()
            self.server = None

    terminate = crash


class SelfSigningServer(PlainServer):
    """A pod that keeps its own certificate in a Secret, and injects the CA once, at start."""

    def _load(self):
        secrets = f"/api/v1/namespaces/{self._namespace}/secrets"
        name = self._flags["webhook-secret-name"]
        if not (secret := self._api.get(f"{secrets}/{name}")):
            data = pki.fresh_secret_data(self._flags["service-name"], self._namespace)
            secret = self._api.must("POST", secrets, {"metadata": {"name": name}, "data": data})
        self._bundle = secret["data"]["ca-cert.pem"]
        return [b64decode(secret["data"][f"server-{part}.pem"]) for part in ("cert", "key")]

    def start(self, port):
        addresses = [f"{path}/{self._flags['webhook-name']}" for path in (MUTATING, VALIDATING)]
        if not all(self._api.inject(address, self._bundle) for address in addresses):
            raise CrashLoop("a configuration does not exist")
        conversion = {"webhook": {"clientConfig": {"caBundle": self._bundle}}}
        definition = f"{CRDS}/{self._flags['crd-name']}"
        self._api.request("PATCH", definition, {"spec": {"conversion": conversion}})
        super().start(port)
