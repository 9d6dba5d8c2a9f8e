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


def findings_by_id(*objects, **options):
    return {f.id: f for f in postrender.check(dump(*objects), hooks="helm", **options)}


def network_policy(**spec):
    return thing("networking.k8s.io/v1", "NetworkPolicy", "p", spec={"podSelector": {}, **spec})


def allowing_port(**entry):
    """A NetworkPolicy that admits traffic only to this port."""
    return network_policy(ingress=[{"ports": [entry]}])


@pytest.mark.parametrize(
    ("policies", "is_closed"),
    [
        ([network_policy()], True),
        ([allowing_port(port=443)], True),
        ([allowing_port(port=8443, protocol="UDP")], True),
        ([allowing_port(port=8443)], False),
        ([allowing_port(port="https")], False),
        ([allowing_port(port=8000, endPort=9000)], False),
        ([network_policy(), network_policy(ingress=[{}])], False),
        ([network_policy(policyTypes=["Egress"])], False),
        ([network_policy(podSelector={"matchLabels": {"app": "other"}})], False),
    ],
)
def test_a_network_policy_that_blocks_the_port_is_found(policies, is_closed):
    ids = findings_by_id(configuration(), service(), SERVER, *policies)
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
def test_a_certificate_of_cert_manager_is_checked_against_the_webhook(issued, expected):
    ids = findings_by_id(configuration(annotations=INJECT), service(), SERVER, *issued)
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
def test_a_rendered_certificate_is_checked_against_the_ca_bundle(
    ca_days, days, name, is_signed, expected
):
    ca = pki.issue(days=ca_days)
    leaf = pki.issue(name, ca if is_signed else pki.issue(), days)
    data = {"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    ids = findings_by_id(
        configuration(webhook(bundle=pki.encoded(ca.pem))), service(), SERVER, secret(data=data)
    )
    assert {name for name, each in ids.items() if each.severity == "error"} == expected


def test_the_clock_never_changes_the_output():
    def output(days):
        bundle = pki.encoded(pki.issue(days=days).pem)
        text = dump(configuration(webhook(bundle=bundle)), service(), SERVER)
        return postrender.render(text, hooks="helm").output.replace(bundle, "")

    assert output((-9, -1)) == output((-9, 9))


def test_an_object_that_the_releases_own_webhook_intercepts_is_found():
    closed = (configuration(webhook(failurePolicy="Fail")), service(), SERVER)
    nest = thing("birds.example/v1", "Nest", "first")
    assert "Nest/first" in findings_by_id(*closed, nest)["first-install-blocked"].message
    later = thing("birds.example/v1", "Nest", "first", {HOOK: "post-upgrade"})
    assert "first-install-blocked" not in findings_by_id(*closed, later)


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
def test_a_mesh_sidecar_in_a_certificate_job_is_found(namespace, pod, expected):
    job = workload("create", "--host=h", "--secret-name=heron-certs", kind="Job")
    job["spec"]["template"]["metadata"]["annotations"] = pod
    home = thing("v1", "Namespace", "marsh")
    home["metadata"] |= namespace
    assert ("sidecar-in-cert-job" in findings_by_id(configuration(), home, job)) == expected


def test_only_a_tcp_port_of_the_service_carries_calls():
    both, udp = service(), {"port": 443, "protocol": "UDP", "targetPort": "quic"}
    both["spec"]["ports"].insert(0, udp)
    assert "port-mismatch" not in findings_by_id(configuration(), both, SERVER)
    both["spec"]["ports"] = [udp | {"targetPort": 8443}]
    assert "port-mismatch" in findings_by_id(configuration(), both, SERVER)


def test_conversions_and_apiservices_get_the_service_checks():
    client = webhook()["clientConfig"]
    conversion = {"conversion": {"webhook": {"clientConfig": client}}}
    for holder in (
        thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c", spec=conversion),
        thing("apiregistration.k8s.io/v1", "APIService", "a", spec=client),
    ):
        assert "service-not-rendered" in findings_by_id(holder)
        assert "port-mismatch" in findings_by_id(holder, service(port=80), SERVER)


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
    assert ("blocks-own-pods" in findings_by_id(configuration(closed))) == blocks


def test_v1beta1_has_its_own_defaults():
    beta = configuration() | {"apiVersion": "admissionregistration.k8s.io/v1beta1"}
    ids = findings_by_id(beta)
    assert "30 s" in ids["timeout-long"].message
    assert "match-policy-exact" in ids


