"""Renders of real charts, each with its hooks and as Helm 3 delivers it."""

import json
import sys
from functools import cache

import pytest

from tests.support.manifests import (
    CORPUS,
    HOOK,
    Rendered,
    annotations,
    container,
    load,
    needs_corpus,
    pointers,
    without_hooks,
)
from tests.support.programs import program, run

pytestmark = needs_corpus
both = pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "hidden"])
DERIVED = "kubernetes.io/metadata.name=spark-jobs"
SPARK_1 = {
    "1.0.5": DERIVED,
    "1.0.6": DERIVED,
    "1.1.26": DERIVED,
    "1.3.2": DERIVED,
    "1.1.26-ha-selector": "spark-webhook=enabled",
    "1.1.26-all-namespaces": None,
    "1.1.26-own-namespace": None,
    "1.4.3-ha": DERIVED,
    "1.4.6-own-namespace": "kubernetes.io/metadata.name=spark-operator",
}
# Renamed or not, then the counts of references edited, policies closed and Secrets annotated.
CHARTS = {
    "ingress-nginx": (False, 0, 0, 0),
    "kube-prometheus-stack": (False, 0, 0, 0),
    "cert-manager": (True, 0, 0, 0),
    "gatekeeper": (True, 6, 0, 1),
    "vault": (True, 1, 0, 0),
    "aws-load-balancer-controller": (False, 0, 0, 0),
    "opentelemetry-operator": (False, 0, 0, 0),
    "keda": (False, 0, 6, 0),
    "cloudnative-pg": (False, 0, 0, 0),
    "metallb": (False, 0, 0, 2),
    "volcano": (False, 0, 0, 0),
    "istiod": (False, 0, 0, 0),
}


@cache
def rendered(name, hooks=True):
    """Renders one file of the corpus, with or without its hooks."""
    text = (CORPUS / f"{name}.yaml").read_text()
    return Rendered(text if hooks else without_hooks(text))


@both
@pytest.mark.parametrize(("name", "selector"), SPARK_1.items())
def test_spark_1_charts_get_the_expected_fixes(name, selector, hooks):
    result = rendered(f"spark/{name}", hooks)
    flags = dict(word.lstrip("-").partition("=")[::2] for word in result.args)
    assert flags["webhook-config-name"].endswith("-webhook-config-spark-operator")
    assert flags.get("webhook-fail-on-error") == (selector and "true")
    assert flags["webhook-namespace-selector"] == (selector or "")
    assert result.names("WebhookConfiguration") == [flags["webhook-config-name"]]
    assert pointers(result.one("WebhookConfiguration")) == ["/webhooks"]
    assert ("fail-on-error-refused" in result.warnings) == (not selector)
    assert result.one("Deployment")["spec"]["replicas"] == (3 if "ha-selector" in name else 1)
    if name.startswith("1.4"):
        assert result.one("Secret")["data"] == {}
        assert pointers(result.one("Secret")) == ["/data"]
        assert flags["webhook-object-selector"].endswith("launched-by-spark-operator=true")
    elif hooks and name != "1.0.6":
        jobs = {annotations(job).get(HOOK): job["metadata"]["name"] for job in result.all("Job")}
        assert set(jobs) == {"pre-delete", None}
        assert jobs[None][:-9] == "spark-spark-operator-webhook-init"
        is_hook = any(HOOK in annotations(each) for each in result.all("ServiceAccount"))
        assert ("service-account-recreated" in result.warnings) == is_hook
    else:
        assert "hooks-hidden" in result.warnings
        assert all(change.rule != "cert-hooks" for change in result.changes)


@both
@pytest.mark.parametrize("name", ["2.0.2-ignore", "2.5.2-ignore"])
def test_spark_2_charts_get_the_expected_fixes(name, hooks):
    result = rendered(f"spark/{name}", hooks)
    assert set(result.policies) == {"Fail"}
    assert result.text.count("spark-spark-operator-webhook-spark-operator") == 5
    assert "fail-on-error" not in result.text
    assert all(
        len(pointers(each)) == len(each["webhooks"]) for each in result.all("WebhookConfiguration")
    )
    assert result.warnings == set()


@both
@pytest.mark.parametrize("name", CHARTS)
def test_other_charts_get_the_expected_names_and_policies(name, hooks):
    renamed, references, closed, secrets = CHARTS[name]
    result = rendered(f"charts/{name}", hooks)
    configurations = result.all("WebhookConfiguration")
    assert {"postrender/original-name" in annotations(each) for each in configurations} == {renamed}
    assert ("rename-refused" in result.ids) == (not renamed and name != "istiod")
    rules = [
        change.rule for change in result.changes if "WebhookConfiguration" not in change.resource
    ]
    assert rules.count("unique-names") == references
    assert rules.count("cert-hooks") == (name == "volcano" and hooks)
    assert sum(change.rule == "failure-policy" for change in result.changes) == closed
    assert sum(bool(pointers(each)) for each in result.all("Secret")) == secrets
    for each in configurations:
        assert len([p for p in pointers(each) if not p.endswith("/failurePolicy")]) == (
            0 if name.startswith(("opentelemetry", "aws")) else len(each["webhooks"])
        )
        assert all(webhook["clientConfig"].get("caBundle") != "" for webhook in each["webhooks"])
    assert [each["kind"] for each in result.objects] == [
        each["kind"] for each in load(result.input)
    ]
    untouched = set(result.input.split("\n---\n")) & set(result.text.split("\n---\n"))
    assert len(set(result.input.split("\n---\n")) - untouched) == len(
        {change.resource for change in result.changes}
    )
    report = json.dumps([*result.changes, *result.findings])
    assert not any(
        value in report
        for each in result.all("Secret")
        for value in (each.get("data") or {}).values()
        if value
    )


@both
@pytest.mark.parametrize("name", ["kyverno", "argo-cd", "grafana"])
def test_charts_without_a_configuration_pass_through(name, hooks):
    result = rendered(f"charts/{name}", hooks)
    assert result.unchanged
    assert result.findings == []


def test_volcanos_certificate_job_loses_its_upgrade_hook():
    result = rendered("charts/volcano")
    assert annotations(result.one("Job"))[HOOK] == "pre-install"
    assert "every sync" in Rendered(result.input, hooks="argocd").message("cert-rotation-hook")


def test_lenient_renames_certgens_configuration_and_keeps_the_secrets_name():
    text = rendered("charts/ingress-nginx").input
    args = container(Rendered(text, options={"unique-names.evidence": "lenient"}).all("Job")[1])[
        "args"
    ]
    assert {
        "--webhook-name=ingress-nginx-admission-ingress-nginx",
        "--secret-name=ingress-nginx-admission",
    } <= set(args)


def test_every_operators_verdict_is_met():
    judge = CORPUS.parent / "tools" / "judge.py"
    assert ": 0 harmed, 0 with a missed" in run(sys.executable, judge, program("postrender")).stdout
