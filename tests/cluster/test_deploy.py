"""`postrender helm` against a live release, on both majors."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support import pki
from tests.support.control_plane import MUTATING, rule
from tests.support.custom_kinds import defined
from tests.support.life_cycle import DEFINITIONS, TEST_CHARTS
from tests.support.manifests import (
    CA,
    CORPUS,
    Rendered,
    configuration,
    dump,
    load,
    needs_corpus,
    permission,
    secret,
    service,
    webhook,
    workload,
)
from tests.support.node import Node
from tests.support.ports import reserved_port
from tests.support.programs import CHARTS, helm, postrender, program, run
from tests.support.stand_in import SPARK_POD

each_helm = pytest.mark.parametrize("major", [3, 4])


class Site:
    """One release, whose pods and Jobs run while Helm does."""

    def __init__(self, api, major, folder, release=None):
        self.api, self.major, self.folder = api, major, folder
        self.namespace, self.users = api.new_namespace("deploy"), api.new_namespace("users")
        self.release, self.port = release or "app" + self.namespace[-6:], reserved_port()
        self.node = Node(api, self.namespace, self.port)
        self.secrets = f"/api/v1/namespaces/{self.namespace}/secrets"

    def deploy(self, chart, *flags, options=(), plain=False, status=0, env=None, runs=True):
        values = (
            f"jobNamespace={self.users},webhook.externalName=localhost,webhook.port={self.port}"
        )
        command = [helm(self.major)] if plain else [program("postrender"), "helm", *options]
        command += ["upgrade", "--install", self.release, chart, "-n", self.namespace]
        command += [f"--set={values}", "--disable-openapi-validation", "--timeout=60s", *flags]
        variables = {"HELM_BIN": helm(self.major), **(env or {})}
        if not runs:
            return run(*command, env=variables, status=status)
        with self.node.running():
            done = run(*command, env=variables, status=status)
        self.node.settle()
        return done

    def chart_of(self, *objects, text=""):
        chart = self.folder / self.namespace
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: heron, version: 1.0.0}")
        (chart / "templates/all.yaml").write_text(
            text + dump(*objects).replace("marsh", self.namespace)
        )
        return chart

    def configurations(self):
        found = self.api.items(MUTATING)
        return {c["metadata"]["name"]: c for c in found if self.namespace in json.dumps(c)}

    def webhooks(self):
        (own,) = self.configurations().values()
        return own["webhooks"]

    def write(self, **fields):
        """As another field manager."""
        ((name, own),) = self.configurations().items()
        own["webhooks"][0] |= fields
        self.api.must("PUT", f"{MUTATING}/{name}", own)

    def template(self):
        (found,) = self.api.items(f"/apis/apps/v1/namespaces/{self.namespace}/deployments")
        return found["spec"]["template"]

    def mutates(self):
        status, answer = self.api.try_pod(self.users, SPARK_POD)
        return status == 201 and "annotations" in answer["metadata"]


@pytest.fixture
def new_site(api, tmp_path):
    made = []
    yield lambda *given: made.append(Site(api, given[0], tmp_path, *given[1:])) or made[-1]
    for each in made:
        each.node.delete_pod()


def ours(said):
    """Without the log lines of Helm's libraries."""
    return [line for line in said.splitlines() if not re.match(r"[IWE]\d{4} |level=", line)]


def hook(**fields):
    rules = [rule("birds.example", "nests")]
    return webhook(rules=rules, admissionReviewVersions=["v1"], **fields)


def server():
    made = workload(secret="heron-certs")
    made["spec"]["selector"] = {"matchLabels": {"app": "heron"}}
    return service(), made


def terms(*keys):
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in keys]}


