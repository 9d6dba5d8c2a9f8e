"""Each reported failure, shown without postrender and gone with it."""

import pytest

from tests.support import pki
from tests.support.control_plane import eventually
from tests.support.install import APPLIERS, HELMS
from tests.support.stand_in import CrashLoop

both_ways = pytest.mark.parametrize("fix", [False, True], ids=["without", "with"])


@both_ways
@pytest.mark.parametrize(
    ("chart", "applier"),
    [("cert-jobs", "helm3"), ("empty-secret", "helm4"), ("rendered-config", "client-side")],
)
def test_a_broken_server_rejects_pods_and_locks_nothing_out(install, chart, applier, fix):
    site = install(chart, applier)
    site.deploy(fix)
    site.expect("mutated")
    stranger = pki.issue("metrics.other.svc", pki.issue())
    site.pod.server.present(stranger.pem, stranger.key_pem)
    site.expect("rejected" if fix else "unchanged")
    site.pod.crash()
    site.expect("rejected" if fix else "unchanged")
    assert site.admit("kube-system") == "unchanged"
    assert site.admit(site.namespace, site.template()["metadata"]["labels"]) == "unchanged"
    site.restart()
    site.expect("mutated")


def test_policy_fail_excludes_what_an_unscoped_webhook_would_lock_out(install):
    site = install("rendered-config", "helm4")
    site.deploy(True, "jobNamespace=", options=["--set=failure-policy.policy=Fail"])
    site.expect("mutated")
    site.pod.crash()
    site.expect("rejected")
    assert [site.admit(namespace) for namespace in ("kube-system", site.namespace)] == [
        "unchanged"
    ] * 2


def test_the_well_known_one_line_fix_stops_the_operator(install):
    site = install("cert-jobs", "helm4")
    with pytest.raises(CrashLoop):
        site.deploy(False, "webhook.failOnError=true")
    site.deploy(True, "webhook.failOnError=true")
    site.expect("mutated")


@both_ways
@pytest.mark.parametrize("applier", APPLIERS)
@pytest.mark.parametrize("chart", ["empty-secret", "rendered-config"])
def test_a_second_apply_keeps_what_the_operator_filled_in(install, chart, applier, fix):
    def filled():
        if chart == "empty-secret":
            return site.secret().get("ca-cert.pem")
        (configuration,) = site.configurations().values()
        return configuration["webhooks"][0]["clientConfig"].get("caBundle")

    site = install(chart, applier)
    site.deploy(fix, "webhook.caBundle=Cg==")
    before = filled()
    assert len(before) > 100
    if applier == "helm4" and not fix:
        assert "conflict" in site.deploy(fix, "webhook.caBundle=Cg==", status=1).stderr
    site.deploy(
        fix,
        "webhook.caBundle=Cg==",
        helm_flags=["--force-conflicts"] * (applier == "helm4" and not fix),
    )
    assert filled() == before if fix else filled() in (None, "", "Cg==")


@both_ways
@pytest.mark.parametrize("applier", HELMS)
def test_an_upgrade_keeps_the_ca_and_the_token(install, applier, fix):
    site = install("cert-jobs", applier)
    site.deploy(fix)
    site.expect("mutated")
    pod, before = site.pod, site.secret()
    # The API server remembers a token that it has seen for ten seconds, so this one stays unused.
    unused = site.api.as_account(site.namespace, f"{site.release}-operator")
    site.deploy(fix)
    assert site.pod is pod
    assert (site.secret() == before) == fix
    assert unused.request("GET", "/api")[0] == (200 if fix else 401)
    pod.reload()
    site.expect("mutated" if fix else "unchanged")
    assert len(site.jobs.ran) == (1 if fix else 3)


@both_ways
@pytest.mark.parametrize(
    ("chart", "applier"),
    [
        ("cert-jobs", "helm3"),
        ("cert-jobs", "helm4"),
        ("rendered-config", "client-side"),
        ("empty-secret", "server-side"),
    ],
)
def test_two_installs_keep_their_own_webhooks(install, chart, applier, fix):
    first = install(chart, applier)
    second = install(chart, applier, first.release)
    for site in (first, second):
        site.deploy(fix, options=["--set=unique-names.scope=cluster"])
        site.expect("mutated")
    first.expect("mutated" if fix else "unchanged")
    own_secrets = f"/api/v1/namespaces/{first.namespace}/secrets/none"
    eventually(lambda: first.pod.api.request("GET", own_secrets)[0], 404 if fix else 403)


@pytest.mark.parametrize("applier", HELMS)
def test_helm_takes_a_second_install_of_an_owned_configuration(install, applier):
    first = install("rendered-config", applier)
    second = install("rendered-config", applier, first.release)
    first.deploy(False)
    assert "invalid ownership" in second.deploy(False, status=1).stderr
    second.deploy(True, options=["--set=unique-names.scope=cluster"])
    first.expect("mutated")
    second.expect("mutated")


@both_ways
def test_an_old_pod_does_not_deregister_the_new_one(install, fix):
    site = install("cert-jobs", "helm4")
    site.deploy(fix)
    old, site.pod = site.pod, site.new_pod()
    site.expect("mutated")
    old.terminate()
    assert len(site.configurations()) == fix
    site.expect("mutated" if fix else "unchanged")
