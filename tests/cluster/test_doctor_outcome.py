"""Whether pods get what their application asks for, as doctor and a deploy report it."""

import json
import re

import pytest

from tests.support import spark
from tests.support.control_plane import MUTATING, POLICIES, eventually
from tests.support.custom_kinds import defined, definition
from tests.support.doctor import findings
from tests.support.manifests import PODS, configuration, service, webhook, workload
from tests.support.programs import CHARTS, helm, postrender


@pytest.fixture
def site(api, install):
    """An installed operator, with two SparkApplications in its job namespace."""
    with defined(api, [definition(spark.API_VERSION, "SparkApplication")]):
        made = install("empty-secret", "helm4")
        for each in (spark.application("modest", {}), spark.application()):
            api.must("POST", spark.applications(made.job_namespace), each)
        yield made
        api.must("DELETE", f"/api/v1/namespaces/{made.job_namespace}/pods?gracePeriodSeconds=0")


def messages(namespace, *flags):
    """Doctor's messages by finding id. It also checks that none shows a variable's value."""
    found = findings("-n", namespace, *flags)
    assert spark.VARIABLE["value"] not in json.dumps(found)
    by_id = {}
    for each in found:
        by_id.setdefault(each["id"], []).append(each["message"])
    return by_id


def test_running_pods_that_lack_something_are_named(site):
    api, pods = site.api, f"/api/v1/namespaces/{site.job_namespace}/pods"
    for name in ("early", "ended"):
        pod = spark.pod("executor")
        pod["metadata"]["name"] = name
        api.must("POST", pods, pod)
    api.must("PATCH", f"{pods}/ended/status", {"status": {"phase": "Succeeded"}})
    site.deploy(True)
    site.expect("mutated")
    for role in ("driver", "executor"):
        api.must("POST", pods, spark.pod(role))
    for namespace in (site.namespace, site.job_namespace):
        (found,) = (each for each in findings("-n", namespace) if each["id"].startswith("pod-"))
        assert [place["resource"] for place in found["locations"]] == ["Pod/early"]
        assert found["message"].endswith(f"{site.job_namespace}/pi lack: env LOG_LEVEL.")


def test_pods_are_checked_while_a_2_x_server_is_scaled_to_zero(site):
    flags = (
        "mutating-webhook-name",
        "validating-webhook-name",
        "webhook-secret-name",
        "webhook-svc-name",
    )
    server = workload(*(f"--{flag}=heron" for flag in flags))
    server["spec"] |= {"replicas": 0, "selector": {"matchLabels": {"app": "heron"}}}
    api = site.api
    api.must("POST", f"/api/v1/namespaces/{site.job_namespace}/pods", spark.pod("executor"))
    namespace = api.new_namespace("operator")
    api.must("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", server)
    api.must("POST", f"/api/v1/namespaces/{namespace}/services", service())
    hook = webhook(
        rule=PODS,
        admissionReviewVersions=["v1"],
        clientConfig={"service": {"name": "heron", "namespace": namespace}},
        namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": site.job_namespace}},
    )
    hook["rules"] = [{**rule, "apiVersions": ["v1"]} for rule in hook["rules"]]
    api.must("POST", MUTATING, configuration(hook))
    assert "pod-incomplete" in messages(namespace, "--no-probe")


def test_the_dry_run_sees_a_pod_that_is_mutated_twice_or_not_at_all(site):
    site.deploy(True)
    site.expect("mutated")
    assert not any(id.startswith("pod-") for id in messages(site.namespace))

    (own,) = site.configurations().values()
    site.api.must("POST", MUTATING, {"metadata": {"name": "copy"}, "webhooks": own["webhooks"]})
    site.api.catch_up(MUTATING)
    assert messages(site.namespace)["pod-mutated-twice"] == [
        f"A new {role} pod is mutated twice, and gets these twice: env LOG_LEVEL."
        for role in ("driver", "executor")
    ]
    assert "pod-mutated-twice" not in messages(site.namespace, "--no-probe")

    site.api.must("DELETE", f"{MUTATING}/copy")
    site.api.catch_up(MUTATING)
    site.pod.server.wants = lambda request: False
    driver, executor = messages(site.namespace)["pod-not-mutated"]
    assert driver.endswith("starts without: env LOG_LEVEL, ownerReferences.")
    assert executor.endswith("starts without: env LOG_LEVEL.")


