"""The plugin as Argo CD calls it."""

import io
import json
import shutil
from pathlib import Path

import pytest

from postrender.hosts.argocd.app import PARAMETERS
from postrender.hosts.argocd.rendering import WARNINGS
from postrender.kube import argo
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream
from tests.support.argocd import PLUGIN, app_in, generate, probe_chart, values_of, write
from tests.support.manifests import (
    HOOK,
    annotations,
    configuration,
    dump,
    load,
    sample,
    thing,
    webhook,
)
from tests.support.programs import CHARTS, SAMPLES, helm, run


@pytest.fixture
def app(tmp_path):
    return app_in(tmp_path)


@pytest.fixture
def chart(app):
    return probe_chart(app)


@pytest.mark.parametrize("major", [3, 4])
def test_a_chart_gets_argocds_meaning_of_hooks_and_the_apps_configuration(app, major):
    shutil.copytree(CHARTS / "cert-jobs", app, dirs_exist_ok=True)
    shutil.copy(SAMPLES / "postrender.yaml", app)
    objects = generate(app, major)
    assert [annotations(each).get(HOOK) for each in objects if each["kind"] == "Job"] == [
        "pre-delete",
        "pre-install, pre-upgrade",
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
    assert definition["metadata"] == {"name": "c"}
    assert probe["metadata"] == {"name": "spark", "namespace": "ns"}
    assert probe["data"]["kube"] == "v1.31.2"
    assert probe["data"]["api"] == "true"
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
        ({"valueFiles": ["{a,b}" * 12]}, "too many alternatives"),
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


def config_map(name):
    return dump(thing("v1", "ConfigMap", name))


def names(objects):
    return [each["metadata"]["name"] for each in objects]


@pytest.mark.parametrize(
    "content",
    [
        config_map("b") + config_map("c").replace("kind:", "knid:"),
        config_map("c").replace("kind:", "Kind:"),
        '{"apiVersion": "v1", "knid": "ConfigMap", "metadata": {"name": "c"}}',
        config_map("c") + "data: {a: {{ .x }} }",
        "note: first\n" + config_map("c"),
        config_map("c").encode() + b"# caf\xe9",
    ],
)
def test_a_broken_object_is_an_error_and_not_dropped(app, content):
    write(app, {"a.yaml": config_map("a"), "b.yaml": content})
    assert "b.yaml:" in generate(app, status=2)


def test_unrelated_files_are_ignored(app):
    unrelated = {
        "template.yaml": "controller:\n  kind: {{ .x }}\n",
        "latin1.yaml": b"note: caf\xe9\n",
        "list.yml": "- kind: bird\n",
        "package.json": '{"name": "x"}',
        "skipped.jsonnet": "// +argocd:skip-file-rendering",
    }
    write(app, {"a.yaml": config_map("a") + "---\n", **unrelated})
    assert names(generate(app)) == ["a"]
    write(app, {"kustomization.yaml": "resources: [a.yaml]\n---\n"})
    assert names(generate(app)) == ["a"]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"include": "*.yaml", "exclude": "{x.jsonnet,sub/c*}"}, ["a", "b"]),
        ({"exclude": "{*.jsonnet}"}, ["a", "b", "c", "d"]),
        ({"include": "{a,sub/[c-d]}.y*"}, ["a", "c", "d"]),
    ],
)
def test_include_and_exclude(app, parameters, expected):
    files = ("a.yaml", "sub/b.yaml", "sub/c.yaml", "sub/d.yml")
    write(app, {name: config_map(Path(name).stem) for name in files} | {"x.jsonnet": "{}"})
    assert names(generate(app, recurse="true", **parameters)) == expected


@pytest.mark.parametrize(
    ("entries", "last", "read"),
    [
        (["v/a.yaml", "v/*.yaml"], "z", "a b z"),
        (["v/z.yaml", "v/*.yaml"], "b", "a b z"),
        (["v/*.yaml", "v/a.yaml"], "a", "a b z"),
        (["v/a.yaml", "v/b.yaml", "v/a.yaml"], "b", "a b"),
        (["v/{z,a}*.yaml"], "z", "a z"),
        (["v/{b,a}.yaml"], "b", "a b"),
        (["v/**/*.yaml"], "c", "a b c z"),
    ],
)
def test_values_files_in_argocds_order(chart, entries, last, read):
    for name in ("a", "b", "z", "m/c"):
        write(chart, {f"v/{name}.yaml": f"{{last: {name[-1]}, {name[-1]}: 1}}"})
    found = values_of(generate(chart, valueFiles=entries))
    assert found == {"last": last, **dict.fromkeys(read.split(), 1)}


def test_variables_and_the_version_are_read_as_argocd_reads_them(chart):
    text = "${ARGOCD_APP_NAMESPACE}|$KUBE_VERSION|$ARGOCD_APP_PARAMETERS|$1x|${a-b}|$ |$$|a$"
    objects = generate(chart, setString={"text": text}, kubeVersion="v1.30.4-eks-a737599")
    assert values_of(objects) == {"text": "ns|||x||$ |$|a$"}
    assert objects[0]["data"]["kube"] == "v1.30.4"


def test_only_a_part_of_the_repository_is_sent(tmp_path):
    sent = write(tmp_path / "random", {"common/a.yaml": "a: 1", "common/b.yaml": "b: 1"})
    chart = probe_chart(sent / "spark")
    found = generate(chart, valueFiles=["../common/a.yaml", "/apps/common/b.yaml"])
    assert values_of(found) == {"a": 1, "b": 1}
    for entry in ("/common/b.yaml", "../../x.yaml"):
        said = generate(chart, status=2, valueFiles=[entry], ignoreMissingValueFiles="true")
        assert "manifest-generate-paths" in said


def test_a_plugin_env_gets_a_warning(chart):
    env = {"ARGOCD_ENV_HELM_ARGS": "--set password=private"}
    (probe,) = generate(chart, env=env)
    assert annotations(probe)[WARNINGS].startswith("[unread-plugin-env] Nothing reads HELM_ARGS in")
    assert "private" not in json.dumps(probe)
    assert "HELM_ARGS" in generate(chart, env=env, config="strict: true", status=1)


def test_a_warning_is_on_its_resource_and_stays_the_same(app):
    objects = [thing("v1", "ConfigMap", "other"), configuration(webhook(timeoutSeconds=99))]
    write(app, {"a.yaml": dump(*objects)})
    other, warned = generate(app)
    assert not annotations(other)
    assert "[timeout-invalid] " in annotations(warned)[WARNINGS]
    write(app, {"a.yaml": "# Lines move.\n" * 5 + dump(*objects[::-1])})
    assert generate(app) == [warned, other]
    write(app, {"a.yaml": dump(other, warned)})
    assert generate(app) == [other, warned]
    write(app, {"a.yaml": dump(*objects)})
    assert WARNINGS not in json.dumps(generate(app, annotateWarnings="false"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"helm.sh/hook-weight": "-5"}, -5),
        ({"helm.sh/hook-weight": "5", argo.SYNC_WAVE: "+2"}, 2),
        ({"helm.sh/hook-weight": "5", argo.SYNC_WAVE: "soon"}, 5),
        ({argo.SYNC_WAVE: "\u0663"}, 0),
    ],
)
def test_a_hook_weight_stands_in_for_the_wave(given, expected):
    stream = Stream(io.BytesIO(dump(thing("batch/v1", "Job", "j", given)).encode()), "input")
    assert [argo.wave(each) for each in resources_of(stream)] == [expected]
