"""`export --into`: a HelmRelease that is kept up to date, and its post-renderers run in turn."""

import json
from pathlib import Path

import pytest
import yaml

from tests.hosts.test_export import INJECTED, export
from tests.support.manifests import configuration, container, dump, load, sample, service
from tests.support.programs import postrender, program, run

# What version 0.1.0 printed for the samples. For cert-jobs it had --skip unique-names.
EARLIER = Path(__file__).parent / "exports-0.1.0"
MUTATING = "MutatingWebhookConfiguration"
SOURCE = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: spark}\n"
RELEASE = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: spark, namespace: spark-operator}  # the platform team's
spec:
  postRenderers:
  # Our mirror
  - kustomize:
      images:
      - {name: registry.example/spark-operator, newTag: a}
  driftDetection:
    ignore:
    - paths: [/spec/replicas]  # autoscaled
  values: {on: "off"}
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "release.yaml"


def into(file, render, *flags, **options):
    """Runs `postrender export --into file` on the render."""
    return export(render, "--into", file, *flags, **options)


def write_release(file, *entries, **spec):
    """Writes a HelmRelease with this spec, and with `entries` last in `postRenderers`."""
    release = yaml.safe_load(RELEASE)
    spec["postRenderers"] = [*spec.get("postRenderers", ()), *entries]
    file.write_text(dump({**release, "spec": spec}))


def earlier_spec(name):
    """The spec that an earlier version of postrender exported for a sample."""
    return yaml.safe_load((EARLIER / f"{name}.yaml").read_text())["spec"]


def users_renderer(kind, name, *operations):
    """An item of `postRenderers` with a JSON patch, as a user would write it."""
    patch = {"target": {"kind": kind, "name": name}, "patch": json.dumps(operations)}
    return {"kustomize": {"patches": [patch]}}


def spec_of(file):
    return load(file.read_text())[-1]["spec"]


def deployed(file, render):
    """The objects that Flux would apply, by kind and name. Each post-renderer is built apart."""
    for entry in spec_of(file)["postRenderers"]:
        (file.parent / "input.yaml").write_text(render)
        kustomization = {"resources": ["input.yaml"], **entry["kustomize"]}
        (file.parent / "kustomization.yaml").write_text(json.dumps(kustomization))
        render = run(program("kustomize"), "build", file.parent).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in load(render)}


