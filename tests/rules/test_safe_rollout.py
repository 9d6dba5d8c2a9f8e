import pytest

import postrender
from tests.support.live import Upgraded
from tests.support.manifests import Rendered, configuration, container, sample, service, workload

ONLY = ["safe-rollout"]
PROBE = {"tcpSocket": {"port": 8443}, "periodSeconds": 5}
GRACE = "terminationGracePeriodSeconds"


def release(*args, spec=None, pod=None, **fields):
    """A webhook with a server of two replicas. `spec`, `pod` and `fields` change the server."""
    server = workload(*args, **{"ports": [{"name": "https", "containerPort": 8443}], **fields})
    server["spec"] |= {"replicas": 2, **(spec or {})}
    server["spec"]["template"]["spec"] |= pod or {}
    return [configuration(), service("https"), server]


def run(objects, **options):
    options = {f"safe-rollout.{key}": value for key, value in options.items()}
    return Rendered(*objects, only=ONLY, options=options)


def pre_stop(result):
    return container(result.one("Deployment")).get("lifecycle", {}).get("preStop")


def test_it_is_off_by_default():
    assert "safe-rollout" not in {change.rule for change in Rendered(*release()).changes}


@pytest.mark.parametrize(
    ("pod", "options", "seconds", "grace"),
    [
        ({}, {}, 5, 35),
        ({}, {"delay": 40}, 40, 70),
        ({GRACE: 60}, {}, 5, 60),
        ({GRACE: 4}, {}, 2, 4),
    ],
)
def test_the_grace_period_covers_the_delay(pod, options, seconds, grace):
    result = run(release(pod=pod), **options)
    server = result.one("Deployment")
    assert container(server)["readinessProbe"] == PROBE
    assert pre_stop(result) == {"sleep": {"seconds": seconds}}
    assert server["spec"]["template"]["spec"][GRACE] == grace


def test_what_the_chart_has_set_stays():
    own = release(
        spec={"replicas": 8, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}},
        readinessProbe={"httpGet": {"port": 8081}},
        lifecycle={"preStop": {"exec": {"command": ["drain"]}}},
    )
    assert run(own).unchanged
    assert run(own).warnings == set()


APART = {
    "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "k"}]}
}


@pytest.mark.parametrize(
    ("spec", "pod", "surges"),
    [
        ({"replicas": 4}, {}, True),
        ({"replicas": None}, {}, True),
        ({"replicas": 3}, {}, False),
        ({"replicas": 4}, {"affinity": APART}, False),
        ({"replicas": 4, "strategy": {"rollingUpdate": {"maxSurge": 0}}}, {}, False),
    ],
)
def test_max_unavailable_is_set_only_where_it_helps_and_an_extra_pod_fits(spec, pod, surges):
    strategy = run(release(spec=spec, pod=pod)).one("Deployment")["spec"].get("strategy")
    assert (strategy == {"rollingUpdate": {"maxUnavailable": 0}}) == surges


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (release(spec={"strategy": {"type": "Recreate"}}), "Recreate"),
        (release(pod={"hostNetwork": True}), "port of its node"),
        (
            release(ports=[{"name": "https", "containerPort": 8443, "hostPort": 8443}]),
            "port of its node",
        ),
        ([sample("empty-secret")], "its own CA"),
    ],
)
def test_it_refuses_where_pods_must_not_overlap(given, reason):
    result = run(given)
    assert result.unchanged
    assert reason in result.message("safe-rollout-refused")


def test_a_server_that_may_listen_only_as_the_leader_gets_no_probe():
    result = run(release("--leader-elect"))
    assert "readinessProbe" not in container(result.one("Deployment"))
    assert pre_stop(result)


def test_an_older_cluster_gets_no_sleep():
    for old in (
        run(release(), kubeVersion="v1.29.4"),
        Upgraded(release(), release(), only=ONLY, version=(1, 29)),
    ):
        assert pre_stop(old) is None
        assert container(old.one("Deployment"))["readinessProbe"] == PROBE
        assert "1.30" in old.message("safe-rollout-refused")
    assert pre_stop(Upgraded(release(), release(), only=ONLY, version=(1, 30)))
    with pytest.raises(postrender.ConfigError, match="kubeVersion"):
        run(release(), kubeVersion="new")
