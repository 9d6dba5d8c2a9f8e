"""The settings that postrender ships or prints for Argo CD."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
import yaml

from tests.support.argocd import DEPLOY, app_in, generate, write
from tests.support.manifests import (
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
from tests.support.programs import SAMPLES, TEST_CHARTS, postrender, program, run


def test_the_patch_and_the_chart_values_add_the_same_sidecar(tmp_path):
    (tmp_path / "server.yaml").write_text(dump(workload(name="argocd-repo-server")))
    shutil.copy(DEPLOY / "repo-server-patch.yaml", tmp_path)
    (tmp_path / "kustomization.yaml").write_text(
        "{resources: [server.yaml], patches: [{path: repo-server-patch.yaml}]}"
    )
    pod = load(run(program("kustomize"), "build", tmp_path).stdout)[0]["spec"]["template"]["spec"]
    values = yaml.safe_load((DEPLOY / "values.yaml").read_text())["repoServer"]
    sidecar, server = pod["containers"]
    assert [sidecar] == values["extraContainers"]
    assert server["name"] == "main"
    assert all(volume in values["volumes"] for volume in pod["volumes"])
    assert "runAsUser" not in sidecar["securityContext"]


def test_the_patch_and_the_chart_values_copy_in_the_same_archive(tmp_path):
    server = workload(name="argocd-repo-server", env=[{"name": "OWN", "value": "kept"}])
    server["spec"]["template"]["spec"]["containers"][0]["name"] = "argocd-repo-server"
    shutil.copy(DEPLOY / "native-patch.yaml", tmp_path)
    kustomization = "{resources: [server.yaml], patches: [{path: native-patch.yaml}]}"
    write(tmp_path, {"server.yaml": dump(server), "kustomization.yaml": kustomization})
    pod = load(run(program("kustomize"), "build", tmp_path).stdout)[0]["spec"]["template"]["spec"]
    (main,) = pod["containers"]
    path, own = main["env"]
    values = yaml.safe_load((DEPLOY / "native-values.yaml").read_text())["repoServer"]
    assert all(volume in values["volumes"] for volume in pod["volumes"])
    assert "runAsUser" not in pod["initContainers"][0]["securityContext"]
    assert values == {
        "initContainers": pod["initContainers"],
        # Helm keeps only the last file's list.
        "volumes": yaml.safe_load((DEPLOY / "values.yaml").read_text())["repoServer"]["volumes"],
        "volumeMounts": main["volumeMounts"],
        "env": [path],
    }
    mounted = main["volumeMounts"][0]["mountPath"]
    assert path["value"].startswith(f"{mounted}/argocd:{mounted}:") and own["name"] == "OWN"


@cache
def expression():
    return bridge_entry()["jqPathExpressions"][0]


def bridge_entry(*arguments, **options):
    """The argocd-cm entry that `postrender argocd bridge` prints, parsed."""
    (entry,) = load(postrender("argocd", "bridge", *arguments, **options).stdout)[0][
        "data"
    ].values()
    return yaml.safe_load(entry)


def normalised(content):
    """The object without the fields that the bridge's jq expression makes Argo CD ignore."""
    return json.loads(
        run(program("gojq"), f"del({expression()})", stdin=json.dumps(content)).stdout
    )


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
        ('{"a": {"jsonPointers": ["/data/c"]}, "jsonPointers": ["/data/0"]}', {"a/b": 1, "c": 3}),
        ("---\r\n  jsonPointers:\r\n\r\n  - /data/0\r\n  b:\r\n  - /data/c", {"a/b": 1, "c": 3}),
        ("a: ['/data/c']\njsonPointers:\n  [/data/0,\n  ]\nb: '/data/c'", {"a/b": 1, "c": 3}),
        ("jqPathExpressions:\n- '.a | select(. == \"/data/c\")'", {"a/b": 1, "0": 2, "c": 3}),
        ("note: |\n  jsonPointers:\n  - /data/c", {"a/b": 1, "0": 2, "c": 3}),
        ('{"note": "a, jsonPointers: [/data/c]"}', {"a/b": 1, "0": 2, "c": 3}),
        ("jsonPointers: ['/data/c d', 'x /data/c', \"/data/c #\"]", {"a/b": 1, "0": 2, "c": 3}),
        ("jsonPointers: /data/c", {"a/b": 1, "0": 2, "c": 3}),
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


@pytest.mark.parametrize("command", ["bridge", "health"])
def test_the_chart_values_hold_what_the_patch_holds(command):
    (patch,) = load(postrender("argocd", command).stdout)
    (values,) = load(postrender("argocd", command, "--format=values").stdout)
    assert values == {"configs": {"cm": patch["data"]}}


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{json.dumps(k)}]={as_lua(v)}" for k, v in value.items()) + "}"
    return (
        "{" + ",".join(map(as_lua, value)) + "}" if isinstance(value, list) else json.dumps(value)
    )


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


def webhooks_with(**client):
    return [{"name": "a.example", "clientConfig": client}]


OWNED = {"postrender/original-name": "old"}


