"""doctor's remedies, followed to the letter with real pods."""

import json

from tests.e2e.release import MUTATED, REJECTED
from tests.support.doctor import doctor, findings, follow


def finding(release, finding_id, text=""):
    """Waits until doctor reports that finding, with that text in its message."""
    found = []

    def is_reported():
        reported = findings("-n", release.namespace)
        found[:] = [f for f in reported if f["id"] == finding_id and text in f["message"]]
        return bool(found) or reported

    release.wait(is_reported, True)
    return found[0]


def repair(release, remedy, *flags):
    """Follows a remedy, and checks that pods are mutated and doctor finds nothing."""

    def deploy(*added):
        if added == ("--force-conflicts",):
            release.deploy(*flags, *added)
        else:
            release.deploy(*flags, options=added)

    follow(remedy, deploy)
    release.wait_for_rollout()
    release.expect(MUTATED)
    release.wait(lambda: doctor("-n", release.namespace), set())


def test_a_forced_rollback_empties_the_registration_and_a_restart_fills_it(release):
    spark = release("empty-secret")
    spark.deploy()
    spark.expect(MUTATED)
    spark.deploy()
    spark.helm("rollback", spark.name, "--force", "--server-side=false", plain=True)
    assert spark.webhook_configurations() == {}

    remedy = finding(spark, "configuration-missing")["remedy"]
    assert f"rollout restart deployment/{spark.name}-operator" in remedy
    repair(spark, remedy)


def test_an_image_that_cannot_be_pulled_is_named_and_no_restart_is_advised(release):
    spark = release("empty-secret")
    spark.deploy("--set=image=misspelt:1")

    remedy = finding(spark, "configuration-missing", "cannot pull the image")["remedy"]
    assert "restart" not in remedy
    repair(spark, remedy)


def test_two_replicas_with_a_ca_each_become_one(release):
    spark = release("empty-secret")
    spark.deploy()
    spark.expect(MUTATED)
    spark.scale(2)

    repair(spark, finding(spark, "replicas-split-ca")["remedy"])


def test_a_wrong_target_port_is_not_blamed_on_a_firewall(release):
    labeler, closed = release("pod-labeler"), "--set=webhook.failurePolicy=Fail"
    labeler.deploy(closed)
    labeler.expect(MUTATED)
    ports = {"spec": {"ports": [{"port": 443, "targetPort": 9443}]}}
    labeler.kubectl("patch", "service", labeler.name, "-p", json.dumps(ports))
    labeler.expect(REJECTED)

    remedy = finding(labeler, "call-failed")["remedy"]
    assert "serves no TLS on port 9443" in remedy
    assert "firewall" not in remedy
    repair(labeler, remedy, closed)


def test_a_pod_with_no_server_is_named_whichever_pod_the_probe_reaches(release):
    labeler = release("pod-labeler")
    labeler.deploy()
    labeler.expect(MUTATED)
    labeler.kubectl("run", "other", "--image=pause:1", f"--labels=app={labeler.name}")
    labeler.kubectl("wait", "--for=condition=Ready", "pod/other")

    (found,) = (f for f in findings("-n", labeler.namespace) if "selector" in f["remedy"])
    assert "pod/other" in found["remedy"]
