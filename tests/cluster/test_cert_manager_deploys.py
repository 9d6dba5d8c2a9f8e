"""The rule cert-manager under `postrender helm`, with a stand-in for cert-manager."""

import re

import pytest

from tests.cluster import site as sites
from tests.support.control_plane import unique_name
from tests.support.custom_kinds import DEFINITIONS, defined
from tests.support.programs import ROOT

new_site = pytest.fixture(sites.new_site)
CHART = ROOT / "tests/charts/render-time"
AUTO = "--option=cert-manager.enabled=auto"


def mounted(site):
    """The name of the Secret that the server mounts."""
    return site.template()["spec"]["volumes"][0]["secret"]["secretName"]


def is_called(site):
    """Whether creating an object reaches the webhook server."""
    name = unique_name("widget")
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}}
    site.api.must("POST", f"/apis/example.com/v1/namespaces/{site.users}/widgets", widget)
    return site.node.has_reviewed(name)


def test_auto_follows_the_cluster_and_a_named_issuer_has_to_exist(new_site):
    site = new_site(4)
    site.deploy(CHART, options=[AUTO])
    assert mounted(site) == f"{site.release}-tls"
    with defined(site.api, DEFINITIONS):
        named = [AUTO, "--option=cert-manager.issuer=corporate"]
        said = site.deploy(CHART, options=named, status=2).stderr
        assert f"the namespace {site.namespace} has no Issuer named corporate" in said
        assert mounted(site) == f"{site.release}-tls"
        issuer = {
            "apiVersion": "cert-manager.io/v1",
            "kind": "Issuer",
            "metadata": {"name": "corporate"},
            "spec": {"selfSigned": {}},
        }
        site.api.must(
            "POST", f"/apis/cert-manager.io/v1/namespaces/{site.namespace}/issuers", issuer
        )
        site.deploy(CHART, options=named)
        assert mounted(site).startswith(f"{site.release}-tls-issued-")
        assert is_called(site)


def test_a_release_whose_issued_secret_has_no_hash_in_its_name_moves_and_rolls_back(new_site):
    site, on = new_site(4), ["--option=cert-manager.enabled=true"]
    values = f"jobNamespace={site.users},webhook.externalName=localhost,webhook.port={site.port}"
    with defined(site.api, DEFINITIONS):
        converted = site.helm("template", site.release, CHART, f"--set={values}", options=on).stdout
        site.deploy(site.chart_of(text=re.sub("-issued-[0-9a-f]{8}", "-issued", converted)))
        trusted = site.webhooks()[0]["clientConfig"]["caBundle"]
        site.deploy(CHART, options=on)
        assert mounted(site) != f"{site.release}-tls-issued"
        assert is_called(site)
        assert site.webhooks()[0]["clientConfig"]["caBundle"] == trusted
        site.helm("rollback", site.release, runs=True)
        assert mounted(site) == f"{site.release}-tls-issued"
        assert is_called(site)
