"""Exported patches, applied by the real kustomize."""

import copy
import io
import json
from contextlib import closing

import pytest
import yaml

import postrender as api
from postrender.config.merge import Overrides, merge
from postrender.hosts.export.run import export as exported
from postrender.manifests.stream import Stream
from tests.support import pki
from tests.support.manifests import (
    CA,
    HOOK,
    annotations,
    configuration,
    container,
    corpus_files,
    dump,
    load,
    needs_corpus,
    sample,
    secret,
    service,
    thing,
    webhook,
    workload,
)
from tests.support.programs import CHARTS, SAMPLES, helm, postrender, program, run

INJECTED = {"cert-manager.io/inject-ca-from": "marsh/heron"}
# For an operator that registers its own webhook, these two need a new object.
CREATING = ["unique-names", "fail-on-error"]
PASSWORD = "correct-horse"


def export(text, *flags, form="flux", **options):
    return postrender("export", "--format", form, *flags, stdin=text, **options)


def patches_of(output):
    """The `patches` entries in an export of either format."""
    content = yaml.safe_load(output)
    if "patches" in content:
        return content["patches"]
    return [
        patch
        for renderer in content["spec"]["postRenderers"]
        for patch in renderer["kustomize"]["patches"]
    ]


def build(folder, text, patches, status=0):
    """Applies the patches to the text with kustomize, as helm-controller does."""
    (folder / "input.yaml").write_text(text)
    kustomization = {"resources": ["input.yaml"], "patches": patches}
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    return run(program("kustomize"), "build", folder, status=status)


def comparable(objects):
    """The objects sorted and with `annotations`, since kustomize sorts and drops empty ones."""
    for each in objects:
        each["metadata"]["annotations"] = annotations(each)
    return sorted(objects, key=identity)


def identity(each):
    metadata = each["metadata"]
    return each["apiVersion"], each["kind"], metadata.get("namespace") or "", metadata["name"]


def applied(folder, text, output):
    """The objects that result from applying an export's `output` to the text."""
    return comparable(load(build(folder, text, patches_of(output)).stdout))


def rendered(text, **options):
    """The objects that `postrender.render` makes of the text."""
    return comparable(load(api.render(text, **options).output))


def flux_config(text):
    """The configuration with which render acts as under Flux, where a hook Job stays a hook."""
    jobs = [part for part in text.split("\n---\n") if "\nkind: Job\n" in f"\n{part}"]
    generator = "keep" if all(HOOK in part for part in jobs) else "auto"
    return {"rules": {"cert-hooks": {"generator": generator}}}


def without_argo(objects):
    """Removes Argo CD's annotations from the objects, and returns the objects."""
    for each in objects:
        pairs = annotations(each).items()
        each["metadata"]["annotations"] = {k: v for k, v in pairs if "argocd.argoproj.io" not in k}
    return objects


def rendered_for_flux(text, config=(), **options):
    """The objects that an export for Flux is expected to lead to."""
    return without_argo(rendered(text, config=flux_config(text) | dict(config), **options))


def configured(folder, *patches):
    """Writes a configuration file with these patches, and returns the flags that select it."""
    (folder / "config.yaml").write_text(dump({"patches": list(patches)}))
    return "-c", folder / "config.yaml"


@pytest.mark.parametrize(("form", "hooks"), [("flux", None), ("kustomize", "inert")])
@pytest.mark.parametrize("name", ["cert-jobs", "empty-secret", "rendered-config"])
def test_the_patches_give_what_render_gives(tmp_path, name, form, hooks):
    done = export(sample(name), form=form)
    skipped = [] if name == "rendered-config" else CREATING
    assert ("not-exported" in done.stderr) == bool(skipped)
    expected = (rendered if hooks else rendered_for_flux)(sample(name), hooks=hooks, skip=skipped)
    assert applied(tmp_path, sample(name), done.stdout) == expected


