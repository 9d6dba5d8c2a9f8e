"""Faults of real Helm releases. Each remedy is followed to the letter, and has to work."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import cert_manager, pki
from tests.support.control_plane import MUTATING, VALIDATING, eventually
from tests.support.custom_kinds import defined, definition
from tests.support.doctor import doctor, findings, follow, remedies
from tests.support.live_site import live_site, rule
from tests.support.manifests import configuration, dump, secret, thing, workload
from tests.support.node import Node
from tests.support.ports import reserved_port
from tests.support.programs import TEST_CHARTS, helm, program, run

site = pytest.fixture(live_site)
# The API server checks the objects anyway, and its schema is slow to load.
QUICK = "--disable-openapi-validation"


def repair(installed, finding_id, *values):
    """Follows the remedy that doctor gives for a finding."""

    def settle():
        installed.jobs.run_pending()
        if installed.pod.template != installed.template():
            installed.restart()

    def deploy(*options):
        installed.deploy(True, *values, options=options)

    remedy = remedies("-n", installed.namespace)[finding_id]
    follow(remedy, deploy, settle)
    installed.expect("mutated")
    assert doctor("-n", installed.namespace) == set()
    return remedy


def secret_of(installed):
    """The API path of the release's certificate Secret."""
    return f"/api/v1/namespaces/{installed.namespace}/secrets/{installed.release}-webhook-certs"


def expire(installed):
    """Puts an expired certificate into the release's Secret."""
    ca = pki.issue()
    leaf = pki.issue(f"{installed.release}-webhook.{installed.namespace}.svc", ca, (-9, -1))
    installed.api.must("PATCH", secret_of(installed), {"data": pki.secret_data(ca, leaf)})


@pytest.mark.parametrize(
    ("chart", "options"),
    [
        ("cert-jobs", ()),
        ("cert-jobs", ("--set=cert-hooks.generator=pre-install",)),
        ("empty-secret", ()),
        ("rendered-config", ()),
    ],
)
def test_an_expired_certificate(install, chart, options):
    # Without Helm's marks, nothing on the Secret shows that the server cannot make it again.
    installed = install(chart, "client-side" if chart == "empty-secret" else "helm4")
    values = ("webhook.failurePolicy=Fail",)
    installed.deploy(True, *values, options=options)
    expire(installed)
    if chart == "empty-secret":
        installed.pod.reload()
    else:
        installed.restart()
    installed.expect("rejected")
    remedy = repair(installed, "certificate-expired", *values)
    assert ("cert-manager.enabled=true --option self-heal" in remedy) == (chart == "cert-jobs")


def test_a_lost_secret_a_rotated_one_and_a_lost_registration(install):
    installed = install("cert-jobs", "helm3")
    installed.deploy(True)
    installed.api.must("DELETE", secret_of(installed))
    repair(installed, "secret-empty")
    fresh = pki.fresh_secret_data(f"{installed.release}-webhook", installed.namespace)
    installed.api.must("PATCH", secret_of(installed), {"data": fresh})
    assert doctor("-n", installed.namespace) == {"ca-mismatch", "certificate-not-reloaded"}
    repair(installed, "ca-mismatch")
    (name,) = installed.configurations()
    installed.api.must("PATCH", f"{MUTATING}/{name}", {"webhooks": None})
    repair(installed, "configuration-missing")


def test_two_installs_with_one_name(install):
    first = install("cert-jobs", "helm4")
    first.deploy(False)
    assert doctor("-n", first.namespace) == {"fails-open"}
    second = install("cert-jobs", "helm4", first.release)
    second.deploy(False)
    (found,) = findings("-n", first.namespace)
    assert f"serves the install in {second.namespace}" in found["message"]
    assert f"points at the install in {second.namespace}" in found["message"]
    remedy = repair(first, "binding-missing")
    assert "scope=cluster" in remedy
    assert f"deploy the install in {second.namespace} in the same way" in remedy
    second.deploy(True)
    assert doctor("-n", first.namespace) == doctor("-n", second.namespace) == set()


