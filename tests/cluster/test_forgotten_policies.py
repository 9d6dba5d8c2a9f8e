"""Admission policies that Helm forgets after a failed revision, and that would reject pods."""

import shutil
from pathlib import Path

import pytest

from tests.cluster import site as sites
from tests.cluster.site import each_helm, hook
from tests.support.control_plane import POLICIES, VALIDATING, rule
from tests.support.manifests import CA, HOOK, configuration, dump, thing
from tests.support.programs import CHARTS, ROOT

new_site = pytest.fixture(sites.new_site)
WITH_POLICY = ["--option=fail-on-error.select=pods"]
WITHOUT_POLICY = ["--option=fail-on-error.select=namespaces"]


def operator_chart(site, *objects):
    """The sample operator's chart, with these objects and a hook that can be made to fail."""
    chart = Path(shutil.copytree(CHARTS / "empty-secret", site.folder / "chart"))
    shutil.copy(ROOT / "tests/charts/faults.yaml", chart / "templates")
    (chart / "templates/more.yaml").write_text(dump(*objects))
    return chart


def fail_to_deploy(site, chart, phase, options):
    """Deploys with a hook that fails before ("pre") or after ("post") Helm applies."""
    site.deploy(chart, f"--set=fault.phase={phase},fault.command=false", options=options, status=1)


def forget_policy(site, chart):
    """Deploys a policy, and then fails to deploy a revision that lacks it."""
    site.deploy(chart, options=WITH_POLICY)
    fail_to_deploy(site, chart, "pre", WITHOUT_POLICY)
    assert len(policies_and_bindings(site)) == 2


def policies_and_bindings(site):
    found = (each for path in POLICIES for each in site.api.items(path))
    return [each for each in found if site.namespace in each["metadata"]["name"]]


def failing_hook(event):
    """A hook that the API server refuses to create."""
    return thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: event})


def test_an_upgrade_deletes_the_policy_of_a_failed_revision(new_site):
    site = new_site(3)
    chart = operator_chart(site)
    site.deploy(chart, options=WITHOUT_POLICY)
    fail_to_deploy(site, chart, "post", WITH_POLICY)
    assert len(policies_and_bindings(site)) == 2
    site.deploy(chart, "--reset-values")
    assert policies_and_bindings(site) == []


def test_a_rollback_deletes_the_policy_of_the_deployed_revision(new_site):
    site = new_site(4)
    chart = operator_chart(site)
    site.deploy(chart, options=WITHOUT_POLICY)
    forget_policy(site, chart)
    site.helm("rollback", site.release, "1", runs=True)
    assert policies_and_bindings(site) == []


def test_an_uninstall_deletes_the_policy_of_the_deployed_revision(new_site):
    site = new_site(3)
    forget_policy(site, operator_chart(site))
    site.helm("uninstall", site.release, runs=True)
    assert policies_and_bindings(site) == []


@each_helm
@pytest.mark.parametrize("command", ["upgrade", "uninstall"])
def test_the_policy_of_a_release_that_never_succeeded_is_deleted(new_site, major, command):
    site = new_site(major)
    chart = operator_chart(site)
    fail_to_deploy(site, chart, "post", WITH_POLICY)
    fail_to_deploy(site, chart, "pre", WITHOUT_POLICY)
    assert len(policies_and_bindings(site)) == 2
    if command == "upgrade":
        site.deploy(chart, "--reset-values", options=WITHOUT_POLICY)
    else:
        site.helm("uninstall", site.release, runs=True)
    assert policies_and_bindings(site) == []


@each_helm
@pytest.mark.parametrize(("event", "left"), [("pre-delete", 2), ("post-delete", 0)])
def test_after_a_failed_uninstall_the_policy_stays_only_with_its_release(
    new_site, major, event, left
):
    site = new_site(major)
    forget_policy(site, operator_chart(site, failing_hook(event)))
    site.helm("uninstall", site.release, status=1, runs=True)
    assert len(policies_and_bindings(site)) == left


def test_an_uninstall_of_several_releases_deletes_the_policy_of_the_one_that_went(new_site):
    site = new_site(4)
    forget_policy(site, operator_chart(site))
    site.helm("uninstall", site.release, "never-installed", status=1, runs=True)
    assert policies_and_bindings(site) == []


def test_an_uninstall_that_its_own_webhook_blocks_deletes_the_policy_too(new_site):
    site = new_site(3)
    labels = {"guarded-by": site.namespace}
    server = {"name": "down", "namespace": site.namespace, "port": site.port}
    guard = hook(
        failurePolicy="Fail",
        clientConfig={"service": server, "caBundle": CA},
        objectSelector={"matchLabels": labels},
    ) | {"rules": [rule("", "configmaps", operations=["DELETE"])]}
    guarded = thing("v1", "ConfigMap", "guarded")
    guarded["metadata"]["labels"] = labels
    service = thing("v1", "Service", "down", spec={"ports": [{"port": site.port}]})
    objects = service, guarded, configuration(guard, kind="Validating")
    forget_policy(site, operator_chart(site, *objects))
    site.api.catch_up(VALIDATING)
    assert "blocked the uninstall" in site.helm("uninstall", site.release, runs=True).stderr
    assert policies_and_bindings(site) == []
