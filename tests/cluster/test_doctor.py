"""Each fault is planted on the real API server, and doctor has to name it."""

import json
import os
import shlex
import socket
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import MUTATING, Api, eventually
from tests.support.doctor import doctor, follow, remedies
from tests.support.live_site import LiveSite
from tests.support.manifests import (
    BIRDS,
    PODS,
    injector,
    load,
    service,
    workload,
)
from tests.support.planted_site import deploy, planted_site
from tests.support.ports import reserved_port
from tests.support.programs import ROOT, postrender, program

site = pytest.fixture(planted_site)


def serve_on_the_kubelets_port(site):
    site.api.must("PATCH", f"{site.core}/services/heron", service(10250))
    site.register(pki.issue().pem)
    deploy(site, hostNetwork=True)


def add_blocking_disruption_budget(site):
    deploy(site)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "heron"}}}
    path = f"/apis/policy/v1/namespaces/{site.namespace}/poddisruptionbudgets"
    site.api.must("POST", path, {"metadata": {"name": "heron"}, "spec": spec})


FAULTS = {
    "healthy": (lambda s: None, set()),
    "empty bundle": (lambda s: s.register(b""), {"ca-bundle-empty"}),
    "placeholder bundle": (lambda s: s.register(b"\n"), {"ca-bundle-empty"}),
    "expired CA": (lambda s: s.renew((-30, -1)), {"certificate-expired"}),
    "expiring CA": (lambda s: s.renew((-300, 5)), {"certificate-expiring"}),
    "new seven-day certificate": (lambda s: s.store(pki.issue(s.name, s.ca, (0, 7))), set()),
    "its last hours": (
        lambda s: s.store(pki.issue(s.name, s.ca, (-6.5, 0.5))),
        {"certificate-expiring"},
    ),
    "old CA beside the new": (lambda s: s.register(pki.issue(days=(-9, -1)).pem + s.ca.pem), set()),
    "expired leaf": (lambda s: s.store(pki.issue(s.name, s.ca, (-9, -1))), {"certificate-expired"}),
    "another CA": (lambda s: s.register(pki.issue().pem), {"ca-mismatch"}),
    "another name": (
        lambda s: s.store(pki.issue("other.svc", s.ca)),
        {"certificate-name-mismatch"},
    ),
    "emptied Secret": (
        lambda s: s.api.must(
            "PATCH",
            f"{s.core}/secrets/heron-certs",
            {"data": dict.fromkeys(pki.secret_data(s.ca, s.ca), "")},
        ),
        {"secret-empty"},
    ),
    "deleted Secret": (lambda s: s.remove("secrets/heron-certs"), {"secret-empty"}),
    "old pod": (
        lambda s: s.api.must(
            "PATCH",
            f"{s.core}/pods/heron/status",
            {"status": {"startTime": "2020-01-01T00:00:00Z"}},
        ),
        {"pod-older-than-certificate"},
    ),
    "no endpoints": (
        lambda s: s.api.must(
            "PATCH",
            f"{s.slices}/heron",
            {"endpoints": [{"addresses": ["heron.invalid"], "conditions": {"ready": False}}]},
        ),
        {"no-ready-endpoints"},
    ),
    "no Service": (
        lambda s: (s.register(failurePolicy="Ignore"), s.remove("services/heron")),
        {"service-missing"},
    ),
    "orphan": (
        lambda s: s.remove("services/heron", "pods/heron"),
        {"service-missing", "orphaned-webhook"},
    ),
    "lock-out": (
        lambda s: s.register(rule=PODS, objectSelector={"matchLabels": {"app": "heron"}}),
        {"blocks-own-pods"},
    ),
    "no account, and so no pod": (
        lambda s: (s.remove("serviceaccounts/heron"), s.api.must("DELETE", s.slices)),
        {"service-account-missing"},
    ),
    "the kubelet's port": (serve_on_the_kubelets_port, {"kubelet-port"}),
    "a budget": (add_blocking_disruption_budget, {"budget-blocks-drain"}),
    "fails open": (lambda s: s.register(rule=BIRDS, failurePolicy="Ignore"), {"fails-open"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(site, fault):
    plant, expected = FAULTS[fault]
    plant(site)
    assert doctor("-n", site.namespace, "--no-probe") == expected


def test_a_budget_that_no_replica_would_loosen(site):
    add_blocking_disruption_budget(site)
    address = f"/apis/policy/v1/namespaces/{site.namespace}/poddisruptionbudgets/heron"
    site.api.must("PATCH", address, {"spec": {"minAvailable": "100%"}})
    remedy = remedies("-n", site.namespace, "--no-probe")["budget-blocks-drain"]
    assert "`maxUnavailable: 1` and no `minAvailable`" in remedy
    assert "at least two replicas" in remedy
    site.api.must("PATCH", address, {"spec": {"minAvailable": None, "maxUnavailable": 1}})
    assert doctor("-n", site.namespace, "--no-probe") == set()


def test_a_silenced_cause_hides_no_effect(site, tmp_path):
    FAULTS["no account, and so no pod"][0](site)
    (config := tmp_path / "config").write_text("silence: [service-account-missing]")
    assert doctor("-n", site.namespace, "--no-probe", "-c", config) == {"no-ready-endpoints"}


def test_a_sidecar_and_a_restarting_server_are_told_from_a_firewall(site):
    """The cluster's addresses are on loopback, where nothing listens on this Service's port."""
    port = reserved_port()
    site.api.must("PATCH", f"{site.core}/services/heron", service(port=port))
    client = {"name": "heron", "namespace": site.namespace, "port": port}
    site.register(
        rule=PODS,
        objectSelector={"matchLabels": {"for": "this-test"}},
        clientConfig={"service": client, "caBundle": pki.encoded(site.ca.pem)},
    )
    site.api.catch_up(MUTATING)

    def remedy():
        return remedies("-n", site.namespace)["call-failed"]

    site.api.must("PATCH", site.core, {"metadata": {"labels": {"istio-injection": "enabled"}}})
    assert "istio-proxy takes the calls to port 8443" in remedy()
    bypass = "traffic.sidecar.istio.io/excludeInboundPorts"
    pod = f"{site.core}/pods/heron"
    site.api.must("PATCH", pod, {"metadata": {"annotations": {bypass: "9090"}}})
    assert remedy().endswith(f'{bypass}: "9090,8443".')
    site.api.must("PATCH", pod, {"metadata": {"annotations": {bypass: "9090,8443"}}})
    assert all(word in remedy() for word in ("8443", "firewall", "hostNetwork", "NetworkPolicy"))
    ended = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": f"{datetime.now(UTC):%FT%TZ}"}
    status = {"name": "main", "restartCount": 7, "lastState": {"terminated": ended}}
    site.api.must(
        "PATCH", f"{site.core}/pods/heron/status", {"status": {"containerStatuses": [status]}}
    )
    assert "restarting (7 times, last: OOMKilled)" in remedy()


@pytest.mark.parametrize("size", [1, 3])
def test_a_deadlock_remedy_sets_ignore_and_then_restores_fail(api, size):
    names = [api.new_namespace("ring") for _ in range(size)]
    for home, blocked in zip(names, [*names[1:], names[0]], strict=True):
        own, routed, _ = injector(home)
        only = {"matchLabels": {"kubernetes.io/metadata.name": blocked}}
        own["webhooks"][0] |= {"namespaceSelector": only, "timeoutSeconds": 1}
        client = own["webhooks"][0]["clientConfig"]
        client["caBundle"] = pki.encoded(pki.issue().pem)
        client["service"]["port"] = routed["spec"]["ports"][0]["port"] = reserved_port()
        server = workload(secret=None)
        server["spec"]["selector"] = {"matchLabels": {"app": "heron"}}
        api.must(
            "POST", f"/api/v1/namespaces/{home}/serviceaccounts", {"metadata": {"name": "heron"}}
        )
        api.must("POST", f"/apis/apps/v1/namespaces/{home}/deployments", server)
        api.must("POST", f"/api/v1/namespaces/{home}/services", routed)
        api.must("POST", MUTATING, own)

    def admitted():
        return sum(api.try_pod(name, {"app": "heron"})[0] == 201 for name in names)

    eventually(admitted, 0)
    ((finding, remedy),) = remedies("-n", names[-1], "--no-probe").items()
    assert finding == ("blocks-own-pods" if size == 1 else "webhooks-block-each-other")
    breaks, undoes = remedy.split("wait until")
    assert breaks.count("kubectl") == 1
    follow(breaks)
    eventually(admitted, 1)
    follow(undoes)
    eventually(admitted, 0)


def test_the_expiry_threshold_can_be_set(site):
    site.renew((-70, 30))
    assert doctor("-n", site.namespace, "--expiry-threshold=29") == set()
    assert doctor("-n", site.namespace, "--expiry-threshold=31") == {"certificate-expiring"}


def test_a_secret_of_unknown_origin_is_never_to_be_deleted(site):
    site.renew((-30, -1))
    assert "delete" not in remedies("-n", site.namespace)["certificate-expired"]


def test_a_server_that_was_scaled_down_is_scaled_up(site):
    deployments = f"/apis/apps/v1/namespaces/{site.namespace}/deployments"
    stopped = workload()
    stopped["spec"] |= {"replicas": 0, "selector": {"matchLabels": {"app": "heron"}}}
    site.api.must("POST", deployments, stopped)
    site.api.must("DELETE", site.slices)
    follow(remedies("-n", site.namespace)["no-ready-endpoints"])
    assert site.api.must("GET", f"{deployments}/heron")["spec"]["replicas"] == 1


def test_a_pod_is_asked_through_a_port_forward(site, tmp_path):
    """No kubelet runs here, so a script answers for `kubectl port-forward`."""
    pod = site.api.must("DELETE", f"{site.core}/pods/heron")
    metadata = {"name": "heron", "labels": pod["metadata"]["labels"]}
    spec = {**pod["spec"], "nodeName": "none", "terminationGracePeriodSeconds": 0}
    site.api.must("POST", f"{site.core}/pods", {"metadata": metadata, "spec": spec})
    site.api.must("PATCH", f"{site.core}/pods/heron/status", {"status": {"phase": "Running"}})
    old, new = pki.issue(site.name, site.ca, (-9, -1)), pki.issue(site.name, site.ca, (-2, 90))
    site.store(new)
    server = AdmissionServer(old.pem, old.key_pem)
    (tmp_path / "kubectl").write_text(
        '#!/bin/sh\ncase "$*" in "port-forward "*" pod/heron :8443")\n'
        f'echo "Forwarding from 127.0.0.1:{server.server_port} -> 8443"; exec sleep 200;; esac\n'
        f'exec {shlex.quote(program("kubectl"))} "$@"\n'
    )
    (tmp_path / "kubectl").chmod(0o700)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    found = remedies("-n", site.namespace, env=env)
    assert set(found) == {"certificate-not-reloaded", "certificate-expired"}
    assert set(found.values()) == {"Restart the server."}
    server.present(new.pem, new.key_pem)
    assert doctor("-n", site.namespace, env=env) == set()
    server.stop()


def test_a_namespace_narrows_the_examination(site):
    site.register(b"")
    assert "ca-bundle-empty" in doctor("--no-probe")
    assert doctor("-n", "default") == set()
    done = postrender("doctor", "-n", "no/such", status=2)
    assert done.stdout == ""
    assert "no/such" in done.stderr
    assert "does not exist" in postrender("doctor", "-n", "misspelt", status=2).stderr


def test_a_webhook_with_a_url_is_examined(site):
    leaf = pki.issue("127.0.0.1", site.ca)
    server = AdmissionServer(leaf.pem, leaf.key_pem)
    url = f"https://127.0.0.1:{server.server_port}/"
    owner = {"metadata": {"annotations": {"meta.helm.sh/release-namespace": site.namespace}}}
    for bundle, expected in ((b"", {"ca-mismatch"}), (None, set())):
        site.register(bundle, url)
        site.api.must("PATCH", f"{MUTATING}/hooks", owner)
        assert doctor("-n", site.namespace) == expected
    server.stop()
    assert doctor("-n", site.namespace) == {"server-unreachable"}
    assert doctor("-n", site.namespace, "--no-probe") == set()


def test_the_shipped_roles_suffice_and_less_is_never_healthy(site, tmp_path):
    reader, secrets = load((ROOT / "deploy/doctor/clusterrole.yaml").read_text())
    verbs = {verb for role in (reader, secrets) for rule in role["rules"] for verb in rule["verbs"]}
    assert verbs == {"get", "list"}
    site.register(rule=PODS, objectSelector={"matchLabels": {"for": "this-test"}})
    with closing(LiveSite(site.api)) as accounts:

        def examine(name, roles, *options):
            kubeconfig = accounts.account(tmp_path / name, *(role["rules"] for role in roles))
            return remedies("-n", site.namespace, "--kubeconfig", kubeconfig, *options)

        assert set(examine("nobody", [], "--context=test")) == {"could-not-check"}
        assert "doctor-secrets" in examine("reader", [reader], "--no-probe")["could-not-check"]
        assert examine("both", [reader, secrets], "--no-probe") == {}
        assert "--no-probe" in examine("prober", [reader, secrets])["could-not-check"]


@pytest.mark.parametrize("kind", ["closed", "silent"])
def test_an_unreachable_cluster_gives_one_line(kind, tmp_path):
    program("kubectl")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if kind == "silent" else reserved_port()
        kubeconfig = Api(port, pki.issue().pem, "token").write_kubeconfig(tmp_path / "config")
        done = postrender("doctor", "--kubeconfig", kubeconfig, status=2)
    (line,) = done.stderr.splitlines()
    assert done.stdout == ""
    assert "cannot reach the cluster" in line


def test_a_slow_login_is_waited_for_and_happens_once(api, tmp_path):
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": api.token},
    }
    script = f"echo Visit the login page >&2; sleep 10; echo {shlex.quote(json.dumps(credential))}"
    login = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    kubeconfig = api.write_kubeconfig(tmp_path / "config")
    content = json.loads(kubeconfig.read_text())
    content["users"][0]["user"] = {"exec": {**login, "apiVersion": credential["apiVersion"]}}
    kubeconfig.write_text(json.dumps(content))
    done = postrender("doctor", "-n", "default", "--kubeconfig", kubeconfig)
    assert done.stderr == "Visit the login page\n"
    assert "No warnings" in done.stdout
