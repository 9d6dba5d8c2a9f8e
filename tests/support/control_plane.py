"""A real etcd and kube-apiserver on loopback, with no nodes, and a small client for it."""

import itertools
import json
import secrets
import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection

from tests.support import pki
from tests.support.ports import reserved_port
from tests.support.programs import program

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
MUTATING = f"{ADMISSION}/mutatingwebhookconfigurations"
VALIDATING = f"{ADMISSION}/validatingwebhookconfigurations"
POLICIES = [f"{ADMISSION}/validatingadmissionpolic{end}" for end in ("ies", "ybindings")]
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# The API server's only system root, for webhooks that give no caBundle.
PUBLIC_CA = pki.issue(subject="CN=public")
CLOSED_PORT = reserved_port()
_ENVIRONMENT = {"GOGC": "400", "SSL_CERT_FILE": "roots.pem", "SSL_CERT_DIR": "none"}
_NUMBERS = itertools.count(1)


def unique_name(prefix):
    """A name that this process has not given out yet. It ends in six digits of its own.

    They are counted, since random ones would collide now and then among hundreds of namespaces.
    """
    return f"{prefix}-{next(_NUMBERS):06}"


def rule(group, *resources, **fields):
    """A webhook rule that matches the creation of these resources."""
    every = {"operations": ["CREATE"], "apiVersions": ["*"]}
    return {**every, "apiGroups": [group], "resources": list(resources), **fields}


def eventually(observe, expected, seconds=20):
    """Asserts that `observe()` returns `expected` within the time.

    The API server takes a moment to act on new webhooks and permissions.
    """
    deadline, pause = time.monotonic() + seconds, 0.005
    while (seen := observe()) != expected and time.monotonic() < deadline:
        time.sleep(pause := min(pause * 2, 0.2))
    assert seen == expected