@each_helm
def test_what_other_writers_have_set_stays(new_site, major):
    site = new_site(major)
    empty = secret(type="kubernetes.io/tls", data={"tls.crt": "", "tls.key": ""})

    def chart(*keys):
        own = hook(name="rev.validation.istio.io", bundle="Cg==", namespaceSelector=terms(*keys))
        return site.chart_of(configuration(own), empty, *server())

    site.deploy(chart("own"), plain=True, runs=False)
    client = site.webhooks()[0]["clientConfig"] | {"caBundle": CA}
    site.write(failurePolicy="Fail", namespaceSelector=terms("own", "aks"), clientConfig=client)
    filled = {"tls.crt": CA, "tls.key": CA}
    site.api.must("PATCH", f"{site.secrets}/heron-certs", {"data": filled})
    if major == 4:
        assert "conflict" in site.deploy(chart("own"), plain=True, status=1, runs=False).stderr
    for key in ("own", "own", "changed"):
        said = site.deploy(chart(key), runs=False).stderr
        (live,) = site.webhooks()
        assert (live["failurePolicy"], live["clientConfig"]["caBundle"]) == ("Fail", CA)
        assert live["namespaceSelector"] == terms(key, "aks")
        assert site.api.get(f"{site.secrets}/heron-certs")["data"] == filled
        assert ("patched the cluster" in said) == (major == 4 and key == "changed")
        assert CA not in said


MINTED = """
{{- $ca := genCA "ca" 365 }}
{{- $leaf := genSignedCert "s" nil (list (printf "heron.%s.svc" .Release.Namespace)) 365 $ca }}
"""


def minting_chart(site, *names, marks=None):
    values = {
        "tls.crt": ".Values.crt | default (b64enc $leaf.Cert)",
        "tls.key": ".Values.key | default (b64enc $leaf.Key)",
    }
    stored = secret(
        annotations=marks, data={key: f"{{{{ {text} }}}}" for key, text in values.items()}
    )
    bundle = "{{ .Values.ca | default (b64enc $ca.Cert) }}"
    hooks = [hook(name=f"{name}.heron.example", bundle=bundle) for name in names]
    return site.chart_of(configuration(*hooks), stored, *server(), text=MINTED)


@each_helm
@pytest.mark.parametrize(
    "marks", [None, {"helm.sh/hook": "pre-install,pre-upgrade"}], ids=["plain", "hook"]
)
def test_a_minted_certificate_stays_and_a_supplied_one_arrives(new_site, major, marks):
    site = new_site(major)

    def state():
        bundles = {each["clientConfig"]["caBundle"] for each in site.webhooks()}
        return bundles, site.api.get(f"{site.secrets}/heron-certs")["data"], site.template()

    site.deploy(minting_chart(site, "one", marks=marks), plain=True, runs=False)
    before = state()
    chart = minting_chart(site, "one", "two", marks=marks)
    site.deploy(chart, runs=False)
    assert (state(), len(site.webhooks())) == (before, 2)
    ca = pki.issue(days=(0, 365))
    leaf = pki.issue(f"heron.{site.namespace}.svc", ca, (0, 365))
    given = {"ca": ca.pem, "crt": leaf.pem, "key": leaf.key_pem}
    said = site.deploy(
        chart, *(f"--set={k}={pki.encoded(v)}" for k, v in given.items()), runs=False
    ).stderr
    bundles, data, template = state()
    assert (bundles, data["tls.crt"]) == ({pki.encoded(ca.pem)}, pki.encoded(leaf.pem))
    assert template != before[2]
    assert "you supplied it" in said


def without_kubectl(folder):
    folder.mkdir()
    for name in ("sh", "cat"):
        (folder / name).symlink_to(shutil.which(name))
    return {"PATH": str(folder)}


def test_helm_alone_is_enough_to_keep_names_and_certificates(new_site, tmp_path):
    site = new_site(4)
    chart = minting_chart(site, "one")
    site.deploy(chart, plain=True, runs=False)
    before = site.configurations().keys(), site.webhooks()
    said = site.deploy(chart, env=without_kubectl(tmp_path / "bin"), runs=False).stderr
    assert (site.configurations().keys(), site.webhooks()) == before
    assert re.search("could not read .*cannot run kubectl", said)


def test_it_stops_where_it_cannot_tell_whether_the_release_exists(new_site, tmp_path):
    site = new_site(4)
    site.api.must(
        "POST", f"/api/v1/namespaces/{site.namespace}/serviceaccounts", {"metadata": {"name": "a"}}
    )
    login = site.api.as_account(site.namespace, "a").write_kubeconfig(tmp_path / "config")
    done = site.deploy(CHARTS / "cert-jobs", "--kubeconfig", login, status=2, runs=False)
    assert ("cannot tell whether" in done.stderr, done.stdout) == (True, "")


