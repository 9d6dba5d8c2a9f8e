"""Builds small releases, and reads results with a YAML library that the product does not use."""

import pytest
import yaml

import postrender
from tests.support import pki
from tests.support.programs import ROOT, SAMPLES

CORPUS = ROOT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="the corpus is not beside the checkout"
)

HOOK = "helm.sh/hook"
IGNORE = "argocd.argoproj.io/ignore-differences"
CA = pki.encoded(b"-----BEGIN CERTIFICATE-----\nca\n-----END CERTIFICATE-----\n")
PODS = {"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}
BIRDS = {"apiGroups": ["birds.example"], "resources": ["nests"], "operations": ["CREATE"]}
CONFIGURATIONS = {
    "apiGroups": ["admissionregistration.k8s.io"],
    "resources": ["mutatingwebhookconfigurations"],
}


class _Loader(yaml.CSafeLoader):
    pass


_Loader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)


def load(text):
    """The objects of a YAML stream, with each List replaced by its items."""
    found = [each for each in yaml.load_all(text, _Loader) if each]
    return [
        item for each in found for item in (each["items"] if each.get("kind") == "List" else [each])
    ]


def dump(*objects):
    """The objects as a YAML stream."""
    return yaml.safe_dump_all(objects, sort_keys=False, explicit_start=True)


def sample(name):
    """The text of one of the sample renders."""
    return (SAMPLES / "renders" / f"{name}.yaml").read_text()


def corpus_files():
    """The corpus's renders. Without a corpus, one path, so that the test shows as skipped."""
    return sorted(CORPUS.glob("*/*.yaml")) or [CORPUS]


def without_hooks(text):
    """The stream as Helm 3 hands it to a post-renderer."""
    parts = text.split("\n---\n")
    return (
        "\n---\n".join(
            part
            for part in parts
            if HOOK not in part or not any(HOOK in annotations(content) for content in load(part))
        )
        + "\n"
    )


def annotations(content):
    return (content.get("metadata") or {}).get("annotations") or {}


def pointers(content):
    """The JSON pointers in an object's ignore-differences annotation."""
    return yaml.safe_load(annotations(content).get(IGNORE, "jsonPointers: []"))["jsonPointers"]


def container(workload):
    """A workload's first container."""
    return workload["spec"]["template"]["spec"]["containers"][0]


class Rendered:
    """The result of rendering a text or some objects. Asserts that a second run changes nothing."""

    def __init__(self, *manifests, **options):
        self.input = manifests[0] if isinstance(manifests[0], str) else dump(*manifests)
        self.text, self.changes, self.findings = postrender.render(self.input, **options)
        again = postrender.render(self.text, **options)
        assert (again.output, again.changes) == (self.text, [])
        self.objects = load(self.text)
        self.ids = {finding.id for finding in self.findings}
        self.warnings = {finding.id for finding in self.findings if finding.severity != "info"}
        self.unchanged = self.text == self.input

    def all(self, kind):
        """The output's objects whose kind ends in `kind`."""
        return [each for each in self.objects if each["kind"].endswith(kind)]

    def one(self, kind):
        """The output's only object whose kind ends in `kind`."""
        (found,) = self.all(kind)
        return found

    def names(self, kind):
        return [each["metadata"]["name"] for each in self.all(kind)]

    @property
    def args(self):
        """The arguments of the first Deployment's first container."""
        return container(self.all("Deployment")[0]).get("args")

    @property
    def webhooks(self):
        """The webhooks of all the output's webhook configurations."""
        return [
            webhook
            for each in self.all("WebhookConfiguration")
            for webhook in each.get("webhooks", ())
        ]

    @property
    def policies(self):
        """Each webhook's failurePolicy."""
        return [webhook.get("failurePolicy") for webhook in self.webhooks]

    def message(self, finding_id):
        """The messages and remedies of the findings with this id, as one text."""
        return " ".join(
            f"{finding.message} {finding.remedy}"
            for finding in self.findings
            if finding.id == finding_id
        )