def test_the_patches_apply_to_helms_templates_and_hooks(tmp_path):
    """Helm 4, which helm-controller embeds, annotates what it hands to a post-renderer."""
    template = (helm(4), "template", "spark", CHARTS / "cert-jobs", "-n", "spark-operator")
    plain = run(*template).stdout
    build(tmp_path, plain, patches_of(export(plain).stdout))
    runtime = {"platformCommand": [{"command": str(tmp_path / "run.sh")}]}
    plugin = {"apiVersion": "v1", "name": "flux", "version": "1.0.0", "type": "postrenderer/v1"}
    (tmp_path / "plugin.yaml").write_text(
        dump(plugin | {"runtime": "subprocess", "runtimeConfig": runtime})
    )
    (tmp_path / "run.sh").write_text(f"#!/bin/sh\ncd {tmp_path}; cat >input.yaml; kustomize build")
    (tmp_path / "run.sh").chmod(0o755)
    run(helm(4), "plugin", "install", tmp_path)
    patched = run(*template, "--post-renderer", "flux").stdout
    expected = rendered_for_flux(plain, skip=CREATING)
    # Helm drops the line break that ends a template, for any post-renderer.
    assert json.dumps(comparable(load(patched)), sort_keys=True) == json.dumps(
        expected, sort_keys=True
    ).replace('init\\n"', 'init"')


def test_text_that_ends_a_template_is_not_tested(tmp_path):
    objects = load(sample("cert-jobs"))
    container(objects[-1])["args"].append("two\nlines\n")
    output = export(dump(*objects), "--set", "cert-hooks.generator=job").stdout
    assert "value: OnFailure" in output
    assert "lines" not in output
    settings = thing("v1", "ConfigMap", "c", data={"file": "mutatingWebhook: hooks\n"})
    text = dump(settings, configuration(annotations=INJECTED))
    assert "last line break" in export(text).stderr
    output = export(text, form="kustomize").stdout
    assert applied(tmp_path, text, output) == rendered(text, hooks="inert")


def test_the_flux_format_is_part_of_a_helm_release():
    with_hooks = yaml.safe_load(export(sample("cert-jobs")).stdout)["spec"]
    assert with_hooks["postRenderStrategy"] == "combined"
    hooks = configuration(webhook(bundle="Cg=="), name="heron.example", annotations=INJECTED)
    spec = yaml.safe_load(export(dump(hooks)).stdout)["spec"]
    assert "postRenderStrategy" not in spec
    target = {"kind": "MutatingWebhookConfiguration", "name": r"heron\.example-marsh"}
    assert spec["driftDetection"] == {
        "ignore": [{"target": target, "paths": ["/webhooks/0/clientConfig/caBundle"]}]
    }


def test_a_chart_with_nothing_to_change_gets_no_patches():
    assert export(dump(service())).stdout == "spec:\n  postRenderers: []\n"
    assert export(dump(service()), form="kustomize").stdout == "patches: []\n"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("rendered-config", "resources: [pods]", "resources: [nodes]"),
        ("rendered-config", "name: mutating.spark", "name: other.spark"),
        ("rendered-config", "kind: Deployment", "kind: StatefulSet"),
        (
            "rendered-config",
            "- --mutating-webhook-name",
            "- -v\n            - --mutating-webhook-name",
        ),
        ("rendered-config", "targetPort: 8080", "targetPort: 9090"),
        ("rendered-config", "    clientConfig:\n", f"    clientConfig:\n      caBundle: {CA}\n"),
        ("cert-jobs", "name: spark-webhook-init", "name: spark-init"),
        ("cert-jobs", "restartPolicy: OnFailure", "restartPolicy: Never"),
        ("empty-secret", 'ca-key.pem: ""', "ca-key.pem: a2V5"),
    ],
)
def test_a_changed_chart_fails(tmp_path, name, old, new):
    patches = patches_of(export(sample(name), "--set", "cert-hooks.generator=job").stdout)
    done = build(tmp_path, sample(name).replace(old, new), patches, status=1)
    assert "/postrender export is stale for " in done.stderr or "no matches for Id" in done.stderr


def test_a_rename_fails_without_the_annotation_that_it_rests_on(tmp_path):
    patches = patches_of(export(dump(configuration(annotations=INJECTED))).stdout)
    said = build(tmp_path, dump(configuration()), patches, status=1).stderr
    assert "postrender export is stale for MutatingWebhookConfiguration hooks/metadata/" in said


@pytest.mark.parametrize("form", ["flux", "kustomize"])
@pytest.mark.parametrize("text", ["", "# none\n", (SAMPLES / "flux/helmrelease.yaml").read_text()])
def test_input_that_is_no_render_is_refused(form, text):
    done = export(text, form=form, status=2)
    assert done.stdout == ""
    assert "what `helm template` prints" in done.stderr


