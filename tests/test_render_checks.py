"""Faults that the render alone shows: routes, certificates and the first install."""

import pytest

import postrender
from tests.support import pki
from tests.support.manifests import (
    HOOK,
    PODS,
    certificate,
    configuration,
    dump,
    injector,
    permission,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)

INJECT = {"cert-manager.io/inject-ca-from": "marsh/heron"}
SERVER = workload(secret="heron-certs", ports=[{"name": "https", "containerPort": 8443}])
HOST = "heron.marsh.svc"


def found(*objects, **options):
    return {f.id: f for f in postrender.check(dump(*objects), hooks="helm", **options)}


def policy(**spec):
    return thing("networking.k8s.io/v1", "NetworkPolicy", "p", spec={"podSelector": {}, **spec})


def ports(**entry):
    return policy(ingress=[{"ports": [entry]}])


@pytest.mark.parametrize(
    ("policies", "is_closed"),
    [
        ([policy()], True),
        ([ports(port=443)], True),
        ([ports(port=8443, protocol="UDP")], True),
        ([ports(port=8443)], False),
        ([ports(port="https")], False),
        ([ports(port=8000, endPort=9000)], False),
        ([policy(), policy(ingress=[{}])], False),
        ([policy(policyTypes=["Egress"])], False),
        ([policy(podSelector={"matchLabels": {"app": "other"}})], False),
    ],
)
def test_a_network_policy_that_closes_the_port(policies, is_closed):
    ids = found(configuration(), service(), SERVER, *policies)
    assert ("network-policy-closes-port" in ids) == is_closed


@pytest.mark.parametrize(
    ("issued", "expected"),
    [
        ([certificate(HOST)], set()),
        ([certificate("*.marsh.svc")], set()),
        ([certificate(isCA=True)], set()),
        ([], set()),
        ([certificate(f"{HOST}.cluster.local")], {"certificate-lacks-name"}),
        ([certificate(HOST, namespace="upstream")], {"inject-ca-wrong-namespace"}),
    ],
)
def test_what_cert_manager_would_issue(issued, expected):
    ids = found(configuration(annotations=INJECT), service(), SERVER, *issued)
    assert {name for name, each in ids.items() if each.severity == "error"} == expected
    assert ("fails-open" in ids) == (bool(issued) and not expected)


@pytest.mark.parametrize(
    ("ca_days", "days", "name", "is_signed", "expected"),
    [
        ((-9, 9), (-9, 9), HOST, True, set()),
        ((-9, 9), (-9, 9), HOST, False, {"rendered-ca-mismatch"}),
        ((-9, 9), (-9, -1), HOST, True, {"rendered-certificate-expired"}),
        ((-9, -1), (-9, 9), HOST, True, {"rendered-certificate-expired"}),
        ((-9, 9), (-9, 9), "heron.other.svc", True, {"certificate-lacks-name"}),
    ],
)
def test_a_rendered_certificate(ca_days, days, name, is_signed, expected):
    ca = pki.issue(days=ca_days)
    leaf = pki.issue(name, ca if is_signed else pki.issue(), days)
    data = {"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    ids = found(
        configuration(webhook(bundle=pki.encoded(ca.pem))), service(), SERVER, secret(data=data)
    )
    assert {name for name, each in ids.items() if each.severity == "error"} == expected


def test_the_clock_never_changes_the_output():
    def output(days):
        bundle = pki.encoded(pki.issue(days=days).pem)
        text = dump(configuration(webhook(bundle=bundle)), service(), SERVER)
        return postrender.render(text, hooks="helm").output.replace(bundle, "")

    assert output((-9, -1)) == output((-9, 9))


def test_an_object_that_the_releases_own_webhook_intercepts():
    closed = (configuration(webhook(failurePolicy="Fail")), service(), SERVER)
    nest = thing("birds.example/v1", "Nest", "first")
    assert "Nest/first" in found(*closed, nest)["first-install-blocked"].message
    later = thing("birds.example/v1", "Nest", "first", {HOOK: "post-upgrade"})
    assert "first-install-blocked" not in found(*closed, later)