def test_an_object_selector_that_leaves_pods_out_is_named(site):
    site.deploy(True)
    site.expect("mutated")
    ((path, own),) = [(f"{MUTATING}/{c['metadata']['name']}", c) for c in site.api.items(MUTATING)]
    (registered,) = own["webhooks"]

    def left_out(labels):
        """The roles that doctor finds left out, once the webhook selects these labels."""
        selector = {"matchLabels": labels}
        site.api.must("PATCH", path, {"webhooks": [{**registered, "objectSelector": selector}]})
        site.api.catch_up(MUTATING)
        found = messages(site.namespace).get("pod-not-mutated", [])
        return [re.search(r"objectSelector .* a new (\w+) pod", each)[1] for each in found]

    def change(spec):
        for name in ("pi", "modest"):
            site.api.must(
                "PATCH", f"{spark.applications(site.job_namespace)}/{name}", {"spec": spec}
            )

    assert left_out({"team": "a"}) == ["driver", "executor"]
    assert left_out({"spark-role": "driver"}) == ["executor"]
    # Spark itself sets this label.
    assert left_out({"spark-version": "3.5.0"}) == []
    change({"driver": {"labels": {"team": "a"}}})
    assert left_out({"team": "a"}) == ["executor"]
    change({"sparkConf": {"spark.kubernetes.executor.label.team": "a"}})
    assert left_out({"team": "a"}) == []

    # Another install has the pods of the team a, even while its server is away.
    assert left_out({"team": "b"}) == ["driver"]
    client = {**registered["clientConfig"], "service": {"name": "away", "namespace": "elsewhere"}}
    shard = {**registered, "clientConfig": client, "failurePolicy": "Ignore"}
    shard["objectSelector"] = {"matchLabels": {"team": "a"}}
    site.api.must("POST", MUTATING, {"metadata": {"name": "shard"}, "webhooks": [shard]})
    assert left_out({"team": "b"}) == []


def test_a_webhook_that_is_off_is_named_where_an_application_needs_it(site, tmp_path):
    config = tmp_path / "off.yaml"
    flag = "/spec/template/spec/containers/0/args/1"
    patch = [{"op": "replace", "path": flag, "value": "-enable-webhook=false"}]
    config.write_text(
        json.dumps({"patches": [{"target": {"kind": "Deployment"}, "jsonPatch": patch}]})
    )
    need = f"the pods of SparkApplication {site.job_namespace}/pi start without its env."
    said = site.deploy(True, options=["-c", config], roll=False).stderr
    assert [need in line for line in said.splitlines() if "webhook.enable=true" in line] == [True]
    assert messages(site.namespace)["webhook-off"] == [f"The operator's webhook is off, so {need}"]
    site.api.must("DELETE", f"{spark.applications(site.job_namespace)}/pi")
    assert "webhook-off" not in messages(site.namespace)
    assert "is off" not in site.deploy(True, options=["-c", config], roll=False).stderr


def test_a_deploy_adds_the_policy_and_doctor_misses_it_when_it_is_gone(site):
    site.deploy(True, "jobNamespace=")
    site.expect("mutated")
    assert "fails-open" not in messages(site.namespace)
    registered = site.configurations()
    site.api.catch_up_on_permissions(site.namespace)
    site.pod.terminate()
    assert site.configurations() == registered
    executor = spark.pod("executor")
    lacking = ["env LOG_LEVEL"]
    eventually(lambda: spark.try_pod(site.api, site.job_namespace, executor), lacking, 90)
    site.restart()
    site.expect("mutated")

    site.api.must("DELETE", POLICIES[1])
    assert "ValidatingAdmissionPolicyBinding" in messages(site.namespace)["fails-open"][0]


def test_a_second_install_for_the_same_namespace_stops_before_helm_runs(site):
    site.deploy(False)
    namespace = site.api.new_namespace("second")
    command = ("helm", "install", "second", CHARTS / "empty-secret", "-n", namespace)
    how = {"env": {"HELM_BIN": helm(4)}}
    stopped = postrender(*command, "--set=jobNamespace=", status=None, **how)
    assert stopped.returncode
    assert f"{site.namespace} already serves the namespaces {site.job_namespace}" in stopped.stderr
    assert site.api.items(f"/api/v1/namespaces/{namespace}/secrets") == []
    postrender(*command, f"--set=jobNamespace={site.api.new_namespace('jobs')}", **how)
