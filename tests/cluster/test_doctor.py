"""Each fault is planted on the real API server, and doctor has to name it."""

import json
import socket

import pytest

from tests.support import pki
from tests.support.admission import AdmissionServer
from tests.support.control_plane import MUTATING, Api, eventually
from tests.support.manifests import BIRDS, PODS, configuration, service, webhook, workload
from tests.support.ports import reserved_port
from tests.support.programs import postrender, program


def doctor(*arguments, **options):
    done = postrender("doctor", "--format=json", *arguments, status=None, **options)
    assert "PRIVATE KEY" not in done.stdout + done.stderr
    assert "LS0tLS1" not in done.stdout + done.stderr
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == bool(findings)
    assert all(finding["remedy"] for finding in findings)
    return {finding["id"] for finding in findings}


class Site:
    """A healthy webhook behind a Service, never called since its resource does not exist."""

    def __init__(self, api):
        self.api, self.namespace = api, api.new_namespace("doctor")
        self.core = f"/api/v1/namespaces/{self.namespace}"
        self.slices = f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"
        self.ca, self.name = pki.issue(), f"heron.{self.namespace}.svc"
        api.must("POST", f"{self.core}/services", service())
        api.must("POST", f"{self.core}/secrets", {"metadata": {"name": "heron-certs"}})
        template = workload(secret="heron-certs")["spec"]["template"]
        api.must(
            "POST",
            f"{self.core}/pods",
            {**template, "metadata": {"name": "heron", **template["metadata"]}},
        )
        metadata = {"name": "heron", "labels": {"kubernetes.io/service-name": "heron"}}
        api.must(
            "POST",
            self.slices,
            {
                "metadata": metadata,
                "addressType": "FQDN",
                "endpoints": [{"addresses": ["heron.invalid"]}],
            },
        )
        self.store(pki.issue(self.name, self.ca))
        self.register()

    def store(self, server):
        self.api.must(
            "PATCH", f"{self.core}/secrets/heron-certs", {"data": pki.secret_data(self.ca, server)}
        )

    def register(self, bundle=None, url=None, **fields):
        client = (
            {"url": url} if url else {"service": {"name": "heron", "namespace": self.namespace}}
        )
        client["caBundle"] = pki.encoded(self.ca.pem if bundle is None else bundle)
        own = webhook(
            **{"failurePolicy": "Fail", "admissionReviewVersions": ["v1"], "clientConfig": client}
            | fields
        )
        own["rules"] = [{**rule, "apiVersions": ["v1"]} for rule in own["rules"]]
        self.api.request("DELETE", f"{MUTATING}/hooks")
        self.api.must("POST", MUTATING, configuration(own))

    def renew(self, days):
        self.ca = pki.issue(days=days)
        self.store(pki.issue(self.name, self.ca))
        self.register()

    def remove(self, *paths):
        for path in paths:
            self.api.must("DELETE", f"{self.core}/{path}")


@pytest.fixture
def site(api):
    made = Site(api)
    yield made
    api.must("DELETE", f"{made.core}/pods")


