"""A running webhook is set to Fail only when something shows that calls to it work."""

import pytest

from tests.cluster import site as sites
from tests.cluster.site import server
from tests.support import pki
from tests.support.control_plane import MUTATING, rule
from tests.support.live_site import Server
from tests.support.manifests import configuration, secret, thing, webhook

new_site = pytest.fixture(sites.new_site)
NAMED = ["--option=failure-policy.webhooks=w.birds.example"]
SLICES = "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices"


def install_plainly(site, *, service=None, signer=None, days=(0, 30), **fields):
    """Installs a webhook that `auto` would set to Fail. Returns its chart and its key pair."""
    ca = pki.issue()
    leaf = pki.issue(f"heron.{site.namespace}.svc", signer or ca, days)
    address = {"name": "heron", "namespace": site.namespace, "port": site.port}
    own = webhook(
        rules=[rule("", "configmaps")],
        admissionReviewVersions=["v1"],
        objectSelector={"matchLabels": {"for": "heron"}},
        clientConfig={"service": address, "caBundle": pki.encoded(ca.pem)},
        **fields,
    )
    own_service, deployment = server()
    own_service["spec"] |= {"ports": [{"port": site.port, "targetPort": 8443}], **(service or {})}
    chart = site.chart_of(configuration(own), own_service, deployment)
    pair = {"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    site.api.must("POST", site.secrets, secret(data=pair))
    site.deploy(chart, plain=True, runs=False)
    site.api.catch_up(MUTATING)
    return chart, leaf


ON_LOOPBACK = {"type": "ExternalName", "externalName": "localhost"}
# The probe can make no object that meets this, so it cannot judge.
UNPROBED = {"namespaceSelector": {"matchLabels": {"no": "namespace"}}}


def add_endpoints(site, *ready):
    content = thing("discovery.k8s.io/v1", "EndpointSlice", "heron", addressType="FQDN")
    content["metadata"]["labels"] = {"kubernetes.io/service-name": "heron"}
    content["endpoints"] = [
        {"addresses": ["pod.invalid"], "conditions": {"ready": each}} for each in ready
    ]
    site.api.must("POST", SLICES.format(site.namespace), content)


def policy_after_deploy(site, chart):
    said = site.deploy(chart, runs=False).stderr
    return site.webhooks()[0]["failurePolicy"], said


def test_a_probe_decides_where_one_can_be_made(new_site):
    site = new_site(4)
    chart, leaf = install_plainly(site, service=ON_LOOPBACK)
    policy, said = policy_after_deploy(site, chart)
    assert policy == "Ignore"
    assert "stays at failurePolicy: Ignore, because calls to it fail today" in said
    assert "calls to it fail today" in site.deploy(chart, options=NAMED, status=2).stderr
    running = Server(leaf.pem, leaf.key_pem, port=site.port)
    try:
        assert policy_after_deploy(site, chart)[0] == "Fail"
    finally:
        running.stop()


@pytest.mark.parametrize(
    ("ready", "certificate", "reason"),
    [
        ((False, True), {}, ""),
        ((False, False), {}, "its Service has no ready endpoint"),
        ((True,), {"signer": pki.issue()}, "its caBundle does not vouch for its certificate"),
        ((True,), {"days": (-30, -1)}, "its caBundle does not vouch for its certificate"),
    ],
)
def test_without_a_probe_it_takes_a_ready_endpoint_and_a_ca_that_fits(
    new_site, ready, certificate, reason
):
    site = new_site(4)
    chart, _ = install_plainly(site, **certificate, **UNPROBED)
    add_endpoints(site, *ready)
    policy, said = policy_after_deploy(site, chart)
    assert policy == ("Ignore" if reason else "Fail")
    assert reason in said


def test_nothing_is_set_to_fail_when_the_cluster_cannot_be_read(new_site, tmp_path):
    site = new_site(4)
    chart, _ = install_plainly(site, service=ON_LOOPBACK)
    said = site.deploy(chart, env=sites.without_kubectl(tmp_path / "bin"), runs=False).stderr
    assert site.webhooks()[0]["failurePolicy"] == "Ignore"
    assert "could not check that calls to it work" in said


@pytest.mark.parametrize("cause", ["an expired certificate", "no replicas"])
def test_an_error_that_cannot_pass_is_not_waited_for(new_site, cause):
    site = new_site(3)
    days = (-30, -1) if cause == "an expired certificate" else (0, 30)
    chart, _ = install_plainly(site, service=ON_LOOPBACK, days=days)
    if cause == "no replicas":
        template = chart / "templates/all.yaml"
        template.write_text(
            template.read_text().replace("  template:", "  replicas: 0\n  template:")
        )
    said = site.deploy(chart, "--wait", "--timeout=1h").stderr
    assert "not-working-after-deploy" in said
