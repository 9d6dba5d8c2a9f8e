"""Paths that tests/stories does not draw: single rules, a chart's own flags, printed steps."""

import pytest

from tests.support.install import HELMS

RULES_THAT_ACT = {
    "cert-jobs": ("cert-hooks", "unique-names", "fail-on-error"),
    "empty-secret": ("unique-names", "single-replica", "fail-on-error", "ignore-differences"),
    "rendered-config": ("unique-names", "failure-policy", "ignore-differences"),
}
each_helm = pytest.mark.parametrize("applier", HELMS)


def assert_uninstall_leaves_nothing_unreported(site):
    site.uninstall()
    for name, left in site.configurations().items():
        if any(webhook["failurePolicy"] == "Fail" for webhook in left["webhooks"]):
            assert any(
                f["remedy"].endswith(f"/{name}") and f["severity"] == "warning"
                for f in site.findings
            )


@pytest.mark.parametrize(
    ("chart", "applier", "values"),
    [
        ("cert-jobs", "server-side", "webhook.failOnError=true"),
        ("rendered-config", "client-side", "webhook.failurePolicy=Fail"),
    ],
)
def test_adopting_a_fail_closed_release_by_kubectl_names_the_webhook_that_stays(
    install, chart, applier, values
):
    site = install(chart, applier)
    values += f",webhook.namespaceSelector=kubernetes.io/metadata.name={site.job_namespace}"
    site.deploy(False, values)
    site.deploy(True, values)
    assert len(site.configurations()) == 2
    warnings = [f["id"] for f in site.findings if f["severity"] == "warning"]
    assert ("old-name-blocks" in warnings) == (chart == "cert-jobs")
    site.follow_steps()
    assert len(site.configurations()) == 1
    site.expect("mutated")


@pytest.mark.parametrize(("switch", "applier"), [("--only", "helm4"), ("--skip", "helm3")])
@pytest.mark.parametrize(
    ("chart", "rule"), [(c, r) for c, rules in RULES_THAT_ACT.items() for r in rules]
)
@pytest.mark.thorough
def test_each_rule_alone_and_skipped(install, chart, rule, switch, applier):
    site = install(chart, applier)
    site.deploy(False, "replicas=2")
    keeps_placeholders = chart == "empty-secret" and (rule == "ignore-differences") == (
        switch == "--skip"
    )
    # Helm 4 refuses to write placeholders over the operator's values, with postrender or without.
    force = ["--force-conflicts"] * (keeps_placeholders and applier == "helm4")
    site.deploy(True, "replicas=2", options=[switch, rule], helm_flags=force)
    site.expect("mutated")
    site.restart()
    site.expect("mutated")
    assert_uninstall_leaves_nothing_unreported(site)


@each_helm
@pytest.mark.parametrize("plain", ["false", "true"], ids=["hook", "plain-job"])
@pytest.mark.thorough
def test_enabling_the_webhook_then_another_image_then_uninstall(install, applier, plain):
    site = install("cert-jobs", applier)
    plain = f"webhook.plainInitJob={plain}"
    site.deploy(True, plain, "webhook.enabled=false")
    assert site.secret() is None
    site.deploy(True, plain)
    site.expect("mutated")
    before = site.secret()
    site.deploy(True, plain, "image=registry.example/mirror:2")
    site.expect("mutated")
    assert site.secret() == before
    assert len(set(site.jobs.ran)) == 2
    site.uninstall()
    assert site.configurations() == {}
    assert site.secret() is None
    site.expect("unchanged")


@each_helm
def test_own_takes_over_the_registered_configuration(install, applier):
    site = install("cert-jobs", applier)
    site.deploy(False)
    options = ["--skip=unique-names", "--set=fail-on-error.own=true"]
    site.deploy(True, options=options, roll=False)
    site.pod.crash()
    site.restart()
    site.expect("mutated")
    site.uninstall()
    assert site.configurations() == {}