def policies(file, render):
    """The failurePolicy that Flux would apply, for each MutatingWebhookConfiguration."""
    found = deployed(file, render).items()
    return {
        name: each["webhooks"][0]["failurePolicy"]
        for (kind, name), each in found
        if kind == MUTATING
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_postrenders_parts_of_the_file_come_and_go(file, newline):
    original = f"{SOURCE}---\n{RELEASE}".replace("\n", newline).encode()
    file.write_bytes(original)
    file.chmod(0o640)
    render = sample("rendered-config")
    assert "is stale" in into(file, render, "--check", status=1).stderr
    assert file.read_bytes() == original
    assert into(file, render).stdout == ""
    written = file.read_bytes()
    assert b"# Our mirror\n  - kustomize:\n      images:" in written.replace(b"\r", b"")
    assert b"argocd" not in written
    assert file.stat().st_mode & 0o777 == 0o640
    assert policies(file, render) == {"spark-operator": "Fail"}
    assert "up to date" in into(file, render, "--check").stderr
    into(file, sample("empty-secret"))
    paths = [each["paths"] for each in spec_of(file)["driftDetection"]["ignore"]]
    assert paths == [["/spec/replicas"], ["/data"]]
    into(file, dump(service()))
    assert file.read_bytes() == original


def test_a_chart_with_nothing_to_fix_leaves_the_file_alone(file):
    file.write_text(RELEASE)
    into(file, dump(configuration(annotations=INJECTED)), "--skip", "failure-policy")
    assert file.read_text() == RELEASE


def test_a_rename_on_request_stays(file):
    write_release(file)
    render = sample("rendered-config")
    into(file, render, "--rename", "--set", "unique-names.pattern=x-{name}")
    assert policies(file, render) == {"x-spark-operator": "Fail"}
    into(file, render, "--check")
    into(file, render, "--skip", "unique-names")
    assert policies(file, render) == {"spark-operator": "Fail"}


def test_the_last_releases_fragment_is_replaced_and_its_names_stay(file):
    spec = earlier_spec("rendered-config")
    label = {"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}
    (users_patch,) = users_renderer(MUTATING, "spark-operator", label)["kustomize"]["patches"]
    spec["postRenderers"][0]["kustomize"]["patches"].append(users_patch)
    write_release(file, **spec)
    render = sample("rendered-config") + dump(configuration(annotations=INJECTED))
    assert "warning" not in into(file, render, "--silence", "service-missing").stderr
    (entry,) = spec_of(file)["postRenderers"]
    unmarked = [p for p in entry["kustomize"]["patches"] if not p["patch"].startswith("# post")]
    assert unmarked == [users_patch]
    assert "argocd" not in file.read_text()
    assert policies(file, render).keys() == {"spark-operator-spark-operator", "hooks"}
    ignored = [each["target"]["name"] for each in spec_of(file)["driftDetection"]["ignore"]]
    assert ignored.count("spark-operator-spark-operator") == 2


def test_a_name_that_cannot_be_kept_stops_the_export(file):
    write_release(file, **earlier_spec("rendered-config"))
    before = file.read_text()
    render = sample("rendered-config").replace("-name=spark-operator", "-name=other")
    assert "runs as spark-operator-spark-operator" in into(file, render, status=2).stderr
    assert file.read_text() == before


def operator_flags(file):
    """The arguments that Flux would give the operator of the cert-jobs sample."""
    return container(deployed(file, sample("cert-jobs"))["Deployment", "spark-operator"])["args"]


def test_the_admission_policy_is_exported_apart_from_the_patches(file):
    write_release(file)
    chart = sample("empty-secret").replace("-namespace=spark-jobs", "-namespace=")
    option = "--option=fail-on-error.select=pods"
    assert "--format policy" in into(file, chart, option).stderr
    rendered = load(postrender(option, "--skip=unique-names", stdin=chart).stdout)
    policies = load(postrender("export", "--format=policy", option, stdin=chart).stdout)
    assert policies == [each for each in rendered if "Policy" in each["kind"]]
    assert len(policies) == 2
    (role,) = (each for each in rendered if each["kind"] == "ClusterRole")
    assert deployed(file, chart)["ClusterRole", "spark-operator"]["rules"] == role["rules"]
    assert postrender("export", "--format=policy", stdin=chart, status=2).stdout == ""


def test_exporting_the_policy_reports_on_the_policy_alone(tmp_path):
    chart, report = sample("empty-secret"), tmp_path / "report.json"
    command = ("export", "--format=policy", "--option=fail-on-error.select=pods", "--strict")
    postrender(*command, "--report", report, stdin=chart)
    reported = json.loads(report.read_text())
    changed = [each["resource"] for each in reported["changes"]]
    assert [title.partition("/")[0] for title in changed] == [
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    ]
    assert {each["rule"] for each in reported["findings"]} == {"fail-on-error"}


def test_an_operator_fails_open_until_the_remedy_is_followed(file):
    write_release(file)
    said = into(file, sample("cert-jobs")).stderr
    assert said.count("warning [not-exported]") == 1
    assert "-webhook-fail-on-error=true" not in operator_flags(file)
    remedy = said.partition("export with ")[2].splitlines()[0].split()
    assert "kubectl delete mutatingwebhook" in into(file, sample("cert-jobs"), *remedy).stderr
    assert "-webhook-fail-on-error=true" in operator_flags(file)


def test_an_operator_that_failed_closed_does_not_fail_open_in_silence(file):
    write_release(file, **earlier_spec("cert-jobs"))
    assert "survives-uninstall" in into(file, sample("cert-jobs")).stderr
    assert "-webhook-fail-on-error=true" in operator_flags(file)
    into(file, sample("cert-jobs"), "--check")
    unscoped = sample("cert-jobs").replace("-namespace=spark-jobs", "-namespace=")
    assert "export-reopens" in into(file, unscoped).stderr


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"},
        {"op": "remove", "path": "/webhooks/0/namespaceSelector"},
    ],
    ids=["its policy", "what makes closing safe"],
)
def test_a_webhook_that_the_user_patches_still_fails_open(file, operation):
    write_release(file, users_renderer(MUTATING, "spark-.*", operation))
    into(file, sample("rendered-config"), "--strict")
    assert policies(file, sample("rendered-config")) == {"spark-operator": "Ignore"}