def test_a_plain_upgrade_is_one_finding(install):
    installed = install("empty-secret", "helm4")
    installed.deploy(True)
    installed.deploy(False, status=None)
    installed.restart()
    assert doctor("-n", installed.namespace) == {"postrender-bypassed"}
    installed.deploy(True)
    installed.expect("mutated")
    assert doctor("-n", installed.namespace) == set()


def test_a_lost_service_account_and_a_lost_binding(install):
    installed = install("cert-jobs", "helm4")
    installed.deploy(True)
    account = installed.template()["spec"]["serviceAccountName"]
    installed.api.must(
        "DELETE", f"/api/v1/namespaces/{installed.namespace}/serviceaccounts/{account}"
    )
    repair(installed, "service-account-missing")
    bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
    (name,) = (
        each["metadata"]["name"]
        for each in installed.api.items(bindings)
        if installed.release in each["metadata"]["name"]
    )
    installed.api.must("DELETE", f"{bindings}/{name}")
    repair(installed, "binding-missing")


def test_a_job_namespace_that_the_selector_misses(install):
    installed = install("cert-jobs", "helm4")
    installed.deploy(True, "webhook.namespaceSelector=spark=on")
    installed.expect("unchanged")
    repair(installed, "job-namespace-missed")


def test_a_namespace_that_holds_the_operators_resources(site, tmp_path):
    nests = site.define("Nest")
    nest = {"apiVersion": f"{site.group}/v1", "kind": "Nest", "metadata": {"name": "one"}}
    site.api.must("POST", nests, nest)
    terms = [{"key": "ignored", "operator": "DoesNotExist"}]
    selector = {"matchLabels": {"jobs": site.namespace}, "matchExpressions": terms}
    site.api.must("PATCH", site.core, {"metadata": {"labels": {"ignored": "yes"}}})
    site.register(site.webhook("w", site.serve(), namespaceSelector=selector))
    profile = {"name": "p", "webhooks": ["w.*"], "customResources": [f"nests.{site.group}"]}
    (tmp_path / "config").write_text(dump({"profiles": [profile]}))
    arguments = ("-n", site.namespace, "--info", "-c", tmp_path / "config")
    remedy = remedies(*arguments)["job-namespace-missed"]
    # Another install, of a version whose webhook has another name, already serves it.
    site.register(site.webhook("w.older", site.serve()), name="older")
    assert "job-namespace-missed" not in doctor(*arguments)
    site.api.must("DELETE", f"{MUTATING}/older")
    follow(remedy)
    assert doctor(*arguments) == set()


@pytest.mark.parametrize("stale", ["the chart's name", "postrender's name"])
def test_a_stale_configuration(install, stale):
    installed = install("cert-jobs", "helm4")
    values = ("webhook.failOnError=true", "webhook.namespaceSelector=spark=on")
    labels = {"metadata": {"labels": {"spark": "on"}}}
    installed.api.must("PATCH", f"/api/v1/namespaces/{installed.job_namespace}", labels)
    installed.deploy(stale == "the chart's name", *values)
    ((name, current),) = installed.configurations().items()
    original = f"{installed.release}-webhook-config"
    other = original if name != original else f"{original}-{installed.namespace}"
    annotations = {} if other == original else {"postrender/original-name": original}
    current["webhooks"][0]["clientConfig"]["caBundle"] = pki.encoded(pki.issue().pem)
    left = {
        "metadata": {"name": other, "annotations": annotations},
        "webhooks": current["webhooks"],
    }
    installed.api.must("POST", MUTATING, left)
    installed.expect("rejected")
    assert doctor("-n", installed.namespace) == {"orphaned-webhook"}
    repair(installed, "orphaned-webhook")
    assert list(installed.configurations()) == [name]


class Chart:
    """A chart of the given objects, in a site's namespace."""

    def __init__(self, site, folder, *objects, major=4):
        self._site, self._folder, self._helm = site, folder / "chart", helm(major)
        (self._folder / "templates").mkdir(parents=True)
        (self._folder / "Chart.yaml").write_text("apiVersion: v2\nname: heron\nversion: 1.0.0")
        self.write(*objects)

    def write(self, *objects):
        (self._folder / "templates/all.yaml").write_text(dump(*objects))

    def upgrade(self, *flags, through=False, status=0):
        command = [program("postrender"), "helm"] if through else [self._helm]
        arguments = ("upgrade", "--install", "heron", self._folder, "-n", self._site.namespace)
        return run(*command, *arguments, *flags, QUICK, env={"HELM_BIN": self._helm}, status=status)

    def rollback(self, revision):
        run(self._helm, "rollback", "heron", revision, "-n", self._site.namespace)


