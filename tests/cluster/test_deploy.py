"""`postrender helm` against a live release, on both majors."""

import json
import os
import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.cluster import site as sites
from tests.cluster.site import each_helm, hook, minting_chart, ours, server, terms
from tests.support import pki
from tests.support.control_plane import MUTATING, VALIDATING, rule
from tests.support.custom_kinds import DEFINITIONS, defined
from tests.support.manifests import (
    CA,
    CORPUS,
    HOOK,
    Rendered,
    configuration,
    dump,
    load,
    needs_corpus,
    secret,
    thing,
    webhook,
)
from tests.support.programs import CHARTS, TEST_CHARTS, helm, postrender, run, with_helm

new_site = pytest.fixture(sites.new_site)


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
        assert live["failurePolicy"] == "Fail"
        assert live["clientConfig"]["caBundle"] == CA
        assert live["namespaceSelector"] == terms(key, "aks")
        assert site.api.get(f"{site.secrets}/heron-certs")["data"] == filled
        assert ("ended another field manager's" in said) == (major == 4 and key == "changed")
        assert CA not in said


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
    for _ in range(3):
        said = site.deploy(chart, runs=False).stderr
        assert state() == before
        assert len(site.webhooks()) == 2
    (kept,) = (line for line in ours(said) if "certificate is kept" in line)
    assert "Add --option live-release.rotate=true right after `postrender helm`." in kept
    for flags in (["--dry-run=server"], ["--dry-run", "--hide-secret"], ["--dry-run", "-ojson"]):
        done = site.deploy(chart, *flags, "--debug", runs=False)
        assert before[1]["tls.key"][100:200] not in done.stdout + done.stderr
    site.deploy(chart, options=["--option=live-release.rotate=true"], runs=False)
    assert all(new != old for new, old in zip(state(), before, strict=True))
    before = state()
    ca = pki.issue(days=(0, 365))
    leaf = pki.issue(f"heron.{site.namespace}.svc", ca, (0, 365))
    given = {"ca": ca.pem, "crt": leaf.pem, "key": leaf.key_pem}
    said = site.deploy(
        chart, *(f"--set={k}={pki.encoded(v)}" for k, v in given.items()), runs=False
    ).stderr
    bundles, data, template = state()
    assert bundles == {pki.encoded(ca.pem)}
    assert data["tls.crt"] == pki.encoded(leaf.pem)
    assert template != before[2]
    assert "because you supplied another." in said


@each_helm
def test_helm_alone_keeps_names_and_brings_no_old_key_back(new_site, tmp_path, major):
    site = new_site(major)
    chart = minting_chart(site, "one")
    site.deploy(chart, plain=True, runs=False)
    names = site.configurations().keys()
    old = site.api.must("DELETE", f"{site.secrets}/heron-certs") and site.webhooks()
    said = site.deploy(chart, env=sites.without_kubectl(tmp_path / "bin"), runs=False).stderr
    assert site.configurations().keys() == names
    assert site.webhooks() != old
    assert re.search("could not read .*cannot run kubectl", said)


def test_it_stops_where_it_cannot_tell_whether_the_release_exists(new_site, tmp_path):
    site = new_site(4)
    site.api.must(
        "POST", f"/api/v1/namespaces/{site.namespace}/serviceaccounts", {"metadata": {"name": "a"}}
    )
    login = site.api.as_account(site.namespace, "a").write_kubeconfig(tmp_path / "config")
    done = site.deploy(CHARTS / "cert-jobs", "--kubeconfig", login, status=2, runs=False)
    assert "cannot tell whether" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(("major", "name"), [(3, "empty-secret"), (4, "cert-jobs")])