def thing(api_version, kind, name, annotations=None, **fields):
    """An object of any kind."""
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def webhook(name="w.birds.example", rule=BIRDS, bundle=None, **fields):
    """A fail-open webhook that calls the Service heron in the namespace marsh."""
    client = {"service": {"name": "heron", "namespace": "marsh"}}
    client |= {} if bundle is None else {"caBundle": bundle}
    defaults = {"failurePolicy": "Ignore", "sideEffects": "None", "rules": [rule]}
    return {"name": name, "clientConfig": client, **defaults, **fields}


def configuration(*webhooks, name="hooks", kind="Mutating", annotations=None):
    """A webhook configuration. Without `webhooks` it has the default one."""
    listed = list(webhooks or [webhook()])
    return thing(
        "admissionregistration.k8s.io/v1",
        f"{kind}WebhookConfiguration",
        name,
        annotations,
        webhooks=listed,
    )


def service(target=8443, port=443, app="heron"):
    """The Service heron, which the default webhook calls."""
    return thing(
        "v1",
        "Service",
        "heron",
        spec={"selector": {"app": app}, "ports": [{"port": port, "targetPort": target}]},
    )


def workload(
    *args, kind="Deployment", name="heron", secret=None, annotations=None, volumes=(), **fields
):
    """A workload with one container, which gets `args` and `fields`, and mounts `secret`."""
    main = {"name": "main", "image": "heron:1", "args": list(args), **fields}
    pod = {"serviceAccountName": "heron", "containers": [main]}
    if secret:
        main["volumeMounts"] = [{"name": "v", "mountPath": "/certs"}]
        volumes = [{"name": "v", "secret": {"secretName": secret}}]
    pod |= {"volumes": list(volumes)} if volumes else {}
    template = {"metadata": {"labels": {"app": "job" if kind == "Job" else "heron"}}, "spec": pod}
    return thing(
        "batch/v1" if kind == "Job" else "apps/v1",
        kind,
        name,
        annotations,
        spec={"template": template},
    )


def secret(name="heron-certs", annotations=None, **fields):
    return thing("v1", "Secret", name, annotations, **fields)


def certificate(*names, namespace="marsh", **spec):
    """A cert-manager Certificate for these DNS names."""
    spec = {"secretName": "heron-certs", "dnsNames": list(names), **spec}
    content = thing("cert-manager.io/v1", "Certificate", "heron", spec=spec)
    content["metadata"]["namespace"] = namespace
    return content


def injector(name, *spared, resource="pods", policy="Fail"):
    """A release in the namespace `name`, whose webhook exempts only its own, the system's and
    `spared`.
    """
    values = ["kube-system", "kube-public", "kube-node-lease", name, *spared]
    term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": values}
    pod_webhook = webhook(
        f"pods.{name}.example",
        {**PODS, "resources": [resource], "apiVersions": ["v1"]},
        failurePolicy=policy,
        namespaceSelector={"matchExpressions": [term]},
        admissionReviewVersions=["v1"],
    )
    pod_webhook["clientConfig"]["service"]["namespace"] = name
    placed = [service(), workload()]
    for each in placed:
        each["metadata"]["namespace"] = name
    return [configuration(pod_webhook, name=name), *placed]


def binding(role="heron"):
    """A ClusterRoleBinding that gives the ServiceAccount heron this role."""
    reference, subject = (
        {"kind": "ClusterRole", "name": role},
        {"kind": "ServiceAccount", "name": "heron", "namespace": "marsh"},
    )
    return thing(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "heron",
        roleRef=reference,
        subjects=[subject],
    )


def permission(**rule):
    """A ClusterRole that may update mutating webhook configurations, and its binding."""
    rules = [{**CONFIGURATIONS, "verbs": ["update"], **rule}]
    return thing("rbac.authorization.k8s.io/v1", "ClusterRole", "heron", rules=rules), binding()


def working_server():
    """The objects that failure-policy=auto needs: a Service, its server, and RBAC for the CA."""
    return service(), workload(), *permission()