def test_the_users_own_removal_of_a_placeholder_still_applies(file):
    removal = {"op": "remove", "path": "/data/ca-key.pem"}
    write_release(file, users_renderer("Secret", "spark-webhook-certs", removal))
    into(file, sample("empty-secret"))
    secret = deployed(file, sample("empty-secret"))["Secret", "spark-webhook-certs"]
    assert "ca-key.pem" not in secret["data"]


def test_a_patch_that_a_rename_would_lose_is_reported(file):
    timeout = {"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 3}
    write_release(file, users_renderer(MUTATING, "spark-operator", timeout))
    before = file.read_text()
    said = into(file, sample("rendered-config"), "--rename", "--strict", status=1).stderr
    assert "Give its target the name spark-operator-spark-operator." in said
    assert file.read_text() == before


@pytest.mark.parametrize("flags", [(), ("--set", "cert-hooks.generator=job")])
def test_a_job_whose_image_the_user_sets_stays_a_hook(file, flags):
    file.write_text(RELEASE)
    into(file, sample("cert-jobs"), *flags)
    job = deployed(file, sample("cert-jobs"))["Job", "spark-webhook-init"]
    assert container(job)["image"] == "registry.example/spark-operator:a"
    assert "pre-upgrade" in job["metadata"]["annotations"]["helm.sh/hook"]


def test_the_strategy_for_hooks_is_the_users(file):
    write_release(file, postRenderStrategy="nohooks")
    assert "is a hook" in into(file, sample("cert-jobs")).stderr
    assert spec_of(file) == {"postRenderStrategy": "nohooks", "postRenderers": []}
    write_release(file, postRenderStrategy="separate")
    assert "use combined or nohooks" in into(file, sample("cert-jobs"), status=2).stderr


def test_a_flux_variable_in_the_users_patch_is_accepted(file):
    patch = "- {op: add, path: /webhooks/0/failurePolicy, value: ${POLICY:=Ignore}}"
    write_release(
        file, {"kustomize": {"patches": [{"target": {"name": "spark-.*"}, "patch": patch}]}}
    )
    into(file, sample("rendered-config"))
    assert spec_of(file)["postRenderers"][0]["kustomize"]["patches"][0]["patch"] == patch


def test_an_anchor_does_not_cost_the_comments(file):
    text = RELEASE.replace("postRenderers:", "postRenderers: &own").replace('"off"', "*own")
    file.write_text(text)
    assert "YAML anchor" in into(file, sample("rendered-config"), status=2).stderr
    assert file.read_text() == text


def test_name_chooses_among_several_releases(file):
    render, other = sample("rendered-config"), RELEASE.replace("name: spark,", "name: other,")
    file.write_text(SOURCE)
    assert "holds no HelmRelease" in into(file, render, status=2).stderr
    file.write_text(f"{other}---\n{RELEASE}")
    assert "--name: spark-operator/other, " in into(file, render, status=2).stderr
    into(file, render, "--name", "spark")
    assert file.read_text().startswith(other)
    assert policies(file, render) == {"spark-operator": "Fail"}
    assert "need --into" in export(render, "--check", status=2).stderr
