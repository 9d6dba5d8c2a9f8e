"""One release that `postrender helm` deploys to the real API server, and charts for it."""

import json
import re
import shutil
from contextlib import nullcontext

import pytest

from tests.support.control_plane import MUTATING, rule
from tests.support.manifests import (
    configuration,
    dump,
    secret,
    service,
    webhook,
    workload,
)
from tests.support.node import Node
from tests.support.ports import reserved_port
from tests.support.programs import helm, program, run
from tests.support.stand_in import SPARK_POD

each_helm = pytest.mark.parametrize("major", [3, 4])


class Site:
    """One release, whose pods and Jobs run while Helm does."""

    def __init__(self, api, major, folder, release=None):
        self.api, self.major, self.folder = api, major, folder
        self.namespace, self.users = api.new_namespace("deploy"), api.new_namespace("users")
        self.release, self.port = release or "app" + self.namespace[-6:], reserved_port()
        self.node = Node(api, self.namespace, self.port)
        self.secrets = f"/api/v1/namespaces/{self.namespace}/secrets"

    def helm(self, *words, options=(), plain=False, status=0, env=None, runs=False, stdin=""):
        command = [helm(self.major)] if plain else [program("postrender"), "helm", *options]
        given = {"env": {"HELM_BIN": helm(self.major), **(env or {})}, "status": status}
        with self.node.running() if runs else nullcontext():
            done = run(*command, *words, "-n", self.namespace, stdin=stdin, **given)
        if runs:
            self.node.settle()
        return done

    def deploy(self, chart, *flags, runs=True, **how):
        values = (
            f"jobNamespace={self.users},webhook.externalName=localhost,webhook.port={self.port}"
        )
        flags = f"--set={values}", "--disable-openapi-validation", "--timeout=60s", *flags
        return self.helm("upgrade", "--install", self.release, chart, *flags, runs=runs, **how)

    def chart_of(self, *objects, text=""):
        chart = self.folder / self.namespace
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: heron, version: 1.0.0}")
        (chart / "templates/all.yaml").write_text(
            text + dump(*objects).replace("marsh", self.namespace)
        )
        return chart

    def configurations(self):
        found = self.api.items(MUTATING)
        return {c["metadata"]["name"]: c for c in found if self.namespace in json.dumps(c)}

    def webhooks(self):
        (own,) = self.configurations().values()
        return own["webhooks"]

    def write(self, **fields):
        """As another field manager."""
        ((name, own),) = self.configurations().items()
        own["webhooks"][0] |= fields
        self.api.must("PUT", f"{MUTATING}/{name}", own)

    def write_all(self, **fields):
        """As `write`, to every webhook."""
        ((name, own),) = self.configurations().items()
        own["webhooks"] = [webhook | fields for webhook in own["webhooks"]]
        self.api.must("PUT", f"{MUTATING}/{name}", own)

    def template(self):
        (found,) = self.api.items(f"/apis/apps/v1/namespaces/{self.namespace}/deployments")
        return found["spec"]["template"]

    def mutates(self):
        status, answer = self.api.try_pod(self.users, SPARK_POD)
        return status == 201 and "annotations" in answer["metadata"]


def new_site(api, tmp_path):
    """For `pytest.fixture`."""
    made = []
    yield lambda *given: made.append(Site(api, given[0], tmp_path, *given[1:])) or made[-1]
    for each in made:
        each.node.delete_pod()


def without_kubectl(folder):
    """The variables of a machine that has Helm and no kubectl."""
    folder.mkdir()
    for name in ("sh", "cat"):
        (folder / name).symlink_to(shutil.which(name))
    return {"PATH": str(folder)}


def ours(said):
    """Without the log lines of Helm's libraries."""
    return [line for line in said.splitlines() if not re.match(r"[IWE]\d{4} |level=", line)]


def hook(**fields):
    """A webhook for a custom resource, valid for the API server."""
    rules = [rule("birds.example", "nests")]
    return webhook(rules=rules, admissionReviewVersions=["v1"], **fields)


def server():
    """The Service and the Deployment of a webhook server that mounts a certificate."""
    made = workload(secret="heron-certs")
    made["spec"]["selector"] = {"matchLabels": {"app": "heron"}}
    return service(), made


def terms(*keys):
    """A selector that requires each of these labels to be absent."""
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in keys]}


MINTED = """
{{- $ca := genCA "ca" 365 }}
{{- $leaf := genSignedCert "s" nil (list (printf "heron.%s.svc" .Release.Namespace)) 365 $ca }}
"""


def minting_chart(site, *names, marks=None, text="", beside=()):
    """A chart that generates a new certificate on each render."""
    values = {
        "tls.crt": ".Values.crt | default (b64enc $leaf.Cert)",
        "tls.key": ".Values.key | default (b64enc $leaf.Key)",
    }
    stored = secret(
        annotations=marks, data={key: f"{{{{ {text} }}}}" for key, text in values.items()}
    )
    bundle = "{{ .Values.ca | default (b64enc $ca.Cert) }}"
    hooks = [hook(name=f"{name}.heron.example", bundle=bundle) for name in names]
    return site.chart_of(configuration(*hooks), stored, *server(), *beside, text=MINTED + text)