def test_a_running_operator_keeps_its_name_until_another_is_asked_for(new_site, major, name):
    site, chart = new_site(major), CHARTS / name
    selector = f"kubernetes.io/metadata.name={site.users}"
    closed = f"--set=webhook.failOnError=true,webhook.namespaceSelector={selector}"
    site.deploy(chart, closed, plain=True)
    (old,) = site.configurations()
    assert "took over Mutating" in site.deploy(chart, closed).stderr
    assert list(site.configurations()) == [old]
    assert site.mutates()
    site.deploy(chart, closed, options=["--option=unique-names.renameExisting=true"])
    site.api.catch_up(MUTATING)
    assert list(site.configurations()) == [f"{old}-{site.namespace}"]
    assert site.mutates()
    said = site.deploy(chart, closed, "--wait", options=["--strict"]).stderr
    assert ours(said) == ["postrender: probe: 1 of 1 webhooks passed a call from the API server"]


@each_helm
@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret"])
def test_a_second_install_gets_names_of_its_own_and_keeps_them(new_site, major, name):
    first, chart = new_site(major), CHARTS / name
    second = new_site(major, first.release)
    first.deploy(chart, plain=True)
    bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"

    def held():
        found = (b for b in first.api.items(bindings) if first.release in b["metadata"]["name"])
        return {b["metadata"]["name"]: b["subjects"][0]["namespace"] for b in found}

    shared = f"{first.release}-operator"
    for site in (second, second, first):
        site.deploy(chart)
        assert held() == {shared: first.namespace, f"{shared}-{second.namespace}": second.namespace}
        assert first.mutates()
        assert second.mutates()


@each_helm
def test_a_rollback_spares_what_the_operator_had_registered(new_site, major, tmp_path):
    site = new_site(major)
    chart = Path(shutil.copytree(CHARTS / "cert-jobs", tmp_path / "chart"))
    site.deploy(chart, plain=True)
    planned = site.deploy(chart, "--dry-run=server").stderr
    assert re.search("would take over MutatingWebhookConfiguration/.*, if no release owns", planned)
    assert not any("annotations" in each["metadata"] for each in site.configurations().values())
    before = site.template()
    failing = thing("v1", "ConfigMap", "Not_A_Name", annotations={HOOK: "pre-upgrade"})
    (chart / "templates/failing.yaml").write_text(dump(failing))
    assert "took over Mutating" in site.deploy(chart, "--atomic", status=1).stderr
    assert site.template() == before
    assert site.mutates()
    (chart / "templates/failing.yaml").unlink()
    site.deploy(chart)
    site.helm("uninstall", site.release, plain=True, runs=True)
    assert site.configurations() == {}


@each_helm
def test_a_registration_survives_being_replaced(new_site, major):
    site, chart = new_site(major), CHARTS / "empty-secret"
    force = ["--force"] if major == 3 else ["--force-replace", "--server-side=false"]
    site.deploy(chart)
    before = site.template(), site.webhooks()
    assert "put back what was filled into Mutating" in site.deploy(chart, *force).stderr
    site.helm("rollback", site.release, *force, runs=True)
    assert (site.template(), site.webhooks()) == before
    site.helm("rollback", site.release, *force, runs=True, plain=True)
    assert "only a new pod makes it again" in site.deploy(chart).stderr
    site.api.catch_up(MUTATING)
    assert site.mutates()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows Helm's flags")
def test_a_plain_post_renderer_has_the_operator_register_again_after_force(new_site):
    site, chart = new_site(3), CHARTS / "empty-secret"
    for flags in ([], ["--force"]):
        site.deploy(chart, "--post-renderer=postrender", *flags, plain=True)
        assert site.webhooks()[0]["failurePolicy"] == "Fail"
        assert site.mutates()


@each_helm
def test_the_summary_says_only_what_is_new(new_site, major):
    site, chart = new_site(major), CHARTS / "cert-jobs"
    said = ours(site.deploy(chart).stderr)
    gain = f"all pods in {site.users} are rejected, not started incomplete, while the webhook"
    assert said[0] == f"postrender: Once the new pods run, {gain} is down."
    assert len(said) <= 8
    assert not re.search(r"args\[|<helm>|Argo", "".join(said))
    assert ours(site.deploy(chart).stderr) == []


