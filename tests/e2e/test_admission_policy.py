"""An operator for all namespaces, which `postrender helm` protects with an admission policy."""

import pytest

from tests.e2e.release import MUTATED, REJECTED, UNCHANGED, Release
from tests.support import spark
from tests.support.control_plane import POLICIES, RBAC
from tests.support.custom_kinds import defined, definition

EVERYWHERE = "--set=jobNamespace="


class SparkRelease(Release):
    """Its requests are for an executor of an application that asks for an environment variable."""

    def admit(self):
        path = f"/api/v1/namespaces/{self.job_namespace}/pods?dryRun=All"
        status, answer = self.api.request("POST", path, spark.pod("executor"))
        if status != 201:
            assert answer["message"].endswith("which lacks: env LOG_LEVEL"), answer
            return REJECTED
        return MUTATED if "env" in answer["spec"]["containers"][0] else UNCHANGED


@pytest.fixture(scope="module")
def application_kind(cluster):
    with defined(cluster, [definition(spark.API_VERSION, "SparkApplication")]):
        yield


@pytest.fixture(params=[3, 4])
def operator(request, api, application_kind):
    made = SparkRelease(api, "empty-secret", helm=request.param)
    api.must("POST", spark.applications(made.job_namespace), spark.application())
    # The sample chart gives its operator no permission on applications.
    named, scoped = {"metadata": {"name": "reader"}}, f"{RBAC}/namespaces/{made.job_namespace}"
    rule = {"apiGroups": ["sparkoperator.k8s.io"], "resources": ["*"], "verbs": ["get"]}
    subject = {"kind": "Group", "name": f"system:serviceaccounts:{made.namespace}"}
    binding = {"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [subject]}
    api.must("POST", f"{scoped}/roles", {**named, "rules": [rule]})
    api.must("POST", f"{scoped}/rolebindings", named | binding)
    yield made
    print(made.describe())
    made.remove()


def test_no_pod_starts_incomplete_from_adoption_to_uninstall(api, operator):
    operator.deploy(EVERYWHERE, plain=True)
    operator.expect(MUTATED)
    pods = operator.pods()
    with operator.traffic() as outcomes:
        operator.deploy(EVERYWHERE, "--wait")
    assert set(outcomes) == {MUTATED}
    assert operator.pods() == pods
    assert operator.failure_policies() == ["Ignore"]

    # The API server looks for new CRDs every 30 seconds, so the policy may not be in force yet.
    registered = operator.webhook_configurations()
    operator.scale(0)
    operator.expect(REJECTED)
    assert operator.webhook_configurations() == registered
    assert api.try_pod(operator.job_namespace, {})[0] == 201

    with operator.traffic() as outcomes:
        operator.scale(1)
        operator.expect(MUTATED)
        operator.kubectl("delete", "pod", "--all")
        operator.wait_for_rollout()
        operator.expect(MUTATED)
        for address in registered:
            api.must("DELETE", address)
        operator.expect(REJECTED)
        operator.deploy(EVERYWHERE, "--wait")
        operator.expect(MUTATED)
    assert set(outcomes) == {MUTATED, REJECTED}

    operator.helm("uninstall", operator.name, plain=True)
    operator.wait(operator.pods, [])
    assert [api.items(path) for path in POLICIES] == [[], []]
    assert operator.webhook_configurations() == {}
    operator.expect(UNCHANGED)
