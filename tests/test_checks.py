import json

import pytest

import postrender as api
from tests.support.manifests import (
    BIRDS,
    HOOK,
    PODS,
    configuration,
    dump,
    permission,
    sample,
    service,
    webhook,
    working_server,
    workload,
)
from tests.support.programs import SAMPLES, postrender

RENDER = SAMPLES / "renders/empty-secret.yaml"


def finding_ids(*objects):
    """The ids of what `check` finds in these objects."""
    return {finding.id for finding in api.check(dump(*objects))}


def intercepting(group, resource, policy="Fail", **fields):
    """A webhook configuration whose one webhook intercepts this resource."""
    return configuration(
        webhook(
            rule={**PODS, "apiGroups": [group], "resources": [resource]},
            failurePolicy=policy,
            **fields,
        )
    )


def tuned(**fields):
    """A webhook configuration with sound settings, apart from `fields`."""
    good = {
        "timeoutSeconds": 5,
        "objectSelector": {"matchLabels": {"a": "b"}},
        "failurePolicy": "Fail",
    }
    return configuration(webhook(**good | fields))


def with_two_replicas(server):
    server["spec"]["replicas"] = 2
    return server


SERVER = workload(ports=[{"name": "https", "containerPort": 8443}])
HAZARDS = {
    "blocks-own-pods": [intercepting("", "pods")],
    "blocks-kube-system": [intercepting("", "secrets")],
    "blocks-leases": [intercepting("coordination.k8s.io", "leases")],
    "slow-on-leases": [intercepting("coordination.k8s.io", "leases", "Ignore")],
    "blocks-nodes": [intercepting("", "nodes")],
    "blocks-auth-reviews": [intercepting("authentication.k8s.io", "tokenreviews")],
    "blocks-cluster-rbac": [intercepting("rbac.authorization.k8s.io", "clusterroles")],
    "blocks-cluster-objects": [intercepting("apiextensions.k8s.io", "customresourcedefinitions")],
    "blocks-default-services": [intercepting("", "endpoints")],
    "intercepts-system": [
        intercepting("", "pods", matchConditions=[{"name": "n", "expression": "true"}])
    ],
    "service-not-rendered": [tuned()],
    "service-selects-nothing": [tuned(), service(app="other"), SERVER],
    "service-selects-other-pods": [tuned(), service(), SERVER, workload(name="metrics")],
    "port-mismatch": [tuned(), service(target="web"), SERVER],
    "port-undeclared": [tuned(), service(target=9), SERVER],
    "one-replica": [tuned(), service(), SERVER],
    "one-failure-domain": [tuned(), service(), with_two_replicas(workload())],
    "timeout-invalid": [tuned(timeoutSeconds=31)],
    "timeout-long": [tuned(timeoutSeconds=20)],
    "scope-wildcard": [tuned(rules=[{**BIRDS, "scope": "*"}])],
    "no-selector": [tuned(objectSelector={})],
    "match-policy-exact": [tuned(matchPolicy="Exact")],
    "side-effects": [tuned(sideEffects="Some")],
    "no-reinvocation": [tuned(rules=[PODS])],
    "registered-before-server": [
        configuration(webhook(failurePolicy="Fail"), annotations={HOOK: "pre-install"})
    ],
    "broad-write-access": [tuned(), *permission()],
    "name-collision": [tuned(), tuned()],
    "fails-open": [configuration(), *working_server()],
    "policy-owned-by-controller": [configuration(webhook("rev.validation.istio.io"))],
}


@pytest.mark.parametrize("hazard", HAZARDS)
def test_each_hazard_is_found_where_it_is_and_not_in_a_sound_release(hazard):
    assert hazard in finding_ids(*HAZARDS[hazard])
    assert hazard not in finding_ids(
        tuned(), service(), workload(kind="DaemonSet", ports=[{"containerPort": 8443}])
    )


def test_a_service_without_the_called_port_is_found():
    assert "port-mismatch" in finding_ids(tuned(), service(port=80), SERVER)


def test_what_the_rules_would_repair_is_reported_and_then_gone():
    def warnings(text):
        return {finding.id for finding in api.check(text) if finding.severity != "info"}

    expected = {
        "cert-rotation-hook",
        "service-account-recreated",
        "shared-name",
        "operator-fails-open",
    }
    assert expected <= warnings(sample("cert-jobs"))
    assert warnings(api.render(sample("cert-jobs")).output) == {"service-account-recreated"}
    assert "self-registered" in {finding.id for finding in api.check(sample("cert-jobs"))}


def test_no_webhooks_no_findings():
    assert finding_ids(service(app="nothing"), workload(), *permission()) == set()


def test_forty_webhooks_give_one_finding():
    many = [configuration(webhook(), name=f"c{index}") for index in range(40)]
    assert [
        len(f.locations) for f in api.check(dump(*many, *working_server())) if f.id == "fails-open"
    ] == [40]


def test_a_silenced_finding_is_not_reported():
    quiet = configuration(annotations={"postrender/silence": "fails-open, no-selector"})
    assert {"fails-open", "no-selector"}.isdisjoint(finding_ids(quiet))
    assert "fails-open" not in {
        f.id for f in api.check(dump(configuration()), config={"silence": ["fails-open"]})
    }


def test_several_renders_are_checked_for_collisions(tmp_path):
    texts = [
        sample("empty-secret").replace("=spark-operator", f"={namespace}") for namespace in "ab"
    ]
    collisions = [
        finding.message for finding in api.check(*texts) if finding.id == "name-collision"
    ]
    assert (
        sum("MutatingWebhookConfiguration/spark-webhook-config" in each for each in collisions) == 1
    )
    assert len(collisions) == 3
    fixed = [api.render(text, options={"unique-names.scope": "cluster"}).output for text in texts]
    assert "name-collision" not in {finding.id for finding in api.check(*fixed)}


def test_json_gives_the_place_of_each_finding():
    findings = json.loads(postrender("check", "--format=json", RENDER, status=1).stdout)["findings"]
    wipe = next(each for each in findings if each["id"] == "placeholder-wipes-certificate")
    assert wipe["resource"] == "Secret/spark-webhook-certs"
    assert wipe["source"] == "empty-secret/templates/secret.yaml"
    assert RENDER.read_text().splitlines()[wipe["line"] - 1] == "data:"
    assert {each["severity"] for each in findings} == {"warning"}


def test_findings_can_be_written_as_sarif():
    log = json.loads(postrender("check", "--format=sarif", "--info", RENDER, status=1).stdout)
    (only,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert {result["level"] for result in only["results"]} == {"warning", "note"}
    for result in only["results"]:
        assert only["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["locations"][0]["physicalLocation"]["region"]["startLine"] > 0


def test_fail_on_and_advice():
    fixed = api.render(RENDER.read_text()).output
    assert "--info shows" in postrender("check", stdin=fixed).stdout
    assert (
        "info [self-registered]"
        in postrender("check", "--fail-on=info", stdin=fixed, status=1).stdout
    )
    assert "warning [shared-name]" in postrender("check", "--fail-on=error", RENDER).stdout
