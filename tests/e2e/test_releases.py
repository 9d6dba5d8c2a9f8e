"""The life of a release whose chart makes its certificate, through postrender and without it."""

import json

import pytest

from tests.e2e.release import MUTATED, REJECTED, UNCHANGED

each_helm = pytest.mark.parametrize("helm", [3, 4])
ATOMIC = {3: "--atomic", 4: "--rollback-on-failure"}
# By default, a webhook for every pod of a namespace stays as the chart has it.
FAIL_CLOSED = ["--option=failure-policy.policy=Fail"]
ROTATE = ["--option=live-release.rotate=true"]
SAFE_ROLLOUT = ["--option=safe-rollout.enabled=true", "--option=safe-rollout.delay=3"]


@pytest.fixture
def pair(release, helm):
    """Two releases of one chart: the first for postrender, and the second for plain Helm."""
    return release("pod-labeler", helm=helm), release("pod-labeler", helm=helm)


def wait_until_serving(*releases):
    for each in releases:
        each.wait_for_rollout()
        each.expect(MUTATED)


def state(labeler):
    """The release's pods, Secrets and webhook configurations."""
    return labeler.pods(), labeler.secrets(), labeler.webhook_configurations()


@each_helm
def test_install_upgrade_and_uninstall(pair):
    ours, plain = pair
    plain.deploy(plain=True)
    ours.deploy("--wait")
    wait_until_serving(ours, plain)

    before = state(ours)
    with ours.traffic() as outcomes:
        ours.deploy()
        plain.deploy(plain=True)
        plain.expect(UNCHANGED)
    assert set(outcomes) == {MUTATED}
    assert state(ours) == before

    ours.helm("uninstall", ours.name)
    ours.wait(lambda: state(ours), ([], {}, {}))
    ours.expect(UNCHANGED)


@each_helm
def test_adoption_loses_no_call_and_an_outage_then_rejects_pods(pair):
    ours, plain = pair
    for each in pair:
        each.deploy(plain=True)
    wait_until_serving(ours, plain)

    before = ours.pods(), ours.secrets()
    with ours.traffic() as outcomes:
        ours.deploy(options=FAIL_CLOSED)
    assert set(outcomes) == {MUTATED}
    assert (ours.pods(), ours.secrets()) == before

    for each in pair:
        each.scale(0)
    ours.expect(REJECTED)
    plain.expect(UNCHANGED)
    # The webhook does not lock out its own server.
    ours.scale(1)
    ours.expect(MUTATED)


def test_a_broken_webhook_is_not_set_to_fail_and_an_upgrade_mends_it(release):
    labeler = release("pod-labeler")
    labeler.deploy(plain=True)
    wait_until_serving(labeler)
    labeler.deploy(plain=True)
    labeler.expect(UNCHANGED)

    with labeler.traffic() as outcomes:
        # Whether it refuses or goes on, it must not turn the fault into an outage.
        labeler.deploy(options=FAIL_CLOSED, status=None)
    assert set(outcomes) == {UNCHANGED}
    assert labeler.failure_policies() == ["Ignore"]

    labeler.deploy()
    wait_until_serving(labeler)


@each_helm
def test_an_adoption_that_fails_under_atomic_changes_nothing(pair, helm):
    ours, plain = pair
    failing = ("--set=image=no-such-image", ATOMIC[helm], "--timeout=8s")
    for each in pair:
        each.deploy(plain=True)
    wait_until_serving(ours, plain)
    before = state(ours)

    with ours.traffic() as outcomes:
        ours.deploy(*failing, options=FAIL_CLOSED, status=1)
        ours.wait_for_rollout()
    assert set(outcomes) == {MUTATED}
    assert state(ours) == before
    history = json.loads(ours.helm("history", ours.name, "-ojson", plain=True).stdout)
    assert [revision["status"] for revision in history] == ["superseded", "failed", "deployed"]

    with plain.traffic() as plain_outcomes:
        plain.deploy(*failing, plain=True, status=1)
    assert UNCHANGED in plain_outcomes


@each_helm
def test_rotation_replaces_the_key_and_the_pods_once(release, helm):
    labeler, strict = release("pod-labeler", helm=helm), "--set=webhook.failurePolicy=Fail"
    labeler.deploy(strict)
    wait_until_serving(labeler)
    old_pods, (old,) = labeler.pods(), labeler.secrets().values()

    with labeler.traffic() as outcomes:
        labeler.deploy(strict, options=ROTATE)
        wait_until_serving(labeler)
    # Calls may fail until the new pod is up, but no pod slips through.
    assert UNCHANGED not in outcomes
    (new,) = labeler.secrets().values()
    assert new["tls.key"] != old["tls.key"]
    assert set(labeler.pods()).isdisjoint(old_pods)

    rotated = state(labeler)
    with labeler.traffic() as outcomes:
        labeler.deploy(strict)
    assert set(outcomes) == {MUTATED}
    assert state(labeler) == rotated


@each_helm
def test_a_safe_rollout_and_its_rollback_lose_no_call(release, helm):
    ours, slow = release("pod-labeler", helm=helm), ("--set=replicas=2", "--set=startDelay=1")
    ours.deploy(*slow, "--set=label=one", options=SAFE_ROLLOUT)
    wait_until_serving(ours)
    certificate = ours.secrets()

    with ours.traffic() as outcomes:
        ours.deploy(*slow, "--set=label=two", options=SAFE_ROLLOUT)
        ours.wait_for_rollout()
        assert ours.label() == "two"

        ours.helm("rollback", ours.name)
        ours.wait_for_rollout()
        assert ours.label() == "one"
    assert set(outcomes) == {MUTATED}
    assert ours.secrets() == certificate


def test_only_a_safe_rollout_keeps_the_old_pod_until_the_new_one_listens(release):
    ours, plain = release("pod-labeler"), release("pod-labeler")
    plain.deploy(plain=True)
    ours.deploy(options=SAFE_ROLLOUT)
    wait_until_serving(ours, plain)

    with ours.traffic() as outcomes:
        # The new pods start more slowly than the test runs, so the result is not left to a race.
        for each in (ours, plain):
            each.kubectl("set", "env", "deployment", each.name, "START_DELAY=3600")
        plain.wait_for_rollout()
        plain.expect(UNCHANGED)
    assert set(outcomes) == {MUTATED}


@each_helm
def test_a_rollback_of_the_adoption_loses_no_call(release, helm):
    ours = release("pod-labeler", helm=helm)
    ours.deploy(plain=True)
    wait_until_serving(ours)
    before = state(ours)

    with ours.traffic() as outcomes:
        ours.deploy(options=FAIL_CLOSED)
        assert ours.failure_policies() == ["Fail"]
        ours.helm("rollback", ours.name)
    assert set(outcomes) == {MUTATED}
    assert state(ours) == before


def test_a_rollback_between_two_plain_revisions_restarts_the_server(release):
    ours = release("pod-labeler", helm=4)
    for _ in range(2):
        ours.deploy(plain=True)
    ours.kubectl("rollout", "restart", "deployment")
    wait_until_serving(ours)
    pods = ours.pods()

    ours.helm("rollback", ours.name)
    wait_until_serving(ours)
    assert ours.pods() != pods