def served_by(site, server, **options):
    """A ValidatingWebhookConfiguration with one webhook that points at the server.

    Its custom resource does not exist, so the API server never calls it.
    """
    webhook = site.webhook("w", server, rules=[rule("nests", site.group)], **options)
    return configuration(webhook, kind="Validating")


@pytest.mark.parametrize("major", [3, 4])
def test_an_upgrade_that_bypassed_postrender(site, tmp_path, major):
    chart = Chart(site, tmp_path, served_by(site, site.serve()), major=major)
    bypassed = {"postrender-bypassed"}
    for step, expected in [
        (lambda: chart.upgrade(through=True), set()),
        (chart.upgrade, bypassed),
        (lambda: chart.rollback(1), set()),
        (lambda: chart.rollback(2), bypassed),
        (lambda: chart.upgrade(through=True), set()),
        (lambda: chart.upgrade("--labels=postrender=null"), set()),
    ]:
        step()
        assert doctor("-n", site.namespace, "--no-probe") == expected


def test_a_bypassed_post_renderer_and_the_name_that_it_gave(site, tmp_path):
    plain = served_by(site, site.serve(), policy="Fail")
    annotations = {"postrender/original-name": "hooks", "helm.sh/resource-policy": "keep"}
    chart = Chart(
        site, tmp_path, {**plain, "metadata": {"name": "own", "annotations": annotations}}
    )
    chart.upgrade()
    chart.write(plain)
    chart.upgrade()
    found = remedies("-n", site.namespace, "--no-probe")
    assert "Nothing updates" in findings("-n", site.namespace, "--no-probe")[0]["message"]
    assert set(found) == {"postrender-bypassed"}
    chart.upgrade("--labels=postrender=null")
    follow(remedies("-n", site.namespace, "--no-probe")["orphaned-webhook"])
    assert [each["metadata"]["name"] for each in site.api.get(VALIDATING)["items"]] == ["hooks"]


@pytest.mark.parametrize(
    ("field", "value", "is_declared"),
    [
        ("namespaceSelector", {"matchLabels": {"added": "by-aks"}}, True),
        ("namespaceSelector", {"matchLabels": {"added": "by-aks"}}, False),
        ("namespaceSelector/matchExpressions", [{"key": "aks", "operator": "Exists"}], True),
        ("timeoutSeconds", 7, True),
        ("clientConfig/service/path", "/other", True),
        ("rules/0/operations", ["UPDATE"], True),
        ("matchConditions/0/expression", "false", True),
    ],
)
def test_a_conflict_is_foretold_only_where_helm_meets_one(
    site, tmp_path, field, value, is_declared
):
    conditions = [{"name": "always", "expression": "true"}]
    content = served_by(site, site.serve(), timeoutSeconds=3, matchConditions=conditions)
    content["webhooks"][0]["clientConfig"]["service"]["path"] = "/validate"
    if not is_declared:
        del content["webhooks"][0][field]
    chart = Chart(site, tmp_path, content)
    chart.upgrade()
    patch = json.dumps([{"op": "add", "path": f"/webhooks/0/{field}", "value": value}])
    target = ("validatingwebhookconfiguration/hooks", "--field-manager=enforcer")
    run(program("kubectl"), "patch", *target, "--type=json", f"--patch={patch}")
    found = remedies("-n", site.namespace, "--no-probe")
    assert set(found) == ({"field-conflict"} if is_declared else set())
    assert ("conflict" in chart.upgrade(status=None).stderr) == is_declared
    if remedy := found.get("field-conflict"):
        assert ("postrender helm" in remedy) == field.endswith("matchExpressions")
        flags = ["--force-conflicts"] if "--force-conflicts" in remedy else []
        chart.upgrade(*flags, through="postrender helm" in remedy)
        assert doctor("-n", site.namespace, "--no-probe") == set()