@pytest.mark.parametrize("major", [3, 4])
def test_a_forgotten_option_stops_the_upgrade_and_the_command_is_not_repeated(new_site, major):
    site, option = new_site(major), "--option failure-policy.webhooks=w.birds.example"
    chart = site.chart_of(configuration(hook(bundle=CA)))
    site.deploy(chart, options=option.split(), runs=False)
    stop = site.deploy(chart, "--set=db.username=hunter2", status=2, runs=False).stderr
    assert f"Add {option} right after `postrender helm`." in stop
    assert site.webhooks()[0]["failurePolicy"] == "Fail"
    assert "hunter2" not in stop
    opening = re.search(r"To let it fail open, add (\S+ \S+)\. ", stop)[1].split()
    site.deploy(chart, options=opening, runs=False)
    assert site.webhooks()[0]["failurePolicy"] == "Ignore"


def test_an_operator_stays_open_for_a_user_who_cannot_own_its_configuration(new_site, tmp_path):
    site = new_site(4)
    chart = Path(shutil.copytree(CHARTS / "empty-secret", tmp_path / "chart"))
    (chart / "templates/rbac.yaml").unlink()
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{site.namespace}"
    site.api.must("POST", f"{rbac}/roles", {"metadata": {"name": "a"}, "rules": [everything]})
    binding = {
        "roleRef": {"kind": "Role", "name": "a"},
        "subjects": [{"kind": "User", "name": "a"}],
    }
    site.api.must("POST", f"{rbac}/rolebindings", {"metadata": {"name": "a"}, **binding})
    site.deploy(chart, plain=True, runs=False)
    said = site.deploy(chart, "--kube-as-user=a", runs=False).stderr
    assert "still fails open: you may not read, create, patch and delete a Mutating" in said
    assert "fail-on-error=true" not in json.dumps(site.template())


@each_helm
def test_no_revision_gets_a_key_that_helm_would_keep_out_of_it(new_site, major):
    site, driver = new_site(major), {"HELM_DRIVER": "configmap"}
    empty = secret(type="kubernetes.io/tls", data={"tls.crt": "", "tls.key": ""})
    chart = site.chart_of(configuration(hook()), empty, *server())
    site.deploy(chart, plain=True, runs=False, env=driver)
    filled = {"tls.crt": CA, "tls.key": pki.encoded(b"filled at run time")}
    site.api.must("PATCH", f"{site.secrets}/heron-certs", {"data": filled})
    site.deploy(chart, runs=False, env=driver)
    stored = site.helm("get", "manifest", site.release, plain=True, env=driver).stdout
    assert filled["tls.key"] not in stored
    assert site.api.get(f"{site.secrets}/heron-certs")["data"] == filled


KEEPS_ITS_OWN = """
{{- $old := (lookup "v1" "Secret" .Release.Namespace "heron-certs").data }}
{{- if and $old (not .Values.renew) }}
{{- $leaf = dict "Cert" (b64dec (get $old "tls.crt")) "Key" (b64dec (get $old "tls.key")) }}
{{- $ca = $leaf }}
{{- else }}
{{- $leaf = genSelfSignedCert "s" nil (list (printf "heron.%s.svc" .Release.Namespace)) 365 }}
{{- $ca = $leaf }}
{{- end }}
"""


def test_a_chart_that_keeps_its_own_certificate_is_left_to_it(new_site):
    site = new_site(4)
    chart = minting_chart(site, "one", text=KEEPS_ITS_OWN)
    for _ in range(2):
        site.deploy(chart, plain=True, runs=False)
    before = site.template(), site.webhooks()
    site.deploy(chart, runs=False)
    assert (site.template(), site.webhooks()) == before
    assert "uses `lookup`" in site.deploy(chart, "--set=renew=1", runs=False).stderr
    assert site.webhooks() != before[1]