@pytest.mark.parametrize(
    ("namespace", "pod", "expected"),
    [
        ({"labels": {"istio-injection": "enabled"}}, {}, True),
        ({"labels": {"istio.io/rev": "a"}}, {}, True),
        ({"annotations": {"linkerd.io/inject": "enabled"}}, {}, True),
        ({}, {"sidecar.istio.io/inject": "true"}, True),
        ({"labels": {"istio-injection": "enabled"}}, {"sidecar.istio.io/inject": "false"}, False),
        ({}, {}, False),
    ],
)
def test_a_mesh_sidecar_in_a_certificate_job(namespace, pod, expected):
    job = workload("create", "--host=h", "--secret-name=heron-certs", kind="Job")
    job["spec"]["template"]["metadata"]["annotations"] = pod
    home = thing("v1", "Namespace", "marsh")
    home["metadata"] |= namespace
    assert ("sidecar-in-cert-job" in found(configuration(), home, job)) == expected


def test_conversions_and_apiservices_get_the_service_checks():
    client = webhook()["clientConfig"]
    conversion = {"conversion": {"webhook": {"clientConfig": client}}}
    for holder in (
        thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c", spec=conversion),
        thing("apiregistration.k8s.io/v1", "APIService", "a", spec=client),
    ):
        assert "service-not-rendered" in found(holder)
        assert "port-mismatch" in found(holder, service(port=80), SERVER)


@pytest.mark.parametrize(
    ("resource", "blocks"),
    [
        ("pods", True),
        ("pods/*", True),
        ("pods/binding", True),
        ("pods/eviction", False),
        ("pods/exec", False),
    ],
)
def test_a_subresource_is_not_its_parent(resource, blocks):
    closed = webhook(rule={**PODS, "resources": [resource]}, failurePolicy="Fail")
    assert ("blocks-own-pods" in found(configuration(closed))) == blocks


def test_v1beta1_has_its_own_defaults():
    beta = configuration() | {"apiVersion": "admissionregistration.k8s.io/v1beta1"}
    ids = found(beta)
    assert "30 s" in ids["timeout-long"].message
    assert "match-policy-exact" in ids


def test_a_server_may_add_the_label_that_its_service_wants():
    leader = service()
    leader["spec"]["selector"]["role"] = "leader"
    labels_pods = permission(apiGroups=[""], resources=["pods"], verbs=["patch"])
    assert "service-selects-nothing" in found(configuration(), leader, SERVER)
    assert "service-selects-nothing" not in found(configuration(), leader, SERVER, *labels_pods)


def test_check_promises_only_the_repair_that_the_host_allows():
    def remedy(name, finding, hooks):
        return next(
            f.remedy for f in postrender.check(sample(name), hooks=hooks) if f.id == finding
        )

    assert "postrender helm" in remedy("cert-jobs", "cert-rotation-hook", "helm")
    assert "postrender helm" not in remedy("cert-jobs", "cert-rotation-hook", "argocd")
    assert "Argo CD only" in remedy("cert-jobs", "runtime-field-drift", "helm")


@pytest.mark.parametrize(
    ("release", "members"),
    [
        ([injector("a"), injector("b")], "a/heron, b/heron"),
        ([injector("a"), injector("b", resource="pods/binding")], "a/heron, b/heron"),
        ([injector("a", "c"), injector("b", "a"), injector("c", "b")], "a/heron, b/heron, c/heron"),
        ([injector("a"), injector("b"), injector("c", "a", "b")], "a/heron, b/heron block"),
        ([injector("a"), injector("b", "a"), injector("c", "a", "b")], None),
        ([injector("a"), injector("b", policy="Ignore")], None),
    ],
)
def test_rings_of_any_length(release, members):
    ring = found(*(each for part in release for each in part)).get("webhooks-block-each-other")
    assert members in ring.message if members else ring is None


def test_a_webhook_on_every_binding():
    release = injector("a", resource="pods/binding")
    assert "blocks-scheduling" in found(*release)
    release[0]["webhooks"][0]["namespaceSelector"] = {"matchLabels": {"opts": "in"}}
    assert "blocks-scheduling" not in found(*release)


