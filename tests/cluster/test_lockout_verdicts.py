"""What postrender says that a dead webhook would block, against what the API server rejects."""

from contextlib import suppress
from typing import NamedTuple

import pytest

import postrender
from tests.support.control_plane import CLOSED_PORT, MUTATING, eventually, rule
from tests.support.custom_kinds import defined, definition
from tests.support.manifests import CA, dump, load
from tests.support.programs import helm, run

NAME = "kubernetes.io/metadata.name"
# Stands for the release's namespace in the table.
OWN = "OWN-NAMESPACE"
SERVER_LABELS = {"app": "trap"}
POD_SPEC = {"containers": [{"name": "c", "image": "registry.example/trap:1"}]}
DEFINITIONS = [
    definition("zoo.example/v1", "Mouse", "mice"),
    definition("zoo.example/v1", "Burrow", scope="Cluster"),
    definition("zoo.example/v1", "Visitor"),
]
PODS, MICE, BURROWS = rule("", "pods"), rule("zoo.example", "mice"), rule("zoo.example", "burrows")


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def anything(group, *resources, **fields):
    """A rule for every operation on these resources."""
    return rule(group, *resources, operations=["*"], **fields)


class Case(NamedTuple):
    """`closed` is whether the defaults should make it fail closed, where the answer is clear."""

    rule: dict
    namespaces: dict | None = None
    objects: dict | None = None
    closed: bool | None = None


OPT_IN = {"matchLabels": {"inject": "yes"}}
NOT_SYSTEM = ("kube-system", "kube-node-lease", "kube-public")
CASES = {
    "pods": Case(PODS, closed=False),
    "everything": Case(anything("*", "*"), closed=False),
    "everything-namespaced": Case(anything("*", "*/*", scope="Namespaced"), closed=False),
    "everything-cluster-scoped": Case(anything("*", "*", scope="Cluster"), closed=False),
    "pods-in-another-group": Case(rule("apps", "pods")),
    "pods-at-cluster-scope": Case(rule("", "pods", scope="Cluster")),
    "nodes": Case(rule("", "nodes"), closed=False),
    "nodes-at-namespace-scope": Case(rule("", "nodes", scope="Namespaced")),
    "nodes-pass-no-namespace-selector": Case(rule("", "nodes"), OPT_IN, closed=False),
    "cluster-roles": Case(rule("rbac.authorization.k8s.io", "clusterroles"), closed=False),
    "leases": Case(rule("coordination.k8s.io", "leases"), closed=False),
    "replica-sets": Case(rule("apps", "replicasets"), closed=False),
    "subresource-exec": Case(anything("", "pods/exec")),
    "subresource-eviction": Case(anything("", "pods/eviction")),
    "subresource-scale": Case(anything("apps", "*/scale")),
    "subresource-binding": Case(anything("", "pods/binding"), closed=False),
    "subresource-status": Case(anything("", "pods/status"), closed=False),
    "every-subresource-includes-the-parent": Case(rule("", "pods/*"), closed=False),
    "system-excluded": Case(PODS, term(NAME, "NotIn", *NOT_SYSTEM), closed=False),
    "own-namespace-excluded": Case(PODS, term(NAME, "NotIn", OWN), closed=False),
    "both-excluded": Case(PODS, term(NAME, "NotIn", OWN, *NOT_SYSTEM), closed=False),
    "namespace-opts-in": Case(PODS, OPT_IN, closed=False),
    "namespace-opts-out": Case(PODS, term("skip", "DoesNotExist"), closed=False),
    "helms-label-selected": Case(PODS, {"matchLabels": {"name": OWN}}, closed=False),
    "helms-label-exists": Case(PODS, term("name", "Exists"), closed=False),
    "helms-label-excluded": Case(PODS, term("name", "NotIn", OWN), closed=False),
    "object-opts-in": Case(PODS, None, OPT_IN, closed=True),
    "object-opts-out": Case(PODS, None, term("skip", "DoesNotExist"), closed=False),
    "own-pods-excluded": Case(PODS, None, term("app", "NotIn", "trap"), closed=False),
    "own-pods-selected": Case(PODS, None, {"matchLabels": SERVER_LABELS}, closed=False),
    "custom-kind": Case(rule("zoo.example", "visitors"), closed=True),
    "irregular-plural": Case(MICE, closed=False),
    "plural-that-no-kind-has": Case(rule("zoo.example", "mouses"), closed=True),
    "irregular-plural-elsewhere": Case(MICE, term(NAME, "NotIn", OWN), closed=True),
    "cluster-kind": Case(BURROWS, closed=False),
    "cluster-kind-at-cluster-scope": Case({**BURROWS, "scope": "Cluster"}, closed=False),
    "cluster-kind-at-namespace-scope": Case({**BURROWS, "scope": "Namespaced"}, closed=True),
    "cluster-kind-passes-no-namespace-selector": Case(BURROWS, OPT_IN, closed=False),
    "cluster-kind-opts-in": Case(BURROWS, None, OPT_IN, closed=True),
}

