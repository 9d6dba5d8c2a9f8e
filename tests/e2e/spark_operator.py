"""Runs in a pod, in place of the Spark operator of chart 1.4, and treats its webhook as that does.

Each start makes a new CA, writes it to the Secret, and registers the webhook as the flags say.
SIGTERM removes the registration, unless the webhook fails closed. Spark's pods get a label, and the
environment variables that their SparkApplication asks for. The real operator adds much more.
"""

import argparse
import base64
import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
from http.client import HTTPSConnection
from pathlib import Path

from server import WebhookServer

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
SPARK = "/apis/sparkoperator.k8s.io/v1beta2"
SECRET_KEYS = ("ca-key.pem", "ca-cert.pem", "server-key.pem", "server-cert.pem")


def parse_flags():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("webhook-fail-on-error", "enable-resource-quota-enforcement"):
        parser.add_argument(f"-{name}", nargs="?", const=True, type=lambda text: text == "true")
    for name, default in {
        "namespace": "",
        "webhook-port": "8080",
        "webhook-timeout": "30",
        "webhook-config-name": "spark-webhook-config",
        "webhook-svc-name": "spark-webhook",
        "webhook-svc-namespace": "spark-operator",
        "webhook-secret-name": "spark-operator-tls",
        "webhook-secret-namespace": "spark-operator",
        "webhook-namespace-selector": "",
        "webhook-object-selector": "",
    }.items():
        parser.add_argument(f"-{name}", default=default)
    flags, _ = parser.parse_known_args()
    if flags.webhook_fail_on_error and not flags.webhook_namespace_selector:
        sys.exit("-webhook-fail-on-error needs -webhook-namespace-selector")
    return flags


def call(method, path, body=None):
    """Calls the API server with the pod's ServiceAccount. None means that there is no object."""
    context = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    connection = HTTPSConnection(os.environ["KUBERNETES_SERVICE_HOST"], context=context)
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/json",
        # This becomes the name of the field manager.
        "User-Agent": "spark-operator",
    }
    connection.request(method, path, body and json.dumps(body), headers)
    response = connection.getresponse()
    answer = json.load(response)
    if response.status == 404:
        return None
    if response.status >= 300:
        sys.exit(f"{method} {path}: {answer['message']}")
    return answer


def make_certificates(host):
    """Writes a new CA and a certificate for that host. Returns them as a Secret's data."""
    new = "openssl req -config /dev/null -x509 -nodes -days 3650 -newkey rsa:2048"
    for arguments in (
        "-subj /CN=spark-operator -keyout ca-key.pem -out ca-cert.pem"
        " -addext basicConstraints=critical,CA:true -addext keyUsage=keyCertSign",
        "-subj /CN=webhook -keyout server-key.pem -out server-cert.pem"
        f" -CA ca-cert.pem -CAkey ca-key.pem -addext subjectAltName=DNS:{host}",
    ):
        subprocess.run(f"{new} {arguments}".split(), check=True, capture_output=True)
    return {key: base64.b64encode(Path(key).read_bytes()).decode() for key in SECRET_KEYS}


def selector(text):
    return {"matchLabels": dict(pair.split("=") for pair in text.split(",") if pair)}


def webhooks(flags, ca_bundle):
    """The webhook to register in each collection of webhook configurations."""
    service = {"name": flags.webhook_svc_name, "namespace": flags.webhook_svc_namespace}
    common = {
        "clientConfig": {"service": {**service, "path": "/webhook"}, "caBundle": ca_bundle},
        "failurePolicy": "Fail" if flags.webhook_fail_on_error else "Ignore",
        "namespaceSelector": selector(flags.webhook_namespace_selector),
        "objectSelector": selector(flags.webhook_object_selector),
        "timeoutSeconds": int(flags.webhook_timeout),
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
    }
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    wanted = {
        f"{ADMISSION}/mutatingwebhookconfigurations": {
            **common,
            "name": "webhook.sparkoperator.k8s.io",
            "rules": [{**pods, "operations": ["CREATE"]}],
        }
    }
    if flags.enable_resource_quota_enforcement:
        applications = {
            "apiGroups": ["sparkoperator.k8s.io"],
            "apiVersions": ["v1beta2"],
            "resources": ["sparkapplications", "scheduledsparkapplications"],
        }
        wanted[f"{ADMISSION}/validatingwebhookconfigurations"] = {
            **common,
            "name": "quotaenforcer.sparkoperator.k8s.io",
            "rules": [{**applications, "operations": ["CREATE", "UPDATE"]}],
        }
    return wanted


class SparkWebhookServer(WebhookServer):
    def respond(self, request):
        response = super().respond(request)
        labels = request["object"]["metadata"].get("labels", {})
        if "patch" in response and (name := labels.get("sparkoperator.k8s.io/app-name")):
            applications = f"{SPARK}/namespaces/{request['namespace']}/sparkapplications"
            asked = call("GET", f"{applications}/{name}")["spec"][labels["spark-role"]]
            patch = json.loads(base64.b64decode(response["patch"]))
            patch.append({"op": "add", "path": "/spec/containers/0/env", "value": asked["env"]})
            response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        return response


def main():
    flags, stopped = parse_flags(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    os.chdir(tempfile.mkdtemp())

    data = make_certificates(f"{flags.webhook_svc_name}.{flags.webhook_svc_namespace}.svc")
    secrets = f"/api/v1/namespaces/{flags.webhook_secret_namespace}/secrets"
    if secret := call("GET", f"{secrets}/{flags.webhook_secret_name}"):
        call("PUT", f"{secrets}/{flags.webhook_secret_name}", {**secret, "data": data})

    def label_for(request):
        labels = request["object"]["metadata"].get("labels", {})
        is_spark_pod = labels.get("sparkoperator.k8s.io/launched-by-spark-operator") == "true"
        is_watched = flags.namespace in ("", request["namespace"])
        return "spark-operator" if is_spark_pod and is_watched else None

    port = int(flags.webhook_port)
    server = SparkWebhookServer(port, "server-cert.pem", "server-key.pem", label_for)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    name, registered = flags.webhook_config_name, webhooks(flags, data["ca-cert.pem"])
    for collection, webhook in registered.items():
        if existing := call("GET", f"{collection}/{name}"):
            call("PUT", f"{collection}/{name}", {**existing, "webhooks": [webhook]})
        else:
            call("POST", collection, {"metadata": {"name": name}, "webhooks": [webhook]})

    stopped.wait()
    if not flags.webhook_fail_on_error:
        for collection in registered:
            call("DELETE", f"{collection}/{name}")


if __name__ == "__main__":
    main()