def test_a_server_may_add_the_label_that_its_service_wants():
    leader = service()
    leader["spec"]["selector"]["role"] = "leader"
    labels_pods = permission(apiGroups=[""], resources=["pods"], verbs=["patch"])
    assert "service-selects-nothing" in findings_by_id(configuration(), leader, SERVER)
    assert "service-selects-nothing" not in findings_by_id(
        configuration(), leader, SERVER, *labels_pods
    )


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
def test_cycles_of_webhooks_of_any_length_are_found(release, members):
    ring = findings_by_id(*(each for part in release for each in part)).get(
        "webhooks-block-each-other"
    )
    assert members in ring.message if members else ring is None


def test_a_webhook_on_every_pod_binding_is_found():
    release = injector("a", resource="pods/binding")
    assert "blocks-scheduling" in findings_by_id(*release)
    release[0]["webhooks"][0]["namespaceSelector"] = {"matchLabels": {"opts": "in"}}
    assert "blocks-scheduling" not in findings_by_id(*release)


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
    assert ("timeouts-add-up" in findings_by_id(configuration(*webhooks, kind=kind))) == adds_up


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
def test_a_pod_disruption_budget_that_allows_no_eviction_is_found(replicas, floor, budget, blocks):
    server = workload()
    server["spec"]["replicas"] = replicas
    spec = {"selector": {"matchLabels": {"app": "heron"}}, **budget}
    target = {"kind": "Deployment", "name": "heron" if floor else "other"}
    scaling = {"minReplicas": floor, "scaleTargetRef": target}
    others = (
        thing("policy/v1", "PodDisruptionBudget", "b", spec=spec),
        thing("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=scaling),
    )
    assert (
        "budget-blocks-drain" in findings_by_id(configuration(), service(), server, *others)
    ) == blocks


@pytest.mark.parametrize(("kind", "namespace"), [("StatefulSet", "marsh"), ("Deployment", "fen")])
def test_the_autoscaler_of_a_namesake_does_not_count(kind, namespace):
    spec = {"selector": {"matchLabels": {"app": "heron"}}, "minAvailable": 1}
    budget = thing("policy/v1", "PodDisruptionBudget", "b", spec=spec)
    scaling = {"minReplicas": 3, "scaleTargetRef": {"kind": kind, "name": "heron"}}
    scaler = thing("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=scaling)
    scaler["metadata"]["namespace"] = namespace
    found = findings_by_id(configuration(), service(), workload(), budget, scaler)
    assert "budget-blocks-drain" in found


@pytest.mark.parametrize(("on_host", "port"), [(True, 10250), (False, 10250), (True, 10260)])
def test_a_server_on_the_kubelets_port_is_found(on_host, port):
    server = workload(ports=[{"name": "https", "containerPort": port}])
    server["spec"]["template"]["spec"]["hostNetwork"] = on_host
    ids = findings_by_id(configuration(), service("https"), server, *permission())
    is_taken = on_host and port == 10250
    assert ("kubelet-port" in ids) == is_taken
    assert ("fails-open" in ids) == (not is_taken)


@pytest.mark.parametrize("writers", [(), permission()])
def test_a_webhook_whose_ca_is_never_filled_is_found(writers):
    pair = secret(data={"tls.crt": "Y2E=", "tls.key": "aw=="})
    two = configuration(webhook("a", bundle="Y2E="), webhook("b"))
    ids = findings_by_id(two, service(), SERVER, pair, *writers)
    assert ("ca-never-filled" in ids) == (not writers)
    assert ("runtime-field-drift" in ids) == bool(writers)


@pytest.mark.parametrize(
    ("kind", "rule", "expected"),
    [
        ("Deployment", {"verbs": ["create"]}, True),
        ("Deployment", {"verbs": ["update"]}, False),
        ("Deployment", {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, False),
        ("Job", {"verbs": ["create"]}, False),
    ],
)
def test_an_operator_that_may_create_webhook_configurations_is_noted(kind, rule, expected):
    ids = findings_by_id(workload(kind=kind), *permission(**rule), namespace="marsh")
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
def test_a_job_namespace_that_the_webhook_misses_is_found(controller, server, selected, missed):
    term = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": selected}
    selector = {"matchExpressions": [term] if selected else []}
    runner = workload("controller", "start", *controller, name="controller")
    runner["spec"]["template"]["metadata"]["labels"] = {"app": "controller"}
    own = configuration(webhook("pods.sparkoperator.k8s.io", PODS, namespaceSelector=selector))
    ids = findings_by_id(own, service(), workload("webhook", f"--namespaces={server}"), runner)
    finding = ids.get("job-namespace-missed")
    assert missed in finding.message if missed else finding is None