# The verdicts that postrender is known to get wrong. Nothing belongs here for long.
EXPECTED_FAILURES = {}

FINDINGS = {
    "blocks-own-pods": "own pods",
    "blocks-kube-system": "kube-system",
    "blocks-leases": "leases",
    "blocks-nodes": "nodes",
    "blocks-cluster-rbac": "cluster roles",
}
NO_EXCLUSION_HELPS = {"nodes", "cluster roles", "own burrow"}


def thing(api_version, kind, name, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def pod(name, labels):
    return thing("v1", "Pod", name, labels, spec=POD_SPEC)


def workload(kind, labels):
    template = {"metadata": {"labels": labels}, "spec": POD_SPEC}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return thing("apps/v1", kind, "trap", labels, spec=spec)


MOUSE, BURROW = (thing("zoo.example/v1", kind, "own") for kind in ("Mouse", "Burrow"))
SYSTEM_LABELS = {"k8s-app": "kube-dns"}


def release(case, namespace, policy):
    """A render with the case's webhook and its server."""
    webhook = {
        "name": "trap.zoo.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": policy,
        "clientConfig": {"service": {"name": "trap", "namespace": OWN}, "caBundle": CA},
        "rules": [case.rule],
        "namespaceSelector": case.namespaces or {},
        "objectSelector": case.objects or {},
    }
    version = "admissionregistration.k8s.io/v1"
    return dump(
        *DEFINITIONS,
        MOUSE,
        BURROW,
        thing("v1", "Service", "trap", spec={"selector": SERVER_LABELS, "ports": [{"port": 443}]}),
        workload("Deployment", SERVER_LABELS),
        thing(version, "MutatingWebhookConfiguration", "trap", webhooks=[webhook]),
    ).replace(OWN, namespace)


def webhook_of(text):
    return next(each["webhooks"][0] for each in load(text) if "webhooks" in each)


def starting_a_pod(namespace, labels):
    """The writes of the controller, the scheduler and the kubelet."""
    pods = f"/api/v1/namespaces/{namespace}/pods"
    return [
        (
            "POST",
            f"/apis/apps/v1/namespaces/{namespace}/replicasets",
            workload("ReplicaSet", labels),
        ),
        ("POST", pods, pod("new", labels)),
        (
            "POST",
            f"{pods}/waiting/binding",
            thing("v1", "Binding", "waiting", target={"name": "n"}),
        ),
        ("PATCH", f"{pods}/waiting/status", {"status": {"phase": "Running"}}),
    ]


def taking_a_lease(namespace):
    lease = thing("coordination.k8s.io/v1", "Lease", "new")
    return [("POST", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases", lease)]


def vital_requests(namespace):
    """The requests that a cluster needs in order to recover, by what they are for."""
    rbac = "rbac.authorization.k8s.io/v1"
    return {
        "own pods": starting_a_pod(namespace, SERVER_LABELS) + taking_a_lease(namespace),
        "kube-system": starting_a_pod("kube-system", SYSTEM_LABELS),
        "leases": taking_a_lease("kube-system") + taking_a_lease("kube-node-lease"),
        "nodes": [("POST", "/api/v1/nodes", thing("v1", "Node", "new"))],
        "cluster roles": [
            ("POST", f"/apis/{rbac}/clusterroles", thing(rbac, "ClusterRole", "new"))
        ],
        "own mouse": [("POST", f"/apis/zoo.example/v1/namespaces/{namespace}/mice", MOUSE)],
        "own burrow": [("POST", "/apis/zoo.example/v1/burrows", BURROW)],
    }


def is_rejected(api, method, path, body):
    status, answer = api.request(method, f"{path}?dryRun=All", body)
    assert status < 300 or '"trap.zoo.example"' in answer["message"], answer
    return status >= 300


def rejected(api, webhook, namespace):
    """What the API server refuses while that webhook's server is down."""
    dead = {**webhook, "clientConfig": {"url": f"https://127.0.0.1:{CLOSED_PORT}"}}
    api.must("POST", MUTATING, {"metadata": {"name": "trap"}, "webhooks": [dead]})
    api.catch_up(MUTATING)
    refused = {
        what
        for what, requests in vital_requests(namespace).items()
        if any(is_rejected(api, *request) for request in requests)
    }
    api.must("DELETE", f"{MUTATING}/trap")
    return refused


@pytest.fixture(scope="module")
def namespaces(control_plane, tmp_path_factory):
    """One that Helm made, and so labelled, and one that it did not. A render may go to either."""
    api, chart = control_plane.api, tmp_path_factory.mktemp("empty")
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: empty, version: 0.1.0}")
    plain = api.new_namespace("trap")
    by_helm = f"{plain}-helm"
    target = ["-n", by_helm, "--create-namespace", "--kubeconfig", control_plane.kubeconfig]
    home = {"HOME": str(tmp_path_factory.mktemp("home"))}
    run(helm(4), "install", "empty", chart, *target, env=home)
    assert api.get(f"/api/v1/namespaces/{by_helm}")["metadata"]["labels"]["name"] == by_helm
    eventually(lambda: bool(api.get("/api/v1/namespaces/kube-node-lease")), True)
    pods = {plain: SERVER_LABELS, by_helm: SERVER_LABELS, "kube-system": SYSTEM_LABELS}
    for namespace, labels in pods.items():
        api.must("POST", f"/api/v1/namespaces/{namespace}/pods", pod("waiting", labels))
    with defined(api, DEFINITIONS):
        yield plain, by_helm
    api.must("DELETE", "/api/v1/namespaces/kube-system/pods/waiting")


def rendered(case, namespace, **options):
    """The webhook as postrender leaves it, or None if it refuses."""
    text = release(case, namespace, "Ignore")
    with suppress(postrender.RefusalError):
        result = postrender.render(text, namespace=namespace, hooks="helm", options=options)
        return webhook_of(result.output)
    return None


def wrong_verdicts(api, case, namespaces):
    """Where postrender's verdict on the case differs from what the API server rejects."""
    closed = {namespace: release(case, namespace, "Fail") for namespace in namespaces}
    truth = set().union(*(rejected(api, webhook_of(text), name) for name, text in closed.items()))
    wrong = {}
    namespace = namespaces[0]
    found = {f.id for f in postrender.check(closed[namespace], namespace=namespace, hooks="helm")}
    for finding, what in FINDINGS.items():
        if (finding in found) != (what in truth):
            wrong[finding] = "false alarm" if finding in found else "missed"

    is_closed = rendered(case, namespace)["failurePolicy"] == "Fail"
    if (is_closed and truth) or case.closed not in (None, is_closed):
        wrong["auto"] = f"{'closed' if is_closed else 'left open'}; Fail blocks {sorted(truth)}"

    for namespace in namespaces:
        webhook = rendered(case, namespace, **{"failure-policy.policy": "Fail"})
        if webhook is None:
            if not truth & NO_EXCLUSION_HELPS:
                wrong["Fail"] = "refused without need"
        elif webhook["failurePolicy"] != "Fail":
            wrong["Fail"] = "left open"
        elif blocked := rejected(api, webhook, namespace):
            wrong["Fail"] = f"blocks {sorted(blocked)}"
    return wrong


@pytest.mark.parametrize("case", CASES)
def test_the_verdicts_are_the_api_servers(api, namespaces, case):
    wrong = wrong_verdicts(api, CASES[case], namespaces)
    assert list(wrong) == EXPECTED_FAILURES.get(case, []), wrong
    if wrong:
        pytest.xfail(str(wrong))