class Api:
    """A client of the test API server, logged in with one token."""

    def __init__(self, port, ca, token):
        self.port, self.ca, self.token = port, ca, token
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.load_verify_locations(cadata=ca.decode())
        self._idle = []

    def _connect(self, timeout=60):
        return HTTPSConnection("127.0.0.1", self.port, context=self._context, timeout=timeout)

    def _connection(self):
        """A recently used connection, or a new one.

        A handshake costs more than most requests. The server closes what idles for 90 s.
        """
        with suppress(IndexError):
            connection, used = self._idle.pop()
            if time.monotonic() - used < 30:
                return connection
            connection.close()
        return self._connect()

    def _send(self, connection, method, path, body=None, patch="merge-patch+json"):
        kind = f"application/{patch}" if method == "PATCH" else "application/json"
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": kind,
            "User-Agent": "stand-in",
        }
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse()

    def request(self, method, path, body=None, **options):
        """Sends a request, and returns the status and the body, parsed if it is a JSON object."""
        connection = self._connection()
        response = self._send(connection, method, path, body, **options)
        text = response.read()
        self._idle.append((connection, time.monotonic()))
        return response.status, json.loads(text) if text.startswith(b"{") else text

    def must(self, method, path, body=None):
        """Sends a request that has to succeed, and returns the body."""
        status, answer = self.request(method, path, body)
        assert status < 300, answer
        return answer

    def apply(self, address, content, manager):
        """Applies the object server-side and forces conflicts, as controllers do."""
        address += f"?fieldManager={manager}&force=true"
        return self.request("PATCH", address, content, patch="apply-patch+yaml")

    def get(self, path):
        """The object at the path, or None if it does not exist."""
        status, answer = self.request("GET", path)
        assert status in (200, 404), answer
        return answer if status == 200 else None

    def items(self, path):
        # Kubernetes 1.30 leaves the key out of an empty list of admission policies.
        return self.must("GET", path).get("items", [])

    @contextmanager
    def watch(self, path, changed):
        """Sets the event `changed` whenever an object under that path changes."""

        def follow(response):
            with suppress(OSError, HTTPException):
                while response.readline():
                    changed.set()

        with closing(self._connect(timeout=None)) as connection:
            response = self._send(connection, "GET", f"{path}?watch=true&resourceVersion=0")
            follower = threading.Thread(target=follow, args=(response,))
            follower.start()
            try:
                yield
            finally:
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)
                follower.join()

    def inject(self, address, bundle):
        """Sets each caBundle of a webhook configuration. Returns False if it cannot be written."""
        status, configuration = self.request("GET", address)
        if status != 200:
            return False
        clients = [webhook["clientConfig"] for webhook in configuration.get("webhooks", ())]
        if all(client.get("caBundle") == bundle for client in clients):
            return True
        for client in clients:
            client["caBundle"] = bundle
        return self.request("PUT", address, configuration)[0] == 200

    def new_namespace(self, prefix):
        """Creates a namespace that no other test has, and returns its name."""
        name = unique_name(prefix)
        self.must("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def as_account(self, namespace, name):
        """A client that is logged in as this ServiceAccount."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return Api(self.port, self.ca, self.must("POST", path, {"spec": {}})["status"]["token"])

    def try_pod(self, namespace, labels):
        """Creates a pod with these labels as a dry run, and returns the status and the body."""
        pod = {
            "metadata": {"name": "probe", "labels": labels},
            "spec": {"containers": [{"name": "c", "image": "i"}]},
        }
        return self.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)

    def catch_up(self, *paths):
        """Waits until the API server acts on every webhook configuration under these paths.

        It learns of them in order, so it is enough to add one more and see that reject a pod.
        """
        for path in paths:
            # Mutating webhooks are called in the order of their names, and this must be the first.
            name = unique_name("0.marker.webhook")
            marker = {
                "name": name,
                "clientConfig": {"url": f"https://127.0.0.1:{CLOSED_PORT}"},
                "objectSelector": {"matchLabels": {"marker": name}},
                "rules": [rule("", "pods")],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }
            self.must("POST", path, {"metadata": {"name": name}, "webhooks": [marker]})
            eventually(lambda n=name: f'"{n}' in self._rejection_message({"marker": n}), True)
            self.must("DELETE", f"{path}/{name}")

    def catch_up_on_policies(self):
        """Waits until the API server acts on every admission policy written so far.

        It compiles them all once a second, so it is enough to add one more and see that deny a pod.
        """
        name = unique_name("marker")
        constraints = {
            "objectSelector": {"matchLabels": {"marker": name}},
            "resourceRules": [rule("", "pods")],
        }
        specs = [
            {"matchConstraints": constraints, "validations": [{"expression": "false"}]},
            {"policyName": name, "validationActions": ["Deny"]},
        ]
        for path, spec in zip(POLICIES, specs, strict=True):
            self.must("POST", path, {"metadata": {"name": name}, "spec": spec})
        eventually(lambda: name in self._rejection_message({"marker": name}), True)
        for path in POLICIES:
            self.must("DELETE", f"{path}/{name}")

    def catch_up_on_permissions(self, namespace):
        """Waits until the API server acts on all roles and bindings, of both scopes."""
        name = unique_name("marker")
        for kind, root in (("ClusterRole", RBAC), ("Role", f"{RBAC}/namespaces/{namespace}")):
            roles, bindings = f"{root}/{kind.lower()}s", f"{root}/{kind.lower()}bindings"
            named = {"metadata": {"name": name}}
            granted = {"apiGroups": [""], "resources": [kind], "verbs": ["get"]}
            self.must("POST", roles, {**named, "rules": [granted]})
            binding = {
                "roleRef": {"kind": kind, "name": name},
                "subjects": [{"kind": "User", "name": name}],
            }
            self.must("POST", bindings, named | binding)
            eventually(lambda kind=kind: self._may_get(name, namespace, kind), True)
            for path in (bindings, roles):
                self.must("DELETE", f"{path}/{name}")

    def _may_get(self, user, namespace, resource):
        attributes = {"namespace": namespace, "verb": "get", "resource": resource}
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        answer = self.must("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer["status"]["allowed"]

    def reload_webhooks(self, namespace):
        """Makes the API server act on what is stored for the Services of that namespace.

        If a request coincides with a write, it can cache the old version until the next write.
        """
        for path in (MUTATING, VALIDATING):
            for configuration in self.items(path):
                clients = [each["clientConfig"] for each in configuration.get("webhooks", ())]
                if any(_leads_to(each, namespace) for each in clients):
                    address = f"{path}/{configuration['metadata']['name']}"
                    for value in ("1", None):
                        self.must("PATCH", address, {"metadata": {"annotations": {"touch": value}}})
            self.catch_up(path)

    def _rejection_message(self, labels):
        return self.try_pod("default", labels)[1].get("message", "")

    def remove_webhooks(self):
        """Deletes every webhook configuration and admission policy, and waits for the effect."""
        had_policies = any(self.items(path) for path in POLICIES)
        for path in (MUTATING, VALIDATING, *POLICIES):
            self.must("DELETE", path)
        # A deleted webhook is still called for a moment, and could reject the next test's pods.
        eventually(lambda: self.try_pod("default", {})[0], 201)
        # So is a deleted policy. Waiting for that takes a second, so only if there was one.
        if had_policies:
            self.catch_up_on_policies()

    def write_kubeconfig(self, path):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority-data": pki.encoded(self.ca),
        }
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps(content))
        path.chmod(0o600)
        return path


def _leads_to(client, namespace):
    """Whether a clientConfig has a URL, or a Service in this namespace."""
    return "url" in client or client["service"]["namespace"] == namespace


class ControlPlane:
    """Runs etcd and kube-apiserver for a `with` block, with their files and logs in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self._processes = []

    def __enter__(self):
        etcd, server = program("etcd"), program("kube-apiserver")
        client, peer, port = (reserved_port() for _ in range(3))
        client, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        ca, token = pki.issue(), secrets.token_hex(16)
        serving = pki.issue("127.0.0.1", ca)
        files = {
            "tls.crt": serving.pem,
            "tls.key": serving.key_pem,
            "roots.pem": PUBLIC_CA.pem,
            "tokens": f"{token},admin,admin,system:masters".encode(),
        }
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        self.api = Api(port, ca.pem, token)
        self.kubeconfig = self.api.write_kubeconfig(self.folder / "kubeconfig")
        self._start(
            etcd,
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        self._start(
            server,
            f"--etcd-servers={client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://127.0.0.1:{port}",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            # Cluster IPs are on loopback too, so no Service can lead off this machine.
            "--service-cluster-ip-range=127.64.0.0/20",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            # Made for large clusters. Here they cost time: a list waits for the cache to catch up.
            "--enable-priority-and-fairness=false",
            "--watch-cache=false",
        )
        try:
            eventually(self._is_ready, True, seconds=90)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start(self, *command):
        with open(self.folder / f"{len(self._processes)}.log", "wb") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=self.folder, env=_ENVIRONMENT, stdout=log, stderr=log)
            )

    def _is_ready(self):
        assert all(process.poll() is None for process in self._processes), (
            f"see the logs in {self.folder}"
        )
        try:
            return self.api.request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
