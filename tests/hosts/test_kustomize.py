import json
import shutil

import pytest

from tests.support.manifests import HOOK, annotations, container, dump, load, sample
from tests.support.programs import SAMPLES, postrender, program, run, with_helm

EXEC = ("--enable-alpha-plugins", "--enable-exec")


def build(folder, *flags, **options):
    return run(program("kustomize"), "build", *flags, folder, **options)


def assert_ready_for_kubectl(output):
    objects = load(output)
    assert [each["metadata"]["name"][:-9] for each in objects if each["kind"] == "Job"] == [
        "spark-webhook-init"
    ]
    assert "-webhook-fail-on-error=true" in output
    assert "name: spark-webhook-config-spark-operator" in output
    assert "config.kubernetes.io" not in output


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "samples") / "kustomize/function"


def test_the_function():
    assert_ready_for_kubectl(build(SAMPLES / "kustomize/function", *EXEC).stdout)


def test_without_enable_exec_kustomize_skips_it_silently():
    assert "fail-on-error" not in build(SAMPLES / "kustomize/function", EXEC[0]).stdout


def test_the_legacy_transformer_under_both_programs():
    postrender("kustomize", "install")
    assert_ready_for_kubectl(build(SAMPLES / "kustomize/legacy", EXEC[0]).stdout)
    assert_ready_for_kubectl(
        run(program("kubectl"), "kustomize", EXEC[0], SAMPLES / "kustomize/legacy").stdout
    )


@pytest.mark.parametrize("major", [3, 4])
def test_helm_charts_for_argocd(major):
    flags = (*EXEC, "--enable-helm", "--load-restrictor=LoadRestrictionsNone")
    objects = load(build(SAMPLES / "kustomize/helm-charts", *flags, env=with_helm(major)).stdout)
    assert [annotations(each).get(HOOK) for each in objects if each["kind"] == "Job"] == [
        "pre-delete",
        None,
    ]


def test_generators_and_references_keep_working(copy):
    with open(copy / "kustomization.yaml", "a") as file:
        file.write("configMapGenerator: [{name: settings, literals: [a=b]}]\n")
        patch = [
            {
                "op": "add",
                "path": "/spec/template/spec/containers/0/envFrom",
                "value": [{"configMapRef": {"name": "settings"}}],
            }
        ]
        file.write(
            dump({"patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}]})[4:]
        )
    objects = {each["kind"]: each for each in load(build(copy, *EXEC).stdout)}
    name = objects["ConfigMap"]["metadata"]["name"]
    assert name.startswith("settings-")
    assert container(objects["Deployment"])["envFrom"] == [{"configMapRef": {"name": name}}]


def test_a_bad_function_configuration_fails_the_build(copy):
    with open(copy / "postrender.yaml", "a") as file:
        file.write("skpi: []\n")
    done = build(copy, *EXEC, status=1)
    assert (done.stdout, "did you mean 'skip'" in done.stderr) == ("", True)


def test_results_are_filled():
    items = load(sample("cert-jobs").replace("-namespace=spark-jobs", "-namespace="))
    given = {
        "apiVersion": "config.kubernetes.io/v1",
        "kind": "ResourceList",
        "items": items,
        "functionConfig": {"namespace": "given"},
    }
    (answer,) = load(postrender(stdin=dump(given)).stdout)
    (warning,) = (result for result in answer["results"] if result["severity"] == "warning")
    assert warning["resourceRef"] == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "name": "spark-operator",
    }
    assert "webhook-config-given" in json.dumps(answer["items"])