@each_helm
def test_a_checksum_of_yet_another_certificate_replaces_no_pod(new_site, major):
    site = new_site(major)
    chart = minting_chart(site, "one")
    own = chart / "templates/all.yaml"
    start = own.read_text().index("---\napiVersion: apps/v1")
    checksum = '{{ include (print $.Template.BasePath "/all.yaml") . | sha256sum }}'
    pods = own.read_text()[start:].replace(
        "  template:\n    metadata:\n",
        f"  template:\n    metadata:\n      annotations:\n        checksum/tls: {checksum}\n",
    )
    (chart / "templates/pods.yaml").write_text(pods)
    own.write_text(own.read_text()[:start])
    site.deploy(chart, runs=False)
    before = site.template()
    site.deploy(chart, runs=False)
    assert site.template() == before
    assert list(before["metadata"]["annotations"]) == ["checksum/tls"]


@each_helm
def test_objects_that_hooks_had_made_move_to_a_new_chart_and_back(new_site, major):
    site = new_site(major)
    site.deploy(CHARTS / "cert-jobs")
    site.deploy(CHARTS / "empty-secret", plain=True, status=1)
    assert "took over ServiceAccount/" in site.deploy(CHARTS / "empty-secret").stderr
    assert site.mutates()
    site.helm("rollback", site.release, "1", runs=True)
    assert site.mutates()
    site.api.must("DELETE", f"/api/v1/namespaces/{site.namespace}/serviceaccounts")
    stop = site.helm("rollback", site.release, "1", status=2).stderr
    assert re.search(r"needs ServiceAccount/.* \| postrender helm .* upgrade .*/cert-jobs ", stop)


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
    assert changed["annotations"]["iam"] == "spark"
    assert site.mutates()
    assert len(ours(site.deploy(chart).stderr)) <= 1
    assert site.api.get(address)["metadata"]["uid"] == changed["uid"]
    assert site.template() == template


def test_a_rename_on_request_takes_the_ca_along(new_site):
    site, chart = new_site(4), CHARTS / "rendered-config"
    site.deploy(chart, plain=True)
    site.deploy(chart)
    assert list(site.configurations()) == [f"{site.release}-operator"]
    site.deploy(chart, options=["--set=unique-names.renameExisting=true"], runs=False)
    site.api.catch_up(MUTATING)
    assert list(site.configurations()) == [f"{site.release}-operator-{site.namespace}"]
    assert site.mutates()


@each_helm
def test_a_rollback_returns_to_a_revision_that_owns_the_registration(new_site, major):
    site, chart = new_site(major), CHARTS / "cert-jobs"
    site.deploy(chart, plain=True)
    site.deploy(chart)
    for revision, policy in (("1", "Ignore"), ("2", "Fail")):
        before = site.configurations()
        site.helm("rollback", site.release, revision, "--dry-run")
        assert site.configurations() == before
        site.helm("rollback", site.release, revision, runs=True)
        assert site.webhooks()[0]["failurePolicy"] == policy
        assert site.mutates()


@pytest.mark.parametrize(("major", "first"), [(4, "cert-jobs"), (3, "empty-secret")])
def test_a_secret_in_the_way_of_a_move_stops_it_with_the_command(new_site, major, first, tmp_path):
    site = new_site(major)
    site.deploy(CHARTS / first)
    chart = Path(shutil.copytree(CHARTS / "rendered-config", tmp_path / "chart"))
    for template in (chart / "templates").iterdir():
        text = re.sub(r"}}-webhook(?!-)", "}}-webhook-svc", template.read_text())
        selector = "  selector: {app: {{ .Release.Name }}-operator}\n"
        template.write_text(
            text.replace("  type: ExternalName\n", f"{selector}  type: ExternalName\n")
        )
    move = partial(site.deploy, chart)
    if first == "empty-secret":
        move()
        move = partial(site.helm, "rollback", site.release, "1", runs=True)
    stop = move("--kube-context=test", status=2).stderr
    assert "after: kubectl --context=test " in stop
    run(*shlex.split(stop.partition("after: ")[2].splitlines()[0]))
    move()
    assert site.mutates()