@pytest.mark.parametrize(
    ("last", "kind", "adds_up"),
    [
        ({}, "Mutating", True),
        ({"namespaceSelector": {}}, "Mutating", True),
        ({"rules": [{**PODS, "apiGroups": ["*"], "resources": ["*"]}]}, "Mutating", True),
        ({}, "Validating", False),
        ({"timeoutSeconds": 3}, "Mutating", False),
        ({"rules": [{**PODS, "operations": ["UPDATE"]}]}, "Mutating", False),
        ({"namespaceSelector": {"matchLabels": {"team": "b"}}}, "Mutating", False),
    ],
)
def test_timeouts_add_up_on_one_request_only(last, kind, adds_up):
    team = {"namespaceSelector": {"matchLabels": {"team": "a"}}}
    webhooks = [*(webhook(name, PODS, **team) for name in "abc"), webhook("d", PODS, **team | last)]
    assert ("timeouts-add-up" in found(configuration(*webhooks, kind=kind))) == adds_up


@pytest.mark.parametrize(
    ("replicas", "floor", "budget", "blocks"),
    [
        (1, 0, {"minAvailable": 1}, True),
        (3, 0, {"minAvailable": "80%"}, True),
        (3, 0, {"maxUnavailable": 0}, True),
        (2, 0, {"minAvailable": 1}, False),
        (1, 0, {"maxUnavailable": "10%"}, False),
        (None, 2, {"minAvailable": 1}, False),
        (1, 0, {"minAvailable": 1, "selector": {"matchLabels": {"app": "other"}}}, False),
    ],
)
def test_a_budget_that_allows_no_eviction(replicas, floor, budget, blocks):
    server = workload()
    server["spec"]["replicas"] = replicas
    spec = {"selector": {"matchLabels": {"app": "heron"}}, **budget}
    scaling = {"minReplicas": floor, "scaleTargetRef": {"name": "heron" if floor else "other"}}
    others = (
        thing("policy/v1", "PodDisruptionBudget", "b", spec=spec),
        thing("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=scaling),
    )
    assert ("budget-blocks-drain" in found(configuration(), service(), server, *others)) == blocks


@pytest.mark.parametrize(("on_host", "port"), [(True, 10250), (False, 10250), (True, 10260)])
def test_the_kubelets_port(on_host, port):
    server = workload(ports=[{"name": "https", "containerPort": port}])
    server["spec"]["template"]["spec"]["hostNetwork"] = on_host
    ids = found(configuration(), service("https"), server, *permission())
    is_taken = on_host and port == 10250
    assert ("kubelet-port" in ids, "fails-open" in ids) == (is_taken, not is_taken)


@pytest.mark.parametrize("writers", [(), permission()])
def test_a_ca_that_one_webhook_was_not_given(writers):
    pair = secret(data={"tls.crt": "Y2E=", "tls.key": "aw=="})
    two = configuration(webhook("a", bundle="Y2E="), webhook("b"))
    ids = found(two, service(), SERVER, pair, *writers)
    assert ("ca-never-filled" in ids, "runtime-field-drift" in ids) == (not writers, bool(writers))


@pytest.mark.parametrize(
    ("kind", "rule", "expected"),
    [
        ("Deployment", {"verbs": ["create"]}, True),
        ("Deployment", {"verbs": ["update"]}, False),
        ("Deployment", {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, False),
        ("Job", {"verbs": ["create"]}, False),
    ],
)
def test_an_operator_that_may_create_configurations(kind, rule, expected):
    ids = found(workload(kind=kind), *permission(**rule), namespace="marsh")
    assert ("self-registered" in ids) == expected


@pytest.mark.parametrize(
    ("controller", "server", "selected", "missed"),
    [
        (["--namespaces=a", "--namespace-selector=team=data"], "a", ["a"], "match team=data"),
        (["--namespaces=a", "--namespace-selector=team=data"], "a", [], "match team=data"),
        (["--namespaces=a,b"], "a,b", ["a"], "jobs in b,"),
        (['--namespaces=""'], "a", ["a"], "every namespace"),
        (["--namespaces=a,b"], "a,b", ["a", "b"], None),
        (["--namespace-selector=team=data"], '""', [], None),
    ],
)
def test_a_controller_that_runs_jobs_where_the_webhook_does_not_look(
    controller, server, selected, missed
):
    term = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": selected}
    selector = {"matchExpressions": [term] if selected else []}
    runner = workload("controller", "start", *controller, name="controller")
    runner["spec"]["template"]["metadata"]["labels"] = {"app": "controller"}
    own = configuration(webhook("pods.sparkoperator.k8s.io", PODS, namespaceSelector=selector))
    ids = found(own, service(), workload("webhook", f"--namespaces={server}"), runner)
    finding = ids.get("job-namespace-missed")
    assert missed in finding.message if missed else finding is None
