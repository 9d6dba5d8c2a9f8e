import json
import shutil

import pytest

import postrender as api
from tests.support.manifests import (
    HOOK,
    PODS,
    annotations,
    configuration,
    container,
    dump,
    load,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)
from tests.support.programs import SAMPLES, postrender, program, run, with_helm

EXEC = ("--enable-alpha-plugins", "--enable-exec")


def build(folder, *flags, **options):
    return run(program("kustomize"), "build", *flags, folder, **options)


def assert_ready_for_kubectl(output):
    """Asserts that the sample was rewritten, and has none of kustomize's annotations left."""
    objects = load(output)
    assert [each["metadata"]["name"][:-9] for each in objects if each["kind"] == "Job"] == [
        "spark-webhook-init"
    ]
    assert "-webhook-fail-on-error=true" in output
    assert "name: spark-webhook-config-spark-operator" in output
    assert "config.kubernetes.io" not in output


@pytest.fixture
def copy(tmp_path):
    """A copy of the KRM function's sample that a test may change."""
    return shutil.copytree(SAMPLES, tmp_path / "samples") / "kustomize/function"


def test_the_krm_function_rewrites_the_sample():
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
        "pre-install, pre-upgrade",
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
    assert done.stdout == ""
    assert "did you mean 'skip'" in done.stderr


def test_results_are_filled():
    chart = sample("empty-secret").replace("-namespace=spark-jobs", "-namespace=")
    items = load(chart.replace("namespace=spark-operator", "namespace=given"))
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


FUNCTION = {"config.kubernetes.io/function": "exec: {path: postrender}"}
CONFIG = {"rules": {"unique-names": {"scope": "cluster"}}}


def layer(folder, *objects, **kustomization):
    """Writes a kustomization with these objects into the folder, and returns the folder."""
    folder.mkdir(exist_ok=True)
    if objects:
        (folder / "objects.yaml").write_text(dump(*objects))
        kustomization["resources"] = [*kustomization.get("resources", ()), "objects.yaml"]
    (folder / "kustomization.yaml").write_text(dump(kustomization))
    return folder


def by_identity(objects):
    """The objects by kind, namespace and name, each with `annotations`, as kustomize drops empty
    ones.
    """
    for each in objects:
        each["metadata"]["annotations"] = annotations(each)
    return {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in objects
    }


def transformed(folder, *objects, legacy=False, config=CONFIG, **kustomization):
    """Checks that the transformer gives what the pipe gives, and returns that."""
    plain = build(layer(folder, *objects, **kustomization)).stdout
    piped = api.render(plain, hooks="inert", config=config)
    transformer = thing("postrender/v1", "Postrender", "it", None if legacy else FUNCTION, **config)
    (folder / "postrender.yaml").write_text(dump(transformer))
    layer(folder, *objects, **kustomization, transformers=["postrender.yaml"])
    if legacy:
        postrender("kustomize", "install")
    done = build(folder, *EXEC)
    assert by_identity(load(done.stdout)) == by_identity(load(piped.output))
    assert piped.changes
    return {each["kind"]: each for each in load(done.stdout)}


def placed(namespace, *objects):
    """Copies of the objects in this namespace."""
    return [{**each, "metadata": {**each["metadata"], "namespace": namespace}} for each in objects]


def heron():
    """A release whose webhook covers the namespace that the overlays move it to."""
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "reeds"}}
    hooks = configuration(
        webhook(rule=PODS, namespaceSelector=selector),
        annotations={"cert-manager.io/inject-ca-from": "a/b"},
    )
    server = (service(), secret(data={"tls.crt": ""}), workload(secret="heron-certs"))
    return [*placed("marsh", *server), hooks]


@pytest.mark.parametrize("legacy", [False, True], ids=["function", "legacy"])
@pytest.mark.parametrize(
    "affixes", [{}, {"namePrefix": "p-"}, {"nameSuffix": "-s"}], ids=["none", "prefix", "suffix"]
)
def test_an_overlay_gives_what_the_pipe_gives(tmp_path, affixes, legacy):
    layer(tmp_path / "base", *heron())
    built = transformed(
        tmp_path / "overlay", legacy=legacy, resources=["../base"], namespace="reeds", **affixes
    )
    hooks = built["MutatingWebhookConfiguration"]
    assert hooks["metadata"]["name"].endswith("-reeds")
    assert hooks["webhooks"][0]["failurePolicy"] == "Ignore"
    assert built["Secret"]["data"] == {}


