"""doctor names the real cause of a fault, and finds no fault where there is none."""

import pytest

from tests.support import pki
from tests.support.control_plane import MUTATING
from tests.support.doctor import doctor, findings, follow
from tests.support.live_site import live_site
from tests.support.manifests import CORPUS, load, needs_corpus, secret, service, workload
from tests.support.planted_site import deploy, planted_site

site = pytest.fixture(planted_site)
live = pytest.fixture(live_site)


def by_id(namespace, *options):
    """Doctor's findings for the namespace, by id."""
    return {each["id"]: each for each in findings("-n", namespace, *options)}


def tls_secret(leaf, name="heron-certs"):
    return secret(
        name, data={"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)}
    )


def serve_from(live, deployment):
    """Puts the Deployment behind the Service. The calls go on to a server on loopback."""
    template = deployment["spec"]["template"]
    labels, account = template["metadata"]["labels"], template["spec"]["serviceAccountName"]
    deployment["spec"]["selector"] = {"matchLabels": labels}
    deployment["metadata"]["namespace"] = live.namespace
    live.api.must("PATCH", f"{live.core}/services/heron", {"spec": {"selector": labels}})
    live.api.must("POST", f"{live.core}/serviceaccounts", {"metadata": {"name": account}})
    live.api.must("POST", f"/apis/apps/v1/namespaces/{live.namespace}/deployments", deployment)
    live.register(live.webhook("w", live.serve()))


@needs_corpus
def test_cert_managers_ca_is_not_taken_for_its_serving_certificate(live):
    render = load((CORPUS / "charts/cert-manager.yaml").read_text())
    wanted = ("Deployment", "cert-manager-webhook")
    (deployment,) = (o for o in render if (o["kind"], o["metadata"]["name"]) == wanted)
    authority = tls_secret(live.ca, "cert-manager-webhook-ca")
    authority["data"]["ca.crt"] = authority["data"]["tls.crt"]
    live.api.must("POST", f"{live.core}/secrets", authority)
    serve_from(live, deployment)
    assert doctor("-n", live.namespace) == doctor("-n", live.namespace, "--no-probe") == set()


def test_a_probe_that_passed_outweighs_a_secret_for_another_name(live):
    live.api.must("POST", f"{live.core}/secrets", tls_secret(pki.issue("metrics.svc", live.ca)))
    serve_from(live, workload(secret="heron-certs"))
    assert doctor("-n", live.namespace, "--no-probe") == {"certificate-name-mismatch"}
    assert doctor("-n", live.namespace) == set()


def test_a_mounted_certificate_that_will_fail_is_a_warning_while_calls_work(live):
    live.api.must("POST", f"{live.core}/secrets", tls_secret(pki.issue(live.host, pki.issue())))
    serve_from(live, workload(secret="heron-certs"))
    found = by_id(live.namespace)
    assert {key: each["severity"] for key, each in found.items()} == {
        "ca-mismatch": "warning",
        "certificate-not-reloaded": "warning",
    }
    assert "Calls work now" in found["ca-mismatch"]["message"]
    # A restart alone would break the calls that work.
    assert all(each["remedy"].startswith("Deploy") for each in found.values())


def test_safe_rollout_is_advice_for_a_server_that_lacks_it(site):
    deploy(site)
    found = by_id(site.namespace, "--no-probe", "--info")["rollout-unprotected"]
    assert found["severity"] == "info"
    assert "safe-rollout.enabled=true" in found["remedy"]


@pytest.mark.parametrize(
    "owner",
    [
        {"meta.helm.sh/release-namespace": "{}"},
        {"argocd.argoproj.io/tracking-id": "app:group/MutatingWebhookConfiguration:{}/hooks"},
    ],
    ids=["helm", "argocd"],
)
def test_a_release_whose_webhook_points_at_another_namespace(site, owner):
    elsewhere = site.api.new_namespace("elsewhere")
    service = {"name": "heron", "namespace": elsewhere}
    site.register(clientConfig={"service": service, "caBundle": pki.encoded(site.ca.pem)})
    annotations = {key: value.format(site.namespace) for key, value in owner.items()}
    site.api.must("PATCH", f"{MUTATING}/hooks", {"metadata": {"annotations": annotations}})
    (found,) = findings("-n", site.namespace, "--no-probe")
    assert found["id"] == "service-missing"
    assert f"Replace {elsewhere} with {site.namespace}" in found["remedy"]


@pytest.mark.parametrize("named", ["hooks", "hooks-renamed"])
def test_one_webhook_under_two_names_with_no_helm_release(site, named):
    deploy(site, containers=[{"name": "main", "image": "heron:1", "args": [f"--patch={named}"]}])
    metadata = {"name": "hooks-renamed", "annotations": {"postrender/original-name": "hooks"}}
    webhooks = site.api.get(f"{MUTATING}/hooks")["webhooks"]
    site.api.must("POST", MUTATING, {"metadata": metadata, "webhooks": webhooks})
    (found,) = findings("-n", site.namespace, "--no-probe")
    if named == "hooks":
        assert found["message"].startswith("hooks and hooks-renamed are one")
    else:
        follow(found["remedy"])
        assert [each["metadata"]["name"] for each in site.api.items(MUTATING)] == [named]


def test_a_target_port_whose_name_no_pod_declares(site):
    deploy(site)
    site.api.must("PATCH", f"{site.core}/services/heron", service(target="https"))
    (found,) = findings("-n", site.namespace, "--no-probe")
    assert found["id"] == "port-mismatch"
    assert "targetPort https" in found["message"]


def waiting(reason, message=""):
    """The status of a pod whose container is waiting for that reason."""
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [{"name": "main", "image": "heron:1", "state": state}]}


