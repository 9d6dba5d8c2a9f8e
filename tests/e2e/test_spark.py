"""The sample of the Spark operator's chart 1.4, with spark_operator.py in its pod."""

import re

import pytest

from tests.e2e.release import MUTATED, REJECTED, UNCHANGED
from tests.support.programs import ROOT, run, with_helm


def test_the_main_command_of_the_readme(release):
    command = re.search(r"^postrender helm upgrade .*", (ROOT / "README.md").read_text(), re.M)[0]
    spark = release(
        "empty-secret", name="spark", namespace="spark-operator", job_namespace="spark-jobs"
    )
    run("bash", "-c", command, cwd=ROOT, env=with_helm(4))
    spark.expect(MUTATED)
    before = spark.pods(), spark.secrets(), spark.webhook_configurations()
    assert all(spark.secrets()["spark-webhook-certs"].values())

    with spark.traffic() as outcomes:
        run("bash", "-c", command, cwd=ROOT, env=with_helm(4))
    assert set(outcomes) == {MUTATED}
    assert (spark.pods(), spark.secrets(), spark.webhook_configurations()) == before

    with spark.traffic() as outcomes:
        spark.scale(0)
        spark.expect(REJECTED)
        spark.scale(1)
        spark.expect(MUTATED)
    assert set(outcomes) == {MUTATED, REJECTED}

    spark.helm("uninstall", "spark")
    spark.wait(spark.pods, [])
    assert spark.secrets() == {}
    assert spark.webhook_configurations() == {}
    spark.expect(UNCHANGED)


@pytest.mark.parametrize("helm", [3, 4])
def test_adoption_ends_the_outages_that_admit_pods_unchanged(release, helm):
    spark, quota = release("empty-secret", helm=helm), "--set=webhook.quotaEnforcement=true"
    spark.deploy(quota, plain=True)
    spark.expect(MUTATED)
    spark.scale(0)
    spark.expect(UNCHANGED)
    spark.scale(1)
    spark.expect(MUTATED)

    with spark.traffic() as outcomes:
        spark.deploy(quota, "--wait")
        spark.wait_for_rollout()
        spark.wait(spark.failure_policies, ["Fail", "Fail"])
        spark.expect(MUTATED)
    # The flag restarts the operator, and no pod slips through meanwhile.
    assert UNCHANGED not in outcomes
    assert "until-restart" not in str(spark.webhook_configurations())
    spark.scale(0)
    spark.expect(REJECTED)

    # No operator runs that could remove the two webhooks.
    spark.helm("uninstall", spark.name)
    assert spark.webhook_configurations() == {}
    spark.expect(UNCHANGED)


@pytest.mark.parametrize("helm", [3, 4])
def test_a_plain_uninstall_leaves_no_webhook_that_fails_closed(release, helm):
    spark = release("empty-secret", helm=helm)
    spark.deploy("--set=webhook.quotaEnforcement=true")
    spark.wait(spark.failure_policies, ["Fail", "Fail"])
    spark.expect(MUTATED)

    spark.helm("uninstall", spark.name, plain=True)
    spark.wait(spark.pods, [])
    assert spark.webhook_configurations() == {}
    spark.expect(UNCHANGED)