@pytest.mark.parametrize("zone", ["UTC0", "WEST8", "EAST-9"])
@pytest.mark.parametrize(
    ("annotation_values", "webhooks", "written", "expected"),
    [
        (OWNED, [], 8, "Degraded It has no webhooks"),
        (OWNED, [], 1, "Healthy Waiting"),
        ({}, [], 8, "Healthy nil"),
        ({}, webhooks_with(service={}), 8, "Degraded The webhook a.example has no caBundle"),
        ({}, webhooks_with(service={}, caBundle="Cg=="), 8, "Degraded"),
        ({}, webhooks_with(service={}), 1, "Healthy Waiting"),
        (OWNED, webhooks_with(service={}, caBundle="YQ=="), 8, "Healthy nil"),
        ({}, webhooks_with(url="https://a.example"), 8, "Healthy nil"),
        ({"postrender/health-check": "false"}, webhooks_with(service={}), 8, "Healthy The webhook"),
    ],
)
def test_the_health_check(annotation_values, webhooks, written, expected, zone):
    assert health_of(annotation_values, webhooks, written, zone=zone).startswith(expected)


@cache
def health_script(*flags):
    (script,) = set(load(postrender("argocd", "health", *flags).stdout)[0]["data"].values())
    return script


def health_of(annotation_values, webhooks, written=8, *flags, zone="UTC0"):
    """Runs the Lua health check on a webhook configuration last written `written` minutes ago."""
    times = {"creationTimestamp": ago(600), "managedFields": [{"time": ago(written)}, {}]}
    live = {"metadata": times | ({"annotations": annotation_values} if annotation_values else {})}
    live |= {"webhooks": webhooks} if webhooks else {}
    # Argo CD's Lua is 5.1, without these globals.
    program_text = f"""getmetatable("").__index, string, math, io, os = nil
        obj = {as_lua(live)}
        local result = (function() {health_script(*flags)} end)()
        print(result.status .. " " .. tostring(result.message))"""
    return run(program("lua5.1"), "-", stdin=program_text, env={"TZ": zone}).stdout


def test_the_limited_check_passes_over_what_postrender_has_not_edited():
    assert health_of({}, webhooks_with(service={}), 8, "--edited-only") == "Healthy nil\n"


def health_when_unfilled(folder):
    """The health of the app's webhook configurations, if nothing fills them in."""
    found = [each for each in generate(folder) if each["kind"].endswith("WebhookConfiguration")]
    states = (health_of(annotations(each), each["webhooks"], 8, "--edited-only") for each in found)
    return {state.partition(" The webhook")[0] for state in states}


@pytest.mark.parametrize(
    ("annotation_values", "expected"),
    [
        ({}, "Degraded"),
        ({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "5"}, "Degraded"),
        ({"argocd.argoproj.io/sync-wave": "-1"}, "Degraded"),
        ({"argocd.argoproj.io/sync-wave": "1"}, "Healthy"),
        ({"argocd.argoproj.io/hook": "Sync"}, "Healthy"),
        ({"argocd.argoproj.io/hook": "PostSync"}, "Healthy"),
    ],
)
def test_the_check_is_not_degraded_where_that_would_stop_a_sync(
    tmp_path, annotation_values, expected
):
    objects = dump(configuration(webhook()), thing("v1", "ConfigMap", "repair", annotation_values))
    assert health_when_unfilled(write(app_in(tmp_path), {"all.yaml": objects})) == {expected}


def test_the_check_lets_a_charts_hook_write_the_ca_again(tmp_path):
    chart = shutil.copytree(TEST_CHARTS / "certgen", app_in(tmp_path), dirs_exist_ok=True)
    assert health_when_unfilled(chart) == {"Healthy"}


SECRET_RULE = {"kind": "Secret", "name": "spark-webhook-certs", "jsonPointers": ["/data"]}
OWNED_RULE = {
    "group": "admissionregistration.k8s.io",
    "kind": "MutatingWebhookConfiguration",
    "name": "spark-webhook-config-spark-operator",
    "jsonPointers": ["/webhooks"],
}


def test_the_patch_for_one_application():
    (patch,) = load(postrender("argocd", "ignore-differences", stdin=sample("empty-secret")).stdout)
    assert patch["spec"] == {
        "ignoreDifferences": [SECRET_RULE, OWNED_RULE],
        "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]},
    }


@pytest.mark.parametrize(("value", "is_respected"), [("auto", False), ("false", True)])
def test_a_sync_is_not_set_to_keep_the_ca_of_cert_manager(value, is_respected, tmp_path):
    parameters = [{"name": "postrender.options.cert-manager.enabled", "value": value}]
    app = thing("argoproj.io/v1alpha1", "Application", "a")
    app["spec"] = {"source": {"helm": {"parameters": parameters}}}
    (tmp_path / "app.yaml").write_text(dump(app))
    command = ("argocd", "ignore-differences", "--application", tmp_path / "app.yaml")
    injected = {"cert-manager.io/inject-ca-from": "marsh/heron"}
    render = dump(configuration(webhook(bundle="Cg=="), annotations=injected))
    done = postrender(*command, stdin=render)
    spec = load(done.stdout)[0]["spec"]
    assert spec["ignoreDifferences"][0]["jsonPointers"] == ["/webhooks/0/clientConfig/caBundle"]
    assert ("syncPolicy" in spec) == is_respected
    assert ("is left out" in done.stderr) != is_respected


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
        "ignoreDifferences": [{"kind": "Pod"}, SECRET_RULE, OWNED_RULE],
        "syncPolicy": {"syncOptions": ["Prune=false", "RespectIgnoreDifferences=true"]},
    }
    target.write_text(merged)
    assert postrender(*command).stdout == merged