def test_a_new_image_and_a_new_ca_need_no_new_patches(tmp_path):
    def chart(bundle, image):
        return dump(service(), workload(image=image), configuration(webhook(bundle=bundle)))

    flags = ("--set", "failure-policy.policy=Ignore", "--hooks", "helm")
    closed = [
        each.replace("Ignore", "Fail") for each in (chart(CA, "a"), chart(pki.encoded(b"new"), "b"))
    ]
    output = export(closed[0], *flags).stdout
    assert applied(tmp_path, closed[1], output)[0]["webhooks"][0]["failurePolicy"] == "Ignore"


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"silence": ["survives-uninstall"]},
        {"skip": ["unique-names"]},
        {"skip": ["unique-names"], "rules": {"fail-on-error": {"own": True}}},
    ],
    ids=["an earlier rule's", "silenced", "under the chart's name", "its own"],
)
def test_failing_closed_is_left_out_with_the_object_that_makes_it_safe(tmp_path, config):
    (tmp_path / "config.yaml").write_text(dump(config))
    flags = ("-c", tmp_path / "config.yaml")
    done = export(sample("cert-jobs"), *flags)
    assert "helm.sh~1hook" in done.stdout
    assert "fail-on-error" not in done.stdout
    assert "warning [not-exported] A fix of fail-on-error" in done.stderr
    assert "a patch cannot create MutatingWebhookConfiguration/" in done.stderr
    assert export(sample("cert-jobs"), *flags, "--strict", status=1).stdout == ""


def test_a_rename_is_left_out_with_the_hidden_hook_that_has_the_name(tmp_path):
    hook = {HOOK: "post-install,post-upgrade,post-rollback"}
    job = workload("--mutating-webhook-name=hooks", kind="Job", annotations=hook)
    hooks = configuration(webhook(bundle="Cg=="), annotations=INJECTED)
    assert "hooks-marsh" in export(dump(job, hooks)).stdout
    done = export(dump(job, hooks), "--hooks", "hidden")
    assert "Job/heron is a hook" in done.stderr
    assert applied(tmp_path, dump(hooks), done.stdout) == [
        each
        for each in rendered_for_flux(dump(job, hooks), skip=["unique-names"])
        if each["kind"] != "Job"
    ]


def test_hooks_are_hidden_where_one_shares_a_name():
    text = sample("cert-jobs") + dump(thing("v1", "ServiceAccount", "spark-operator"))
    done = export(text)
    assert "postRenderStrategy: nohooks" in done.stderr
    assert {p["target"]["kind"] for p in patches_of(done.stdout) if "target" in p} <= {"Deployment"}
    freezing = ("--hooks", "helm", "--option=cert-hooks.strip=all")
    assert "has no name of its own" in export(text, *freezing, form="kustomize").stderr


@pytest.mark.parametrize(("folder", "reached"), [("crds", False), ("templates/crds", True)])
def test_flux_does_not_patch_the_crds_folder(folder, reached):
    conversion = {"webhook": {"clientConfig": webhook(bundle="Cg==")["clientConfig"]}}
    first, second = (
        thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
        for name, spec in (("a", {}), ("b", {"conversion": conversion}))
    )
    done = export(f"# Source: heron/{folder}/all.yaml\n" + dump(first, second)[4:])
    assert bool(patches_of(done.stdout)) == reached
    assert ("crds folder" in done.stderr) == (not reached)


def test_no_secret_value_is_written_or_tested(tmp_path):
    values = {"password": pki.encoded(PASSWORD.encode()), "pin": "MTIzNA=="}
    text = dump(
        secret(annotations={"copy": "MTIzNA=="}, data=values),
        secret("other", data={}),
        workload(f"--password={PASSWORD}", "--level=1"),
        thing("v1", "ConfigMap", "c", data={"f": f"mutatingWebhook: hooks\npassword: {PASSWORD}"}),
        configuration(annotations=INJECTED),
    )
    removals = [{"op": "remove", "path": p} for p in ("/data/pin", "/metadata/annotations/copy")]
    flags = configured(
        tmp_path,
        {"target": {"name": "heron-certs"}, "jsonPatch": removals},
        {
            "target": {"name": "other"},
            "jsonPatch": [{"op": "add", "path": "/data/a", "value": "OTk5"}],
        },
        {"target": {"kind": "Deployment"}, "container": "main", "setFlags": {"new": "1"}},
    )
    done = export(text, *flags)
    for value in (PASSWORD, *values.values(), "OTk5"):
        assert value not in done.stdout + done.stderr
    assert done.stderr.count("would show a Secret's value") == 2
    result = {each["metadata"]["name"]: each for each in applied(tmp_path, text, done.stdout)}
    assert list(result["heron-certs"]["data"]) == ["password"]
    assert result["other"]["data"] == {}
    assert container(result["heron"])["args"][-1] == "--new=1"
    assert "hooks" in result