def test_ownership_that_a_deploy_has_ended_is_no_conflict(site, tmp_path):
    content = served_by(site, site.serve())
    client = content["webhooks"][0]["clientConfig"]
    # The live clientConfig then differs from the render, by the API server's default.
    del client["service"]["port"]
    chart = Chart(site, tmp_path, content)
    chart.upgrade()
    other = pki.encoded(pki.issue().pem)
    patch = json.dumps([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": other}])
    target = "validatingwebhookconfiguration/hooks"
    run(program("kubectl"), "patch", target, "--type=json", f"--patch={patch}")
    assert doctor("-n", site.namespace, "--no-probe") == {"field-conflict"}

    client["caBundle"] = pki.encoded(pki.issue().pem)
    chart.write(content)
    chart.upgrade("--force-conflicts", through=True)
    assert doctor("-n", site.namespace, "--no-probe") == set()
    chart.upgrade()


def test_failing_open_is_a_warning_only_where_a_deploy_would_set_fail(site, tmp_path):
    server = site.serve()
    custom = site.webhook("custom", server, "Ignore", [rule("nests", site.group)])
    broad = site.webhook("broad", server, "Ignore", [rule("configmaps")], objectSelector={})
    # The rule has to see the Service and its server in the render.
    site.api.must("DELETE", f"{site.core}/services/heron")
    spec = {"type": "ExternalName", "externalName": "localhost", "selector": {"app": "heron"}}
    site.api.must("POST", f"{site.core}/serviceaccounts", {"metadata": {"name": "heron"}})
    deployment = workload()
    deployment["spec"]["selector"] = {"matchLabels": spec["selector"]}
    own = configuration(custom, broad, kind="Validating")
    chart = Chart(site, tmp_path, own, thing("v1", "Service", "heron", spec=spec), deployment)
    chart.upgrade()
    # Until the custom resource exists, no probe can give a deploy the evidence that it needs.
    assert doctor("-n", site.namespace) == set()
    site.define("Nest")
    found = remedies("-n", site.namespace, "--info")
    assert {"fails-open", "left-open"} <= set(found)
    follow(found["fails-open"], lambda: chart.upgrade(through=True))
    (live,) = site.api.get(VALIDATING)["items"]
    assert [webhook["failurePolicy"] for webhook in live["webhooks"]] == ["Fail", "Ignore"]
    assert doctor("-n", site.namespace, "--no-probe") == set()


def server_of(site):
    """A Deployment behind the site's Service, which mounts the Secret heron-certs."""
    selector = {"app": "heron"}
    site.api.must("PATCH", f"{site.core}/services/heron", {"spec": {"selector": selector}})
    site.api.must("POST", f"{site.core}/serviceaccounts", {"metadata": {"name": "heron"}})
    deployment = workload(secret="heron-certs")
    deployment["spec"]["selector"] = {"matchLabels": selector}
    return deployment


def tls_secret(leaf):
    return secret(data={"tls.crt": pki.encoded(leaf.pem), "tls.key": pki.encoded(leaf.key_pem)})


def test_a_rendered_certificate_is_rendered_again(site, tmp_path):
    others = server_of(site), served_by(site, site.serve())
    chart = Chart(site, tmp_path, tls_secret(pki.issue(site.host, site.ca, (-300, 5))), *others)
    chart.upgrade()
    chart.write(tls_secret(pki.issue(site.host, site.ca)), *others)
    remedy = remedies("-n", site.namespace, "--no-probe")["certificate-expiring"]
    follow(remedy, lambda: chart.upgrade(through=True))
    assert doctor("-n", site.namespace, "--no-probe") == set()


def test_a_ca_bundle_that_someone_replaced_is_taken_back(site, tmp_path):
    leaf = pki.issue(site.host, site.ca)
    chart = Chart(site, tmp_path, tls_secret(leaf), server_of(site), served_by(site, site.serve()))
    chart.upgrade(through=True)
    other = pki.encoded(pki.issue().pem)
    patch = [{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": other}]
    (live,) = site.api.get(VALIDATING)["items"]
    target = f"validatingwebhookconfiguration/{live['metadata']['name']}"
    run(program("kubectl"), "patch", target, "--type=json", f"--patch={json.dumps(patch)}")
    remedy = remedies("-n", site.namespace, "--no-probe")["ca-mismatch"]
    follow(remedy, lambda *flags: chart.upgrade(*flags, through=True))
    assert doctor("-n", site.namespace, "--no-probe") == set()


def test_a_webhook_is_no_orphan_while_a_deploy_brings_its_service_back(site, tmp_path):
    service = f"{site.core}/services/heron"
    spec = site.api.must("DELETE", service)["spec"]
    routed = thing("v1", "Service", "heron", spec=spec)
    chart = Chart(site, tmp_path, served_by(site, site.serve()), routed)
    chart.upgrade(through=True)
    site.api.must("DELETE", service)
    (found,) = findings("-n", site.namespace, "--no-probe")
    assert found["id"] == "service-missing"
    follow(found["remedy"], lambda: chart.upgrade(through=True))
    assert doctor("-n", site.namespace, "--no-probe") == set()


@pytest.mark.usefixtures("certificates")
def test_an_expired_certificate_and_a_wiped_bundle_under_certgen(site):
    api, namespace, port = site.api, site.namespace, reserved_port()
    node = Node(api, namespace, port)
    values = f"--set=jobNamespace={namespace},webhook.externalName=localhost,webhook.port={port}"

    def deploy():
        arguments = ("upgrade", "--install", "app", TEST_CHARTS / "certgen", "-n", namespace)
        with node.running():
            run(program("postrender"), "helm", *arguments, values, QUICK, env={"HELM_BIN": helm(3)})

    def repair_by(finding_id):
        follow(remedies("-n", namespace)[finding_id], deploy, node.settle)
        assert doctor("-n", namespace) == set()

    try:
        deploy()
        old = pki.issue(f"app-webhook.{namespace}.svc", site.ca, (-9, -1))
        api.must("PATCH", f"{site.core}/secrets/app-tls", {"data": {"cert": pki.encoded(old.pem)}})
        repair_by("certificate-expired")
        (live,) = api.get(VALIDATING)["items"]
        del live["webhooks"][0]["clientConfig"]["caBundle"]
        api.must("PUT", f"{VALIDATING}/{live['metadata']['name']}", live)
        repair_by("ca-bundle-empty")
    finally:
        node.delete_pod()


@pytest.fixture
def certificates(site):
    """Installs cert-manager's CRDs, and yields the API path of the site's Certificates."""
    requests = definition("cert-manager.io/v1", "CertificateRequest")
    with defined(site.api, [*cert_manager.DEFINITIONS, requests]):
        yield f"/apis/cert-manager.io/v1/namespaces/{site.namespace}/certificates"


class Issued:
    """A server whose Secret holds `leaf`, and the Certificate `serving` that stands for it."""

    def __init__(self, site, certificates, leaf):
        self.site, self.path = site, f"{certificates}/serving"
        deployments = f"/apis/apps/v1/namespaces/{site.namespace}/deployments"
        site.api.must("POST", deployments, server_of(site))
        site.api.must("POST", f"{site.core}/secrets", tls_secret(leaf))
        site.register(site.webhook("w", site.serve(leaf)))
        for name, secret_name in (("serving", "heron-certs"), ("unrelated", "other")):
            spec = {"secretName": secret_name, "issuerRef": {"name": "marsh"}}
            site.api.must(
                "POST", certificates, thing("cert-manager.io/v1", "Certificate", name, spec=spec)
            )
        self.set_status(revision=1, notAfter=f"{leaf.certificate.not_valid_after_utc:%FT%TZ}")

    def set_status(self, ready="True", **status):
        conditions = [{"type": "Ready", "status": ready, "message": "The issuer is missing"}]
        self.site.api.must(
            "PATCH", f"{self.path}/status", {"status": {"conditions": conditions, **status}}
        )

    def remedies(self):
        found = remedies("-n", self.site.namespace)
        assert not any(" delete " in remedy for remedy in found.values())
        return found


def in_days(days):
    return f"{datetime.now(UTC) + timedelta(days=days):%FT%TZ}"


def test_cert_manager_renews_a_certificate_in_place(site, certificates):
    issued = Issued(site, certificates, pki.issue(site.host, site.ca, (-85, 5)))

    def reissue_if_asked():
        conditions = site.api.get(issued.path)["status"]["conditions"]
        if any((each["type"], each["status"]) == ("Issuing", "True") for each in conditions):
            new = tls_secret(pki.issue(site.host, site.ca, (0, 90)))
            site.api.must("PUT", f"{site.core}/secrets/heron-certs", new)
            issued.set_status(revision=2)

    eventually(
        lambda: "certificaterequests" in run(program("kubectl"), "api-resources").stdout, True
    )
    follow(issued.remedies()["certificate-expiring"], after_each=reissue_if_asked)
    # Nothing here restarts the server, so it keeps the old certificate.
    assert "rollout restart deployment/heron" in issued.remedies()["certificate-not-reloaded"]


def test_a_certificate_that_cert_manager_is_late_for(site, certificates):
    issued = Issued(site, certificates, pki.issue(site.host, site.ca, (-85, 5)))
    issued.set_status(renewalTime=in_days(2))
    assert issued.remedies() == {}
    for ready, due in (("True", -2), ("False", 2)):
        issued.set_status(ready, renewalTime=in_days(due))
        found = issued.remedies()
        assert set(found) == {"certificate-not-ready", "certificate-expiring"}
        assert all("start cert-manager" in remedy for remedy in found.values())
    eventually(
        lambda: "certificaterequests" in run(program("kubectl"), "api-resources").stdout, True
    )
    follow(found["certificate-not-ready"])

    site.api.must("DELETE", f"{site.core}/secrets/heron-certs")
    assert "start cert-manager" in issued.remedies()["secret-empty"]


def test_an_issuers_ca_is_replaced_before_the_certificate(site, certificates):
    site.ca = pki.issue(days=(-85, 5))
    issued = Issued(site, certificates, pki.issue(site.host, site.ca))
    assert issued.remedies()["certificate-expiring"].startswith("If the issuer marsh still signs")


def test_a_certificate_that_a_person_made_is_not_left_to_a_deploy(site, tmp_path):
    Chart(site, tmp_path, server_of(site), served_by(site, site.serve())).upgrade(through=True)
    found = remedies("-n", site.namespace, "--no-probe")
    assert found["secret-empty"].startswith("Create the Secret heron-certs")
    site.api.must("POST", f"{site.core}/secrets", tls_secret(pki.issue(site.host, pki.issue())))
    assert remedies("-n", site.namespace, "--no-probe")["ca-mismatch"].startswith("Put the CA")


@pytest.mark.parametrize(("major", "live_bundle"), [(3, "other"), (3, "empty"), (4, "other")])
def test_an_api_service_gets_its_ca_bundle_back(site, tmp_path, major, live_bundle):
    ca, name = pki.issue(), f"v1.{site.group}"
    certificate = pki.issue(f"api.{site.namespace}.svc", ca)
    spec = {
        "group": site.group,
        "version": "v1",
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
        "service": {"name": "api", "namespace": site.namespace},
        "caBundle": pki.encoded(ca.pem),
    }
    server = workload(secret="heron-certs")
    server["spec"]["selector"] = {"matchLabels": {"app": "heron"}}
    ports = [{"port": 443}]
    chart = Chart(
        site,
        tmp_path,
        thing("apiregistration.k8s.io/v1", "APIService", name, spec=spec),
        thing("v1", "Service", "api", spec={"selector": {"app": "heron"}, "ports": ports}),
        thing("v1", "ServiceAccount", "heron"),
        secret(data=pki.secret_data(ca, certificate)),
        server,
        major=major,
    )
    address = f"/apis/apiregistration.k8s.io/v1/apiservices/{name}"
    is_empty = live_bundle == "empty"
    try:
        chart.upgrade()
        changed = None if is_empty else pki.encoded(pki.issue().pem)
        site.api.must("PATCH", address, {"spec": {"caBundle": changed}})
        found = remedies("-n", site.namespace, "--no-probe")
        remedy = found["ca-bundle-empty" if is_empty else "ca-mismatch"]
        assert (" delete " in remedy) == (major == 3)
        follow(remedy, lambda *flags: chart.upgrade(*flags, through=True))
        assert site.api.get(address)["spec"]["caBundle"] == spec["caBundle"]
    finally:
        # An APIService with no server breaks discovery for the tests that follow.
        site.api.request("DELETE", address)