FAULTS = {
    "healthy": (lambda s: None, set()),
    "empty bundle": (lambda s: s.register(b""), {"ca-bundle-empty"}),
    "placeholder bundle": (lambda s: s.register(b"\n"), {"ca-bundle-empty"}),
    "expired CA": (lambda s: s.renew((-30, -1)), {"certificate-expired"}),
    "expiring CA": (lambda s: s.renew((-300, 5)), {"certificate-expiring"}),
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
        {"service-missing", "fails-open"},
    ),
    "orphan": (
        lambda s: s.remove("services/heron", "pods/heron"),
        {"service-missing", "orphaned-webhook"},
    ),
    "lock-out": (
        lambda s: s.register(rule=PODS, objectSelector={"matchLabels": {"app": "heron"}}),
        {"blocks-own-pods"},
    ),
    "fails open": (lambda s: s.register(rule=BIRDS, failurePolicy="Ignore"), {"fails-open"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(site, fault):
    plant, expected = FAULTS[fault]
    plant(site)
    assert doctor("-n", site.namespace) == expected


def test_a_namespace_narrows_the_examination(site):
    site.register(b"")
    assert "ca-bundle-empty" in doctor()
    assert doctor("-n", "default") == set()


@pytest.mark.parametrize(
    ("name", "issuer", "expected"),
    [
        ("127.0.0.1", "ca", set()),
        ("127.0.0.1", "intermediate", set()),
        ("127.0.0.1", "stranger", {"ca-mismatch"}),
        ("metrics.other.svc", "ca", {"certificate-name-mismatch"}),
    ],
)
def test_the_certificate_that_is_really_served(site, name, issuer, expected):
    signer = {"ca": site.ca, "intermediate": pki.issue(ca=site.ca), "stranger": pki.issue()}[issuer]
    leaf = pki.issue(name, signer)
    server = AdmissionServer(leaf.pem + signer.pem * (issuer == "intermediate"), leaf.key_pem)
    site.register(url=f"https://127.0.0.1:{server.server_port}/")
    # Operators that other tests left behind have lost their configurations.
    others = {"configuration-missing"}
    assert doctor() - others == expected
    server.stop()
    assert doctor() - others == {"server-unreachable"}
    assert doctor("--no-probe") - others == set()


def test_an_operators_registration(install):
    first = install("cert-jobs", "helm4")
    first.deploy(True)
    assert doctor("-n", first.namespace) == set()
    first.deploy(False)
    assert doctor("-n", first.namespace) == {"fails-open"}
    second = install("cert-jobs", "helm4", first.release)
    second.deploy(False)
    assert doctor("-n", first.namespace) == {"configuration-taken"}
    second.pod.terminate()
    assert doctor("-n", first.namespace) == {"configuration-missing"}


def test_missing_permission_is_never_healthy(site, tmp_path):
    site.api.must("POST", f"{site.core}/serviceaccounts", {"metadata": {"name": "reader"}})
    kubeconfig = site.api.as_account(site.namespace, "reader").write_kubeconfig(tmp_path / "config")
    arguments = ("-n", site.namespace, "--kubeconfig", kubeconfig, "--context=test")
    assert doctor(*arguments) == {"could-not-check"}
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    groups = ["", "apps", "discovery.k8s.io", "admissionregistration.k8s.io"]
    readable = (
        "pods services namespaces deployments statefulsets daemonsets endpointslices "
        "mutatingwebhookconfigurations validatingwebhookconfigurations"
    )
    metadata, subject = (
        {"name": site.namespace},
        {"kind": "ServiceAccount", "name": "reader", "namespace": site.namespace},
    )
    site.api.must(
        "POST",
        f"{rbac}/clusterroles",
        {
            "metadata": metadata,
            "rules": [
                {"apiGroups": groups, "resources": readable.split(), "verbs": ["get", "list"]}
            ],
        },
    )
    site.api.must(
        "POST",
        f"{rbac}/clusterrolebindings",
        {
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", **metadata},
            "subjects": [subject],
        },
    )
    eventually(
        lambda: postrender("doctor", *arguments, status=1).stdout.count("Could not check"), 1
    )
    assert doctor(*arguments) == {"could-not-check"}


@pytest.mark.parametrize("kind", ["closed", "silent"])
def test_an_unreachable_cluster_gives_one_line(kind, tmp_path):
    program("kubectl")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if kind == "silent" else reserved_port()
        kubeconfig = Api(port, pki.issue().pem, "token").write_kubeconfig(tmp_path / "config")
        done = postrender("doctor", "--kubeconfig", kubeconfig, status=2)
    (line,) = done.stderr.splitlines()
    assert (done.stdout, "cannot reach the cluster" in line) == ("", True)


def test_the_old_name_of_a_fail_closed_operator_is_an_orphan(install):
    site = install("cert-jobs", "helm4")
    values = ("webhook.failOnError=true", "webhook.namespaceSelector=spark=on")
    site.deploy(False, *values)
    site.deploy(True, *values)
    assert doctor("-n", site.namespace) == {"orphaned-webhook"}
    site.follow_steps()
    assert doctor("-n", site.namespace) == set()