@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret", "rendered-config"])
def test_the_samples_under_two_overlays(tmp_path, name):
    layer(tmp_path / "base", *load(sample(name)), namespace="spark-operator", nameSuffix="-s")
    transformed(tmp_path / "overlay", resources=["../base"], namespace="reeds", namePrefix="p-")


def test_a_jobs_name_follows_the_hash_of_what_is_generated_for_it(tmp_path):
    objects = load(sample("cert-jobs"))
    for job in (each for each in objects if each["kind"] == "Job"):
        container(job)["envFrom"] = [{"configMapRef": {"name": "a"}}, {"secretRef": {"name": "b"}}]
    names = {
        transformed(
            tmp_path,
            *objects,
            configMapGenerator=[{"name": "a", "literals": [f"key={value}"]}],
            secretGenerator=[{"name": "b", "literals": ["key=value"]}],
        )["Job"]["metadata"]["name"]
        for value in ("plain", "<é & ü>")
    }
    assert len(names) == 2


def test_two_copies_of_one_base_keep_their_own_references(tmp_path):
    layer(tmp_path / "base", *heron())
    for name in ("reeds", "pond"):
        labels = [{"pairs": {"copy": name}, "includeSelectors": True}]
        own = {"namespace": name, "namePrefix": f"{name}-", "labels": labels}
        layer(tmp_path / name, resources=["../base"], **own)
    transformed(tmp_path / "both", resources=["../reeds", "../pond"], config={})


def test_a_local_object_is_no_part_of_the_release(tmp_path):
    marked = {"config.kubernetes.io/local-config": "true"}
    local = thing("birds.example/v1", "Values", "local", marked, webhookConfiguration="hooks")
    built = transformed(tmp_path, *heron(), local, namespace="reeds")
    assert built["MutatingWebhookConfiguration"]["metadata"]["name"] == "hooks-reeds"


def test_an_outer_overlay_still_follows_references(tmp_path):
    transformed(tmp_path / "inner", *heron(), namespace="reeds", namePrefix="p-")
    outer = layer(tmp_path / "outer", resources=["../inner"], namespace="pond", namePrefix="q-")
    built = {each["kind"]: each for each in load(build(outer, *EXEC).stdout)}
    client = built["MutatingWebhookConfiguration"]["webhooks"][0]["clientConfig"]
    assert client["service"] == {"name": "q-p-heron", "namespace": "pond"}


OPENING = '[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]'


def policies(output):
    """The failurePolicy of each MutatingWebhookConfiguration in the output."""
    found = (each for each in load(output) if each["kind"] == "MutatingWebhookConfiguration")
    return {each["metadata"]["name"]: each["webhooks"][0]["failurePolicy"] for each in found}


@pytest.mark.parametrize("place", ["resources", "components"])
@pytest.mark.parametrize("name", ["spark-operator", "spark-operator-spark-operator"])
def test_an_overlays_patch_follows_a_rename(tmp_path, place, name):
    objects, is_base = load(sample("rendered-config")), place == "resources"
    kind = {} if is_base else {"kind": "Component"}
    in_inner, in_outer = (objects, []) if is_base else ([], objects)
    inner = layer(tmp_path / "inner", *in_inner, transformers=["own.yaml"], **kind)
    (inner / "own.yaml").write_text(dump(thing("postrender/v1", "Postrender", "it", FUNCTION)))
    patch = {"target": {"kind": "MutatingWebhookConfiguration", "name": name}, "patch": OPENING}
    outer = layer(tmp_path / "outer", *in_outer, patches=[patch], **{place: ["../inner"]})
    output = build(outer, *EXEC).stdout
    assert policies(output) == {"spark-operator-spark-operator": "Ignore"}
    assert "config.kubernetes.io" not in output


@pytest.mark.parametrize("major", [3, 4])
def test_a_patch_follows_a_rename_by_the_helm_command(tmp_path, major):
    shutil.copytree(SAMPLES / "charts/rendered-config", tmp_path / "charts/rendered-config")
    chart = {"name": "rendered-config", "releaseName": "spark", "namespace": "reeds"}
    target = {"kind": "MutatingWebhookConfiguration", "name": "spark-operator"}
    layer(tmp_path, helmCharts=[chart], patches=[{"target": target, "patch": OPENING}])
    flags = ("--enable-helm", "--helm-command=postrender-helm")
    output = build(tmp_path, *flags, env=with_helm(major)).stdout
    assert policies(output) == {"spark-operator-reeds": "Ignore"}
    assert "config.kubernetes.io" not in output
