"""The plugin as Argo CD calls it, and the settings that postrender prints for Argo CD."""

import json
import shutil

import pytest
import yaml

from postrender.hosts.argocd.app import PARAMETERS
from tests.support.manifests import (
    HOOK,
    IGNORE,
    annotations,
    configuration,
    dump,
    load,
    sample,
    thing,
    webhook,
    workload,
)
from tests.support.programs import CHARTS, ROOT, SAMPLES, helm, postrender, program, run, with_helm

DEPLOY = ROOT / "deploy/argocd"
PLUGIN = yaml.safe_load((DEPLOY / "plugin.yaml").read_text())["spec"]
PROBE = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }
data:
  kube: {{ .Capabilities.KubeVersion.Version }}
  api: "{{ .Capabilities.APIVersions.Has "birds.example/v1/Nest" }}"
  values: {{ toJson .Values | quote }}
"""


@pytest.fixture
def app(tmp_path):
    folder = tmp_path / "repository/apps/spark"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def chart(app):
    (app / "templates").mkdir()
    (app / "Chart.yaml").write_text("{apiVersion: v2, name: probe, version: 1.0.0}")
    (app / "templates/probe.yaml").write_text(PROBE)
    return app


def generate(folder, major=4, status=0, **parameters):
    shapes = {str: "string", list: "array", dict: "map"}
    variables = {
        "ARGOCD_APP_NAME": "team_spark",
        "ARGOCD_APP_NAMESPACE": "ns",
        "ARGOCD_APP_SOURCE_PATH": "apps/spark",
        "KUBE_VERSION": "1.31.2",
        "KUBE_API_VERSIONS": "v1,birds.example/v1/Nest",
        "SIDECAR_TOKEN": "private",
        "ARGOCD_APP_PARAMETERS": json.dumps(
            [{"name": k, shapes[type(v)]: v} for k, v in parameters.items()] or None
        ),
    }
    done = run(
        *PLUGIN["generate"]["command"], cwd=folder, env=with_helm(major) | variables, status=status
    )
    assert not (status and done.stdout)
    return done.stderr if status else load(done.stdout)


@pytest.mark.parametrize("major", [3, 4])
def test_a_chart_gets_argocds_meaning_of_hooks_and_the_apps_configuration(app, major):
    shutil.copytree(CHARTS / "cert-jobs", app, dirs_exist_ok=True)
    shutil.copy(SAMPLES / "postrender.yaml", app)
    objects = generate(app, major)
    assert [annotations(each).get(HOOK) for each in objects if each["kind"] == "Job"] == [
        "pre-delete",
        None,
    ]
    (account,) = (each for each in objects if each["kind"] == "ServiceAccount")
    assert annotations(account)["helm.sh/hook-delete-policy"] == "hook-failed"
    assert "-webhook-namespace-selector=spark-webhook=enabled" in json.dumps(objects)
    assert "fail-on-error=true" not in json.dumps(
        generate(app, major, config="skip: [fail-on-error]")
    )


@pytest.mark.parametrize("major", [3, 4])
def test_parity_with_the_native_helm_source(chart, major):
    (chart / "a,b.yaml").write_text("{first: file, second: file, third: file}")
    (chart.parents[1] / "root.yaml").write_text("root: true")
    (chart / "crds").mkdir()
    (chart / "crds/c.yaml").write_text(
        dump(thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c"))
    )
    definition, probe = generate(
        chart,
        major,
        valueFiles=["a,b.yaml", "/root.yaml"],
        values="{second: inline, third: inline}",
        set={
            "third": "a,b",
            "number": "1",
            "list": "{x,y}",
            "built": "$ARGOCD_APP_NAMESPACE$SIDECAR_TOKEN $$(id)",
        },
        setString={"text": "1"},
        setFile={"file": "/root.yaml"},
    )
    assert (definition["metadata"], probe["metadata"]) == (
        {"name": "c"},
        {"name": "spark", "namespace": "ns"},
    )
    assert (probe["data"]["kube"], probe["data"]["api"]) == ("v1.31.2", "true")
    assert json.loads(probe["data"]["values"]) == {
        **{"first": "file", "second": "inline", "third": "a,b", "root": True, "number": 1},
        **{"list": ["x", "y"], "built": "ns $(id)", "text": "1", "file": "root: true"},
    }
    assert [
        each["metadata"]["name"]
        for each in generate(chart, major, skipCrds="true", releaseName="own")
    ] == ["own"]


@pytest.mark.parametrize("major", [3, 4])
def test_dependencies_are_fetched(chart, served, major):
    folder, url = served
    run(helm(major), "package", CHARTS / "empty-secret", "-d", folder)
    run(helm(major), "repo", "index", folder)
    needed = {"name": "empty-secret", "version": "0.1.0", "repository": url}
    (chart / "Chart.yaml").write_text(
        json.dumps(
            {"apiVersion": "v2", "name": "probe", "version": "1.0.0", "dependencies": [needed]}
        )
    )
    assert "MutatingWebhookConfiguration" in [each["kind"] for each in generate(chart, major)]


def test_plain_manifests_and_a_kustomization(app):
    (app / "all.yaml").write_bytes(sample("empty-secret").encode("utf-16"))
    (app / "more.json").write_text(json.dumps(thing("v1", "ConfigMap", "c")))
    (app / "postrender.yaml").write_text("kind: Postrender")
    (app / "notes.yaml").write_text("a: b")
    assert len(generate(app)) == len(load(sample("empty-secret"))) + 2
    (app / "all.yaml").write_text(sample("empty-secret"))
    (app / "kustomization.yaml").write_text("resources: [all.yaml]")
    assert len(generate(app)) == len(load(sample("empty-secret"))) + 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"valueFiles": ["../../../outside.yaml"]}, "outside the repository"),
        ({"valueFiles": ["/link.yaml"]}, "outside the repository"),
        ({"valueFiles": ["/*.yaml"]}, "outside the repository"),
        ({"config": "/link.yaml"}, "outside the repository"),
        ({"setFile": {"a=x,b": "Chart.yaml"}}, "not a valid key"),
        ({"valueFiles": ["http://127.0.0.1:1/v.yaml"]}, "URLs"),
        ({"valueFiles": ["none.yaml"]}, "does not exist"),
        ({"releaseName": "{{ env }}"}, "not a valid release name"),
        ({"extraArgs": "--post-renderer=sh"}, "unknown parameter"),
        ({"valueFiles": "a.yaml"}, "must be given as `array`"),
        ({"values": "a: ["}, "helm template failed"),
    ],
)
def test_bad_parameters(chart, tmp_path, parameters, message):
    (tmp_path / "outside.yaml").write_text("a: b")
    (chart.parents[1] / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    assert message in generate(chart, status=2, **parameters)


def test_links_dependencies_and_bases_stay_in_the_repository(chart, tmp_path):
    (chart / "templates/link").symlink_to(tmp_path)
    assert "outside the repository" in generate(chart, status=2)
    (chart / "templates/link").unlink()
    (chart / "Chart.yaml").write_text(
        "{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{name: d, repository: 'file://../../..'}]}"
    )
    assert "outside the repository" in generate(chart, status=2)
    (chart / "kustomization.yaml").write_text("resources: [../../..]")
    assert "outside the repository" in generate(chart, status=2)


def test_a_link_in_a_base_stays_in_the_repository(app, tmp_path):
    base = app.parent / "base"
    base.mkdir()
    (base / "link").symlink_to(tmp_path)
    (app / "kustomization.yaml").write_text("resources: [../base]")
    assert "base/link leads outside the repository" in generate(app, status=2)


def test_an_empty_result_must_be_intended(chart):
    (chart / "templates/probe.yaml").write_text("# nothing")
    assert "allowEmpty" in generate(chart, status=2)
    assert generate(chart, allowEmpty="true") == []


def test_every_parameter_is_announced():
    assert {
        each["name"]: each.get("collectionType", "string")
        for each in PLUGIN["parameters"]["static"]
    } == PARAMETERS


def test_the_patch_and_the_chart_values_add_the_same_sidecar(tmp_path):
    (tmp_path / "server.yaml").write_text(dump(workload(name="argocd-repo-server")))
    shutil.copy(DEPLOY / "repo-server-patch.yaml", tmp_path)
    (tmp_path / "kustomization.yaml").write_text(
        "{resources: [server.yaml], patches: [{path: repo-server-patch.yaml}]}"
    )
    pod = load(run(program("kustomize"), "build", tmp_path).stdout)[0]["spec"]["template"]["spec"]
    values = yaml.safe_load((DEPLOY / "values.yaml").read_text())["repoServer"]
    sidecar, server = pod["containers"]
    assert ([sidecar], pod["volumes"], server["name"]) == (
        values["extraContainers"],
        values["volumes"],
        "main",
    )
    assert (
        sidecar["securityContext"]["runAsUser"],
        sidecar["securityContext"]["readOnlyRootFilesystem"],
    ) == (999, True)


def bridge_entry(*arguments, **options):
    (entry,) = load(postrender("argocd", "bridge", *arguments, **options).stdout)[0][
        "data"
    ].values()
    return yaml.safe_load(entry)


def normalised(content):
    (expression,) = bridge_entry()["jqPathExpressions"]
    return json.loads(run(program("gojq"), f"del({expression})", stdin=json.dumps(content)).stdout)


def test_the_bridge_removes_what_the_annotation_lists():
    (live,) = load(postrender(stdin=dump(configuration(webhook(), webhook(bundle="YQ==")))).stdout)
    desired = json.loads(json.dumps(live))
    live["webhooks"][0]["clientConfig"]["caBundle"] = "Yg=="
    assert normalised(live) == normalised(desired) == desired


@pytest.mark.parametrize(
    ("annotation", "left"),
    [
        ('jsonPointers: ["/data/a~1b", /data/0]', {"c": 3}),
        ("jsonPointers:\n# - /data/c\n  - '/data/0' # why\n", {"a/b": 1, "c": 3}),
        ("jsonPointers: [/none/0/x, /data/c/deeper, /list/x, /list/9]", {"a/b": 1, "0": 2, "c": 3}),
        ("not: [yaml", {"a/b": 1, "0": 2, "c": 3}),
        (None, {"a/b": 1, "0": 2, "c": 3}),
    ],
)
def test_the_bridge_never_fails_or_removes_more(annotation, left):
    content = thing(
        "v1",
        "A",
        "a",
        annotation and {IGNORE: annotation},
        data={"a/b": 1, "0": 2, "c": 3},
        list=[1],
    )
    assert normalised(content) == content | {"data": left}


def test_the_bridge_keeps_what_argocd_cm_has():
    current = thing(
        "v1",
        "ConfigMap",
        "argocd-cm",
        data={"resource.customizations.ignoreDifferences.all": "jsonPointers: [/a]"},
    )
    assert bridge_entry("--merge=-", stdin=dump(current)) == bridge_entry() | {
        "jsonPointers": ["/a"]
    }


SECRET_RULE = {"kind": "Secret", "name": "spark-webhook-certs", "jsonPointers": ["/data"]}


def test_the_patch_for_one_application():
    (patch,) = load(postrender("argocd", "ignore-differences", stdin=sample("empty-secret")).stdout)
    assert patch["spec"] == {
        "ignoreDifferences": [SECRET_RULE],
        "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]},
    }


@pytest.mark.parametrize("kind", ["Application", "ApplicationSet"])
def test_merging_into_a_file_keeps_the_rest_and_happens_once(kind, tmp_path):
    spec = {"ignoreDifferences": [{"kind": "Pod"}], "syncPolicy": {"syncOptions": ["Prune=false"]}}
    target = tmp_path / "app.yaml"
    target.write_text(
        "# mine\n"
        + dump(
            thing(
                "argoproj.io/v1alpha1",
                kind,
                "a",
                spec=spec if kind == "Application" else {"template": {"spec": spec}},
            )
        )
    )
    command = (
        "argocd",
        "ignore-differences",
        SAMPLES / "renders/empty-secret.yaml",
        "--application",
        target,
    )
    merged = postrender(*command).stdout
    spec = load(merged)[0]["spec"]
    assert merged.startswith("# mine\n")
    assert spec.get("template", {"spec": spec})["spec"] == {
        "ignoreDifferences": [{"kind": "Pod"}, SECRET_RULE],
        "syncPolicy": {"syncOptions": ["Prune=false", "RespectIgnoreDifferences=true"]},
    }
    target.write_text(merged)
    assert postrender(*command).stdout == merged