def test_only_the_meant_object_changes_and_only_as_meant(tmp_path):
    ports = [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]
    meant = workload("a", "b", "c", "d", name="a.b", ports=ports)
    elsewhere, foreign = copy.deepcopy(meant), copy.deepcopy(meant)
    elsewhere["metadata"]["namespace"], foreign["apiVersion"] = "pond", "birds.example/v1"
    meant["metadata"]["labels"] = {"meant": "yes"}
    text = dump(meant, elsewhere, foreign, workload(name="a-b"))
    args = {"op": "replace", "path": "/spec/template/spec/containers/0/args"}
    patch = {
        "target": {"labels": {"meant": "yes"}},
        "jsonPatch": [args | {"value": ["on", "b", "d", "<: #>", "e"]}],
    }
    output = export(text, *configured(tmp_path, patch)).stdout
    assert applied(tmp_path, text, output) == rendered(text, config={"patches": [patch]})


def as_hook_or_not(each):
    """The object's identity, and whether it is a hook."""
    return identity(each), HOOK in annotations(each)


@needs_corpus
@pytest.mark.parametrize("path", corpus_files(), ids=lambda path: path.stem)
def test_the_patches_give_what_render_gives_on_the_corpus(tmp_path, path):
    text = path.read_text()
    with closing(Stream(io.BytesIO(text.encode()), "corpus")) as stream:
        done = exported(stream, merge(Overrides(), None), for_flux=True)
    output = json.dumps(done.content)
    lost = [finding for finding in done.findings if finding.id == "not-exported"]
    skipped = {finding.rule for finding in lost} - {change.rule for change in done.changes}
    result = api.render(text, skip=sorted(skipped), config=flux_config(text)).output
    # Only what changes goes through kustomize, since most of the corpus is CRD schemas.
    before, after = text.split("\n---\n"), result.split("\n---\n")
    given = [part + "\n" for part in before if part not in after]
    expected = load("---\n".join(part + "\n" for part in after if part not in before))
    # A rule that is left out only in part cannot reach the objects that its warnings name.
    lines = [place.line for each in lost if each.rule not in skipped for place in each.locations]
    for line in lines:
        part = before["\n".join(text.split("\n")[:line]).count("\n---\n")] + "\n"
        given = [each for each in given if each != part]
        expected = [e for e in expected if as_hook_or_not(e) != as_hook_or_not(load(part)[0])]
    # Some patches only test an object that does not change.
    patches = patches_of(output)
    tested = {p["target"]["kind"] for p in patches if "target" in p} - {"CustomResourceDefinition"}
    same = [
        p + "\n" for p in before if p in after and any(f"\nkind: {k}" in f"\n{p}" for k in tested)
    ]
    if given:
        expected = without_argo(expected + load("---\n".join(same)))
        result = applied(tmp_path, "---\n".join(given + same), output)
        assert without_argo(result) == comparable(expected)
    else:
        assert patches == []
        assert expected == []


def test_a_users_labels_and_deletions_are_carried(tmp_path):
    text = dump(service(), workload(), thing("v1", "ConfigMap", "old"))
    patches = [
        {"target": {"name": "*"}, "setLabels": {"example.com/team": "birds"}},
        {"target": {"kind": "ConfigMap"}, "delete": True},
    ]
    (config := tmp_path / "postrender.yaml").write_text(json.dumps({"patches": patches}))
    built = build(tmp_path, text, patches_of(export(text, "--config", config).stdout))
    assert comparable(load(built.stdout)) == comparable(
        load(api.render(text, config=config).output)
    )