UNSCHEDULED = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (waiting("ImagePullBackOff"), "cannot pull the image heron:1 (ImagePullBackOff)"),
        (waiting("CreateContainerConfigError", 'secret "db" not found'), 'secret "db" not found'),
        (waiting("ContainerCreating"), 'secret "login" not found (FailedMount)'),
        (waiting("CrashLoopBackOff"), "keeps restarting"),
        ({"conditions": [UNSCHEDULED]}, "cannot be scheduled: 0/3 nodes are available"),
    ],
)
def test_a_pod_that_cannot_start_is_explained_and_never_restarted(site, status, cause):
    pod = site.api.must("PATCH", f"{site.core}/pods/heron/status", {"status": status})
    about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    event = {"type": "Warning", "reason": "FailedMount", "message": 'secret "login" not found'}
    event |= {"metadata": {"name": "mount"}, "involvedObject": about}
    site.api.must("POST", f"{site.core}/events", event)
    site.register(pki.issue().pem)
    site.api.must("DELETE", site.slices)
    found = by_id(site.namespace, "--no-probe")
    assert set(found) == {"no-ready-endpoints", "ca-mismatch"}
    assert cause in found["no-ready-endpoints"]["message"]
    assert [each["remedy"] for each in found.values() if "restart" in each["remedy"].lower()] == []


def test_a_stalled_rollout_is_a_warning_while_the_old_pod_serves(site):
    deploy(site)
    refused = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: pods"}
    path = f"/apis/apps/v1/namespaces/{site.namespace}/deployments/heron/status"
    site.api.must("PATCH", path, {"status": {"conditions": [refused]}})
    (found,) = findings("-n", site.namespace, "--no-probe")
    assert (found["id"], found["remedy"]) == ("pod-not-ready", "Raise that ResourceQuota.")


def test_an_empty_bundle_names_the_job_that_failed_to_fill_it(site):
    jobs = f"/apis/batch/v1/namespaces/{site.namespace}/jobs"
    for name, target in (("migrate", "database"), ("patch", "hooks")):
        job = workload(f"--webhook-name={target}", kind="Job", name=name)
        job["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
        site.api.must("POST", jobs, job)
        site.api.must("PATCH", f"{jobs}/{name}/status", {"status": {"failed": 2}})
    site.register(b"", failurePolicy="Ignore")
    (found,) = findings("-n", site.namespace, "--no-probe")
    assert found["id"] == "ca-bundle-empty"
    assert "The Job patch has failed" in found["message"]
    left_at_deploy = []
    follow(found["remedy"], lambda: left_at_deploy.extend(site.api.items(jobs)))
    assert [job["metadata"]["name"] for job in left_at_deploy] == ["migrate"]
