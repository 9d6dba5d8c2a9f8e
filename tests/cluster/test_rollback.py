"""`postrender helm rollback` keeps the live CA, or stops."""

import json
import shlex

import pytest

from tests.cluster import site as sites
from tests.cluster.site import each_helm, hook, minting_chart, server
from tests.support.manifests import CA, HOOK, configuration, thing
from tests.support.programs import CHARTS, helm, script

new_site = pytest.fixture(sites.new_site)


def two_revisions(site, bundle):
    """Deploys a chart twice, and fills in its CAs as a hook would."""
    webhooks = [hook(name=f"{name}.heron.example", bundle=bundle) for name in "ab"]
    chart = site.chart_of(configuration(*webhooks), *server())
    site.deploy(chart, plain=True, runs=False)
    site.write_all(clientConfig=site.webhooks()[0]["clientConfig"] | {"caBundle": CA})
    site.deploy(chart, runs=False)
    return chart


def bundles(site):
    """The live caBundle of each webhook."""
    return [each["clientConfig"].get("caBundle") for each in site.webhooks()]


@each_helm
@pytest.mark.parametrize("bundle", ["Cg==", None], ids=["placeholder", "forced"])
def test_the_live_ca_is_kept(new_site, major, bundle):
    site = new_site(major)
    two_revisions(site, bundle)
    force = ["--force"] if major == 3 else ["--force-replace", "--server-side=false"]
    site.helm("rollback", site.release, *([] if bundle else force))
    assert bundles(site) == [CA, CA]


def test_the_live_ca_is_kept_when_helm_rolls_back_by_itself(new_site):
    site = new_site(3)
    webhooks = configuration(hook(bundle="Cg=="))
    site.deploy(site.chart_of(webhooks), plain=True, runs=False)
    site.write_all(clientConfig=site.webhooks()[0]["clientConfig"] | {"caBundle": CA})
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "post-upgrade"})
    site.deploy(site.chart_of(webhooks, failing), "--atomic", status=1, runs=False)
    assert bundles(site) == [CA]


def test_it_stops_where_the_live_ca_cannot_be_read(new_site, tmp_path):
    site = new_site(3)
    two_revisions(site, "Cg==")
    blind = sites.without_kubectl(tmp_path / "bin")
    stop = site.helm("rollback", site.release, env=blind, status=2).stderr
    assert "REPOSITORY/heron --version=1.0.0" in stop
    assert bundles(site) == [CA, CA]


def test_it_says_when_a_webhook_returns_to_ignore(new_site):
    site, chart = new_site(4), CHARTS / "cert-jobs"
    site.deploy(chart, plain=True)
    site.deploy(chart)
    said = site.helm("rollback", site.release, runs=True).stderr
    assert f"revision 1 has failurePolicy: Ignore for {site.release}-webhook-config," in said


@each_helm
def test_a_server_whose_certificate_is_swapped_is_restarted(new_site, major):
    site = new_site(major)
    chart = minting_chart(site, "one")
    for _ in range(2):
        site.deploy(chart, plain=True, runs=False)
    before = site.template()
    assert "restarted Deployment/heron" in site.helm("rollback", site.release).stderr
    assert list(site.template()["metadata"].pop("annotations")) == [
        "kubectl.kubernetes.io/restartedAt"
    ]
    assert site.template()["spec"] == before["spec"]


@pytest.mark.parametrize(
    ("version", "adopts"), [("4.0.4", False), ("4.0.5", True), ("4.1.4", False), ("4.2.0", True)]
)
def test_only_some_versions_of_helm_4_adopt_in_a_rollback(new_site, tmp_path, version, adopts):
    site, chart = new_site(4), CHARTS / "cert-jobs"
    for plain in (True, False, True):
        site.deploy(chart, *(["--force-conflicts"] if plain else []), plain=plain)
    body = f'[ "$1" = version ] && exec echo v{version}+g1; exec {shlex.quote(helm(4))} "$@"'
    variables = {"HELM_BIN": str(script(tmp_path / "helm", body))}
    planned = site.helm("rollback", site.release, "2", "--dry-run", env=variables).stderr
    assert ("which Helm makes anew" not in planned) == adopts


@each_helm
def test_an_adopted_registration_goes_when_the_webhook_leaves_the_render(new_site, major):
    site, chart = new_site(major), CHARTS / "cert-jobs"
    site.deploy(chart, plain=True)
    site.deploy(chart)
    assert "keep" in json.dumps(site.configurations())
    site.deploy(site.chart_of(thing("v1", "ConfigMap", "no-webhook")))
    assert site.configurations() == {}