@pytest.mark.parametrize(("major", "name"), [(3, "empty-secret"), (4, "cert-jobs")])
def test_a_fail_closed_operator_is_adopted_with_no_manual_step(new_site, major, name):
    site, chart = new_site(major), CHARTS / name
    selector = f"kubernetes.io/metadata.name={site.users}"
    closed = f"--set=webhook.failOnError=true,webhook.namespaceSelector={selector}"
    site.deploy(chart, closed, plain=True)
    (old,) = site.configurations()
    assert "postrender: " not in site.deploy(chart, closed, "--dry-run=server").stderr
    assert list(site.configurations()) == [old]
    assert f"deleted MutatingWebhookConfiguration/{old}," in site.deploy(chart, closed).stderr
    assert (list(site.configurations()), site.mutates()) == ([f"{old}-{site.namespace}"], True)
    said = site.deploy(chart, closed, "--wait", options=["--strict"]).stderr
    assert ours(said) == ["postrender: probe: 1 of 1 webhooks passed a call from the API server"]


def test_an_old_name_that_another_install_holds_is_left(new_site):
    first = new_site(4)
    second = new_site(4, first.release)
    first.deploy(CHARTS / "cert-jobs", plain=True)
    said = second.deploy(
        CHARTS / "cert-jobs", "--wait", options=["--set=unique-names.scope=cluster"]
    ).stderr
    assert (first.mutates(), second.mutates(), "deleted" in said) == (True, True, False)


@each_helm
def test_a_registered_name_is_taken_over_alone_and_given_back(new_site, major):
    site, chart = new_site(major), CHARTS / "cert-jobs"
    site.deploy(chart, plain=True)
    options = ["--skip=unique-names", "--set=fail-on-error.own=true"]
    site.deploy(chart, "--dry-run=server", options=options)
    assert not any("annotations" in each["metadata"] for each in site.configurations().values())
    assert "to take over Mutating" in site.deploy(chart, options=options).stderr
    assert site.mutates()
    with site.node.running():
        run(helm(major), "rollback", site.release, "1", "-n", site.namespace)
    site.node.settle()
    assert site.mutates()


@each_helm
def test_a_new_annotation_reaches_the_frozen_account(new_site, major, tmp_path):
    site = new_site(major)
    chart = Path(shutil.copytree(CHARTS / "cert-jobs", tmp_path / "chart"))
    site.deploy(chart)
    rbac = chart / "templates/rbac.yaml"
    rbac.write_text(rbac.read_text().replace("annotations:\n", "annotations:\n    iam: spark\n", 1))
    site.deploy(chart)
    address = f"/api/v1/namespaces/{site.namespace}/serviceaccounts/{site.release}-operator"
    changed, template = site.api.get(address)["metadata"], site.template()
    assert (changed["annotations"]["iam"], site.mutates()) == ("spark", True)
    assert len(ours(site.deploy(chart).stderr)) <= 1
    assert (site.api.get(address)["metadata"]["uid"], site.template()) == (changed["uid"], template)


def test_a_rename_on_request_takes_the_ca_along(new_site):
    site, chart = new_site(4), CHARTS / "rendered-config"
    site.deploy(chart, plain=True)
    site.deploy(chart)
    assert list(site.configurations()) == [f"{site.release}-operator"]
    site.deploy(chart, options=["--set=unique-names.renameExisting=true"], runs=False)
    site.api.catch_up(MUTATING)
    assert (list(site.configurations()), site.mutates()) == (
        [f"{site.release}-operator-{site.namespace}"],
        True,
    )


def test_a_collision_names_its_remedy(new_site):
    first = new_site(3)
    second = new_site(3, first.release)
    role, _ = permission()
    role["metadata"]["name"] = first.release
    inject = {"cert-manager.io/inject-ca-from": "marsh/heron"}
    for site, status in ((first, 0), (second, 1)):
        said = site.deploy(
            site.chart_of(configuration(hook(), annotations=inject), role),
            status=status,
            runs=False,
        ).stderr
    assert f"belongs to the release {first.release} in {first.namespace}" in said
    second.deploy(
        second.folder / second.namespace, options=["--set=unique-names.scope=cluster"], runs=False
    )


