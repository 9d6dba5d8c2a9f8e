import pytest

import postrender
from tests.support.manifests import (
    BIRDS,
    CA,
    HOOK,
    PODS,
    Rendered,
    configuration,
    container,
    service,
    thing,
    webhook,
    workload,
)

NAME = "kubernetes.io/metadata.name"
SYSTEM = ["kube-node-lease", "kube-public", "kube-system"]
NEST = thing("birds.example/v1", "Nest", "n")


def run(*given, **options):
    options = {f"failure-policy.{key}": value for key, value in options.items()}
    return Rendered(*given, service(), workload(), only=["failure-policy"], options=options)


def excluding(*values, key=NAME):
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": list(values)}]}


@pytest.mark.parametrize(
    "safe",
    [
        webhook(),
        webhook(rule=PODS, namespaceSelector={"matchLabels": {"inject": "yes"}}),
        webhook(rule=PODS, objectSelector={"matchLabels": {"inject": "yes"}}),
        webhook(rule=PODS, namespaceSelector=excluding("marsh", *SYSTEM)),
        webhook(
            rule=PODS,
            namespaceSelector=excluding(*SYSTEM),
            objectSelector=excluding("heron", key="app"),
        ),
    ],
)
def test_auto_closes_what_is_safe(safe):
    assert run(configuration(safe)).policies == ["Fail"]


@pytest.mark.parametrize(
    ("release", "victim"),
    [
        (
            [configuration(webhook(rule=PODS, namespaceSelector=excluding("marsh")))],
            "pods in kube-system",
        ),
        ([configuration(webhook(rule=PODS, namespaceSelector=excluding(*SYSTEM)))], "its own pods"),
        (
            [configuration(webhook(rule=PODS, objectSelector={"matchLabels": {"app": "heron"}}))],
            "its own pods",
        ),
        ([configuration(webhook(rule={**PODS, "resources": ["nodes"]}))], "nodes"),
        ([configuration(), NEST], "own Nest objects"),
        (
            [
                configuration(webhook(rule=PODS, namespaceSelector={"matchLabels": {"a": "b"}})),
                thing("v1", "Namespace", "marsh")
                | {"metadata": {"name": "marsh", "labels": {"a": "b"}}},
            ],
            "its own pods",
        ),
    ],
)
def test_auto_refuses_what_would_lock_up(release, victim):
    result = run(*release)
    assert result.unchanged
    assert victim in result.message("fail-closed-refused")


def test_delete_only_and_already_closed_webhooks_are_left():
    closed = {
        key: value for key, value in webhook("closed", PODS).items() if key != "failurePolicy"
    }
    assert run(configuration(webhook(rule={**BIRDS, "operations": ["DELETE"]}), closed)).unchanged


def test_siblings_wait_for_a_ca_that_arrives_after_the_releases_objects():
    def siblings(bundle):
        return configuration(
            webhook(bundle=bundle), webhook("eggs", {**BIRDS, "resources": ["eggs"]}, bundle)
        )

    assert run(siblings(None), NEST).policies == ["Ignore", "Ignore"]
    assert run(siblings(CA), NEST).policies == ["Ignore", "Fail"]


def test_fail_adds_the_exclusions_and_keeps_the_charts_own():
    result = run(configuration(webhook(rule=PODS, namespaceSelector=excluding("x"))), policy="Fail")
    assert result.policies == ["Fail"]
    terms = result.webhooks[0]["namespaceSelector"]["matchExpressions"]
    assert [term["values"] for term in terms] == [["x"], [*SYSTEM, "marsh"]]


@pytest.mark.parametrize("options", [{"policy": "Fail"}, {"webhooks": ["w.*"]}])
def test_a_demand_that_cannot_be_met_is_fatal(options):
    with pytest.raises(postrender.RefusalError, match="nodes"):
        run(configuration(webhook(rule={**PODS, "resources": ["nodes"]})), **options)


def test_webhooks_are_chosen_by_name():
    two = configuration(webhook("first.example"), webhook("second.example"))
    assert run(two, webhooks="second.*").policies == ["Ignore", "Fail"]
    assert run(two, webhooks="hooks").policies == ["Fail", "Fail"]
    with pytest.raises(postrender.ConfigError, match=r"did you mean 'second\.example'"):
        run(two, webhooks="secnod.example")


@pytest.mark.parametrize(
    ("before", "options", "flag"),
    [
        ("Fail", {"policy": "Ignore"}, "Ignore"),
        ("Ignore", {}, "Fail"),
        ("Ignore", {"webhooks": "a"}, ""),
    ],
)
def test_certgens_flag_keeps_in_step(before, options, flag):
    words = ["patch", "--webhook-name=hooks", "--secret-name=s", f"--patch-failure-policy={before}"]
    job = workload(*words, kind="Job", annotations={HOOK: "post-install,post-upgrade"})
    result = run(
        configuration(*(webhook(name, failurePolicy=before) for name in "ab")), job, **options
    )
    assert container(result.one("Job"))["args"][-1] == f"--patch-failure-policy={flag}"
