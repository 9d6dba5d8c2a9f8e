"""Webhooks that the real API server really calls, on servers on loopback."""

import json
import re
import ssl
import tempfile
from http.server import BaseHTTPRequestHandler

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import ADMISSION, eventually
from tests.support.ports import reserved_port

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def rule(resource, group="", operation="CREATE"):
    """A webhook rule that matches one operation on one resource."""
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": [resource],
        "operations": [operation],
    }


class Server(AdmissionServer):
    """A server that allows or denies every request, and records each in `requests`.

    It also answers as a conversion webhook, and as an aggregated API with no resources.
    """

    def __init__(self, certificate, key, *, allows=True, port=0):
        self.allows, self.requests = allows, []
        super().__init__(certificate, key, port=port)
        self.RequestHandlerClass = _Handler

    def present(self, certificate, key):
        """Serves this certificate even if OpenSSL finds it weak: the API server is the judge."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT@SECLEVEL=0")
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(certificate + key)
            context.load_cert_chain(file.name)
        self._context = context


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        found = re.fullmatch(r"/apis/([^/]+/v1)(\?.*)?", self.path)
        if found:
            self._reply({"kind": "APIResourceList", "groupVersion": found[1], "resources": []})
        else:
            self.send_error(404)

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.requests.append(request)
        if review["kind"] == "ConversionReview":
            objects = [
                {**content, "apiVersion": request["desiredAPIVersion"]}
                for content in request["objects"]
            ]
            response = {"convertedObjects": objects, "result": {"status": "Success"}}
        else:
            response = {"allowed": self.server.allows}
        self._reply({**review, "response": {"uid": request["uid"], **response}})

    def _reply(self, content):
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class LiveSite:
    """A namespace with a Service that leads to loopback. Its webhooks select only itself."""

    def __init__(self, api):
        self.api, self.namespace = api, api.new_namespace("live")
        self.core = f"/api/v1/namespaces/{self.namespace}"
        self.ca, self.host = pki.issue(), f"heron.{self.namespace}.svc"
        self.group = f"{self.namespace}.example"
        self._servers, self._created = [], []
        spec = {"type": "ExternalName", "externalName": "localhost"}
        api.must("POST", f"{self.core}/services", {"metadata": {"name": "heron"}, "spec": spec})

    def close(self):
        for server in self._servers:
            server.stop()
        for path in reversed(self._created):
            self.api.request("DELETE", path)

    def create(self, path, content):
        """Creates an object, which `close` deletes again."""
        self._created.append(f"{path}/{content['metadata']['name']}")
        return self.api.must("POST", path, content)

    def serve(self, leaf=None, chain=b"", **options):
        """Starts a server with the certificate `leaf`, by default a valid one."""
        leaf = leaf or pki.issue(self.host, self.ca)
        self._servers.append(Server(leaf.pem + chain, leaf.key_pem, **options))
        return self._servers[-1]

    def client(self, server=None, bundle=None):
        """A clientConfig that calls the server, or without one a closed port."""
        port = server.server_port if server else reserved_port()
        service = {"name": "heron", "namespace": self.namespace, "port": port}
        return {"service": service, "caBundle": pki.encoded(bundle or self.ca.pem)}

    def webhook(self, name, server, policy="Fail", rules=None, bundle=None, **fields):
        """A webhook that calls the server for objects in this namespace labelled `for: NAME`."""
        return {
            "name": f"{name}.{self.group}",
            "clientConfig": self.client(server, bundle),
            "rules": rules or [rule("pods")],
            "failurePolicy": policy,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "objectSelector": {"matchLabels": {"for": name}},
            **fields,
        }

    def register(self, *webhooks, kind="Mutating", name="hooks", **metadata):
        """Creates a webhook configuration, and returns its kind and name once it is in effect.

        A temporary last webhook, which denies a request, shows when that is.
        """
        witness, label = self.serve(allows=False), f"witness-{kind.lower()}-{name}"
        last = self.webhook(label, witness, rules=[rule("podtemplates")])
        path = f"{ADMISSION}/{kind.lower()}webhookconfigurations"
        content = {"metadata": {"name": name, **metadata}, "webhooks": [*webhooks, last]}
        self.create(path, content)
        template = {
            "metadata": {"name": "witness", "labels": {"for": label}},
            "template": {"spec": {"containers": [{"name": "c", "image": "i"}]}},
        }
        address = f"{self.core}/podtemplates?dryRun=All"
        eventually(lambda: self.api.request("POST", address, template)[0], 400)
        self.api.must("PATCH", f"{path}/{name}", {"webhooks": list(webhooks)})
        return f"{kind}WebhookConfiguration", name

    def define(self, kind, schema=ANYTHING, **fields):
        """Creates a CRD, and returns the path of its objects in this namespace."""
        group, plural = self.group, f"{kind.lower()}s"
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
            **fields,
        }
        self.create(CRDS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
        path = f"/apis/{group}/v1/namespaces/{self.namespace}/{plural}"
        eventually(lambda: self.api.request("GET", path)[0], 200)
        return path

    def account(self, kubeconfig, *roles):
        """Writes a kubeconfig for a new ServiceAccount with these roles, each a list of rules."""
        name = kubeconfig.name
        self.api.must("POST", f"{self.core}/serviceaccounts", {"metadata": {"name": name}})
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.namespace}
        metadata = {"name": f"{self.namespace}-{name}"}
        rules = [{"nonResourceURLs": ["/granted"], "verbs": ["get"]}]
        rules += [each for role in roles for each in role]
        self.create(f"{RBAC}/clusterroles", {"metadata": metadata, "rules": rules})
        reference = {"kind": "ClusterRole", **metadata}
        binding = {"metadata": metadata, "roleRef": reference, "subjects": [subject]}
        self.create(f"{RBAC}/clusterrolebindings", binding)
        account = self.api.as_account(self.namespace, name)
        eventually(lambda: account.request("GET", "/granted")[0], 404)
        return account.write_kubeconfig(kubeconfig)


def live_site(api):
    """Yields a LiveSite and closes it afterwards. Wrap it with `pytest.fixture`."""
    site = LiveSite(api)
    yield site
    site.close()