def test_a_failed_probe_changes_the_status_only_under_strict(new_site, tmp_path):
    site = new_site(4)
    dead = {"url": f"https://127.0.0.1:{site.port}/marsh", "caBundle": pki.encoded(pki.issue().pem)}
    own = webhook(
        rules=[rule("", "pods")],
        admissionReviewVersions=["v1"],
        clientConfig=dead,
        objectSelector={"matchLabels": {"for": "heron"}},
    )
    chart, report = site.chart_of(configuration(own)), tmp_path / "report.json"
    for options, status in (([], 0), (["--strict"], 1)):
        options = [*options, f"--report={report}"]
        said = site.deploy(
            chart, "--wait", "--timeout=3s", options=options, status=status, runs=False
        ).stderr
        assert "probe: 0 of 1" in said
        assert json.loads(report.read_text())["findings"][0]["id"] == "not-working-after-deploy"


def test_the_cluster_is_asked_for_cert_manager_and_for_custom_resources(new_site):
    site = new_site(4)
    said = site.deploy(
        TEST_CHARTS / "certgen", options=["--set=cert-manager.enabled=true"], status=2
    ).stderr
    assert ("Install cert-manager first" in said, site.api.items(site.secrets)) == (True, [])
    with defined(site.api, DEFINITIONS):
        application = {
            "apiVersion": "sparkoperator.k8s.io/v1beta2",
            "kind": "SparkApplication",
            "metadata": {"name": "pi"},
        }
        site.api.must(
            "POST",
            f"/apis/{application['apiVersion']}/namespaces/{site.users}/sparkapplications",
            application,
        )
        options = ["--set=fail-on-error.namespaceSelector=spark=on"]
        fresh = {"KUBECACHEDIR": os.fspath(site.folder / "cache")}
        said = site.deploy(CHARTS / "cert-jobs", options=options, status=2, env=fresh).stderr
    assert f"leave out {site.users}" in said


def test_the_warning_names_the_charts_own_switch(new_site):
    chart = minting_chart(new_site(4), "one")
    (chart / "values.yaml").write_text("webhook: {certManager: {enabled: false}}\nother: true\n")
    said = postrender("helm", "template", "a", chart, env={"HELM_BIN": helm(4)}).stderr
    assert "own switch is the value webhook.certManager.enabled=true." in said


def test_a_name_stays_where_a_rollback_would_stop_half_way(new_site):
    site, chart = new_site(4), CHARTS / "empty-secret"
    site.deploy(chart, plain=True)
    (old,) = site.configurations()
    assert "to take over Mutating" in site.deploy(chart).stderr
    assert (list(site.configurations()), site.webhooks()[0]["failurePolicy"]) == ([old], "Fail")
    site.deploy(chart, options=["--set=unique-names.renameExisting=true"])
    assert (list(site.configurations()), site.mutates()) == ([f"{old}-{site.namespace}"], True)


@needs_corpus
def test_cert_managers_own_definitions_accept_the_new_objects(api):
    rendered = load((CORPUS / "charts/cert-manager.yaml").read_text())
    definitions = [
        each
        for each in rendered
        if each["metadata"]["name"] in ("issuers.cert-manager.io", "certificates.cert-manager.io")
    ]
    made = []
    for name in ("charts/ingress-nginx", "operators/hami", "operators/agones"):
        text = (CORPUS / f"{name}.yaml").read_text()
        result = Rendered(text, options={"cert-manager.enabled": True})
        made += [each for each in result.objects if each["apiVersion"] == "cert-manager.io/v1"]
    for each in made:
        each["metadata"]["namespace"] = "default"
    with defined(api, definitions):
        for each in made:
            address = f"/apis/cert-manager.io/v1/namespaces/default/{each['kind'].lower()}s"
            api.must("POST", f"{address}?dryRun=All&fieldValidation=Strict", each)
    assert len(made) == 12
