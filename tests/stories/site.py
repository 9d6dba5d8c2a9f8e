"""One install of a chart: its namespaces, its server, and what becomes of requests."""

from base64 import b64decode
from contextlib import suppress
from functools import cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from tests.support import pki, spark
from tests.support.control_plane import CRDS, MUTATING, PUBLIC_CA, RBAC, VALIDATING, unique_name
from tests.support.node import Node
from tests.support.ports import reserved_port
from tests.support.servers import MUTATE, serve
from tests.support.stand_in import certificate_secret

_BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
_EXECUTOR = spark.pod("executor")
_SPARK = "sparkoperator.k8s.io/v1beta2"
# A sample of each resource: its version, kind, the labels that get it mutated, and its fields.
_SAMPLES = {
    "pods": ("v1", "Pod", _EXECUTOR["metadata"]["labels"], {"spec": _EXECUTOR["spec"]}),
    "configmaps": ("v1", "ConfigMap", MUTATE, {}),
    "widgets": ("example.com/v1", "Widget", MUTATE, {}),
    "ingresses": ("networking.k8s.io/v1", "Ingress", {}, {"spec": {"defaultBackend": _BACKEND}}),
    "sparkapplications": (_SPARK, "SparkApplication", {}, {}),
    "scheduledsparkapplications": (_SPARK, "ScheduledSparkApplication", {}, {}),
    # Stored as v1, so it has to be converted.
    "nests": ("{namespace}.example.com/v2", "Nest", {}, {}),
}
_TERM = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}


@cache
def supplied_ca(number):
    """The CA that the user supplies in the step of this number, or the public one for None."""
    return PUBLIC_CA if number is None else pki.issue()


def _trusts(client, served):
    """Whether a CA of the clientConfig has signed the served certificate."""
    bundle = b64decode(client.get("caBundle", "")) or PUBLIC_CA.pem
    with suppress(ValueError):
        for ca in x509.load_pem_x509_certificates(bundle):
            with suppress(ValueError, TypeError, InvalidSignature):
                x509.load_pem_x509_certificate(served).verify_directly_issued_by(ca)
                return True
    return False


class Site:
    """One install of a chart, with a namespace for its server and one, `users`, for requests."""

    def __init__(self, api, chart, release=None):
        self.api, self.chart = api, chart
        self.namespace, self.users = api.new_namespace("server"), api.new_namespace("users")
        self.core = f"/api/v1/namespaces/{self.namespace}"
        self.release = release or "app" + self.namespace[-6:]
        self.port = reserved_port()
        self.node = Node(api, self.namespace, self.port)
        self._outside = self._outside_ca = None
        if "pods" in chart.intercepts:
            api.must("POST", spark.applications(self.users), spark.application())

    def close(self):
        """Stops the servers, and deletes what could disturb later stories.

        Webhook configurations and admission policies are left to `Api.remove_webhooks`.
        """
        for stop in (self.node.pod and self.node.pod.crash, self._outside and self._outside.stop):
            if stop:
                stop()
        for path in (f"{RBAC}/clusterroles", f"{RBAC}/clusterrolebindings"):
            self.api.request("DELETE", f"{path}/{self.release}-operator")
        self.api.request("DELETE", spark.applications(self.users))
        self.api.request("DELETE", f"{CRDS}/nests.{self.namespace}.example.com")
        self.api.request("DELETE", f"{self.core}/secrets")

    @property
    def server(self):
        """The admission server that is running, or None."""
        return self._outside or (self.node.pod and self.node.pod.server)

    def is_down(self):
        """Whether it is installed, and has no server that each of its webhooks trusts."""
        if self.chart.has_pods and not self.deployment():
            return False
        configurations = self.configurations().values()
        clients = [
            webhook["clientConfig"] for each in configurations for webhook in each["webhooks"]
        ]
        return not (self.server and all(_trusts(each, self.server.certificate) for each in clients))

    def client_is_trusting(self):
        """Whether the CA in the chart's kubeconfig has signed what the server serves."""
        found = self.api.get(f"{self.core}/secrets/client")
        if not (found and self.server):
            return None
        kubeconfig = b64decode(found["data"]["kubeconfig"]).decode()
        return _trusts({"caBundle": kubeconfig.split()[-1]}, self.server.certificate)

    def serve_outside(self, ca):
        """Runs the user's own server, for a chart without pods, with a certificate from that CA."""
        if ca is not self._outside_ca:
            if self._outside:
                self._outside.stop()
            pair = pki.issue("127.0.0.1", ca)
            self._outside = serve(pair.pem, pair.key_pem, self.port, self.namespace)
            self._outside_ca = ca

    def deployment(self):
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments"
        return next(iter(self.api.items(path)), None)

    def delete_certificate(self):
        """Deletes the Secret that holds the server's certificate."""
        if deployment := self.deployment():
            name = certificate_secret(deployment["spec"]["template"])
            self.api.request("DELETE", f"{self.core}/secrets/{name}")

    def configurations(self):
        """The webhook configurations that call this install, whatever their names, by API path."""
        return {
            f"{path}/{each['metadata']['name']}": each
            for path in (MUTATING, VALIDATING)
            for each in self.api.items(path)
            if any(
                self._calls_this_site(webhook["clientConfig"])
                for webhook in each.get("webhooks", ())
            )
        }

    def _calls_this_site(self, client):
        if "url" in client:
            return f":{self.port}/" in client["url"]
        return client["service"]["namespace"] == self.namespace

    def edit_webhooks(self, how):
        """Changes each webhook as another field manager, in one of the ways of story.EDITS."""
        for address, configuration in self.configurations().items():
            for webhook in configuration["webhooks"]:
                if how == "adds-term":
                    webhook["namespaceSelector"]["matchExpressions"] = [_TERM]
                elif how == "turns-off":
                    webhook["namespaceSelector"] = {"matchLabels": {"turned": "off"}}
                else:
                    webhook["failurePolicy"] = "Ignore"
            self.api.must("PUT", f"{address}?fieldManager=another-writer", configuration)

    def contents(self):
        """What an unchanged deploy has to leave as it is."""
        stored = self.api.items(f"{self.core}/secrets?labelSelector=owner%21%3Dhelm")
        return {
            "pod": self.node.pod,
            "Deployment": (self.deployment() or {}).get("spec"),
            "Secrets": {each["metadata"]["name"]: each.get("data") for each in stored},
            "webhooks": {key: each["webhooks"] for key, each in self.configurations().items()},
        }

    def send(self, resource, namespace):
        """Creates an object as a dry run. Returns any rejection, and how often this server reviewed
        it.
        """
        version, kind, labels, fields = _SAMPLES[resource]
        version = version.format(namespace=self.namespace)
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        metadata = {"name": unique_name("probe"), "labels": {}}
        if namespace == self.users:
            metadata["labels"] = labels
        status, answer = self.api.request(
            "POST",
            f"{root}/namespaces/{namespace}/{resource}?dryRun=All",
            {"apiVersion": version, "kind": kind, "metadata": metadata, **fields},
        )
        if status != 201:
            return (answer["message"] if isinstance(answer, dict) else f"status {status}"), 0
        if labels:
            mutated_by = answer["metadata"].get("annotations", {}).get("mutated-by", "")
            return None, mutated_by.split().count(self.namespace)
        # A second validation does no harm, and a conversion that fails is a rejection.
        reviewed = self.server and metadata["name"] in self.server.reviewed
        return None, int(bool(reviewed) or resource == "nests")