@pytest.mark.parametrize(("major", "name"), [(3, "certgen"), (4, "render-time")])
def test_a_rollback_past_cert_manager_works_or_gives_a_command_that_does(new_site, major, name):
    site, chart = new_site(major), TEST_CHARTS / name
    with defined(site.api, DEFINITIONS):
        site.deploy(chart, plain=True)
        site.deploy(chart, options=["--option=cert-manager.enabled=true"])
        if name == "render-time":
            site.helm("rollback", site.release, runs=True)
        else:
            # As before version 1.19, cert-manager now holds its own CA alone.
            site.write(clientConfig=site.webhooks()[0]["clientConfig"] | {"caBundle": ""})
            site.node.settle()
            stop = site.helm("rollback", site.release, status=2).stderr
            back = stop.partition("by an upgrade: ")[2].replace(f"REPOSITORY/{name}", str(chart))
            with site.node.running():
                run("sh", "-c", back, env=with_helm(major))
            site.node.settle()
        widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}
        site.api.must("POST", f"/apis/example.com/v1/namespaces/{site.users}/widgets", widget)
        assert site.node.has_reviewed("a")
        assert "-issued" not in json.dumps(site.template())


def test_what_a_failed_revision_left_goes_only_once_helm_has_succeeded(new_site, tmp_path):
    site = new_site(3)
    chart = Path(shutil.copytree(CHARTS / "empty-secret", tmp_path / "chart"))
    shutil.copy(TEST_CHARTS / "faults.yaml", chart / "templates")
    site.deploy(chart)
    failing = "--set=webhook.quotaEnforcement=true,fault.phase=post,fault.command=false"
    site.deploy(chart, failing, status=1)
    site.helm("rollback", site.release, "9", status=1)
    assert len(site.api.items(VALIDATING)) == 1
    assert site.mutates()
    assert "which a failed deploy had left" in site.deploy(chart, "--reset-values").stderr
    assert site.api.items(VALIDATING) == []
    assert site.mutates()


def test_adopting_one_of_two_installs_that_share_a_name_leaves_the_other_working(new_site):
    first = new_site(4)
    second = new_site(4, first.release)
    for site in (first, second):
        site.deploy(CHARTS / "cert-jobs", plain=True)
    assert "Restart" not in first.deploy(CHARTS / "cert-jobs").stderr
    assert first.mutates()
    assert second.mutates()


def test_a_second_install_that_cannot_get_its_own_name_stops_before_helm(new_site):
    first = new_site(3)
    second = new_site(3, first.release)
    first.deploy(first.chart_of(configuration(hook())), runs=False)
    said = second.deploy(second.chart_of(configuration(hook())), status=2, runs=False).stderr
    assert f"belongs to the release {first.release} in {first.namespace}" in said
    assert second.api.items(second.secrets) == []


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
    assert "Install cert-manager first" in said
    assert site.api.items(site.secrets) == []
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


def test_a_forgotten_option_stops_the_upgrade_where_helm_3_shows_no_labels(new_site, tmp_path):
    """As with HELM_DRIVER=sql, postrender has to ask Helm for the history here."""
    site, blind = new_site(3), sites.without_kubectl(tmp_path / "bin")
    chart = site.chart_of(configuration(hook(bundle=CA)))
    options = ["--option=failure-policy.webhooks=w.birds.example"]
    site.deploy(chart, options=options, env=blind, runs=False)
    assert "fail open again" in site.deploy(chart, env=blind, status=2, runs=False).stderr
