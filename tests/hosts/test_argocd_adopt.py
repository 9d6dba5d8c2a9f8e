"""postrender argocd adopt"""

import shutil

import pytest

from tests.support.argocd import app_in, generate, probe_chart, values_of, write
from tests.support.manifests import dump, load, thing
from tests.support.programs import CHARTS, postrender, with_helm

ON = {"name": "postrender.enabled", "value": "true"}
NO_RENAME = {"name": "postrender.skip", "value": "unique-names"}
SOURCE = {"repoURL": "https://git.example/a.git", "path": "apps/spark"}
PRUNING = {"automated": {"prune": True}}


def application(source=None, kind="Application", name="spark", **fields):
    spec = {"destination": {"namespace": "ns"}, "syncPolicy": PRUNING, **fields}
    spec |= {} if source is None else {"source": SOURCE | source}
    if kind == "ApplicationSet":
        spec = {"template": {"metadata": {"name": "{{name}}"}, "spec": spec}}
    return thing("argoproj.io/v1alpha1", kind, name, spec=spec)


def adopt(given, *flags, status=0):
    text = given if isinstance(given, str) else dump(given)
    done = postrender("argocd", "adopt", "-", *flags, stdin=text, env=with_helm(4), status=status)
    assert not (status and done.stdout)
    return done


def source_of(done):
    return load(done.stdout)[0]["spec"]["source"]


def test_a_file_changes_only_where_it_must_and_only_once():
    own = {"name": "a", "value": "b"}
    given = "# mine\n" + dump(
        application({"helm": {"parameters": [own]}}),
        thing("v1", "ConfigMap", "other"),
        application({"chart": "spark"}, "ApplicationSet"),
    )
    done = adopt(given)
    one, _, many = load(done.stdout)
    assert one["spec"]["source"]["helm"] == {"parameters": [own, ON, NO_RENAME]}
    assert many["spec"]["template"]["spec"]["source"]["helm"] == {"parameters": [ON, NO_RENAME]}
    assert set(given.splitlines()) <= set(done.stdout.splitlines())
    assert "--checkout" in done.stderr and "warning" not in done.stderr
    assert adopt(done.stdout).stdout == done.stdout


def test_an_app_that_has_been_renamed_is_not_renamed_back():
    done = adopt(application({"helm": {}}), "--rename")
    assert source_of(done)["helm"] == {"parameters": [ON]}
    assert adopt(done.stdout).stdout == done.stdout
    plugin = source_of(adopt(done.stdout, "--via=plugin"))["plugin"]
    assert plugin == {"name": "postrender", "parameters": [{"name": "values", "string": "{}"}]}


def test_the_plugin_renders_what_the_helm_block_meant(tmp_path):
    chart = write(probe_chart(app_in(tmp_path)), {"v.yaml": "file: 1", "text": "read"})
    helm = {
        "releaseName": "own",
        "valueFiles": ["v.yaml", "none.yaml"],
        "ignoreMissingValueFiles": True,
        "skipCrds": False,
        "values": "replaced: 1",
        "valuesObject": {"object": {"on": "yes"}},
        "parameters": [
            {"name": "number", "value": "1"},
            {"name": "string", "value": "1", "forceString": True},
            {"name": "postrender.skip", "value": "self-heal"},
        ],
        "fileParameters": [{"name": "set", "path": "text"}],
    }
    source = source_of(adopt(application({"helm": helm}), "--via=plugin"))
    assert source.keys() == {*SOURCE, "plugin"}
    given = {each.pop("name"): each.popitem()[1] for each in source["plugin"]["parameters"]}
    assert given["skip"] == ["self-heal", "unique-names"]
    objects = generate(chart, **given)
    assert objects[0]["metadata"]["name"] == "own"
    assert values_of(objects) == {
        **{"file": 1, "object": {"on": "yes"}, "number": 1, "string": "1", "set": "read"}
    }


def test_a_directory_keeps_its_settings():
    given = application({"directory": {"recurse": True, "exclude": "x/*"}})
    assert source_of(adopt(given, "--via=plugin", "--rename"))["plugin"]["parameters"] == [
        {"name": "recurse", "string": "true"},
        {"name": "exclude", "string": "x/*"},
    ]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (PRUNING | {"syncOptions": ["Replace=true"]}, "with Replace=true"),
        (PRUNING | {"syncOptions": ["Prune=false"]}, "pruning is off"),
        ({"automated": {"prune": True, "enabled": False}}, "pruning is off"),
        (None, "pruning is off"),
    ],
)
def test_a_risky_sync_policy_gets_a_warning(policy, message):
    said = adopt(application({"helm": {}}, syncPolicy=policy), "--rename").stderr
    assert said.startswith(f"warning: Application/spark: {message}") and said.count("\n") == 1


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        (application({}), (), "may not be a Helm chart"),
        (application({"kustomize": {}}), (), "use --via plugin"),
        (application({"plugin": {"name": "other"}}), (), "another plugin"),
        (application({"kustomize": {"namePrefix": "a"}}), ("--via=plugin",), "move it into"),
        (application({"helm": {"valueFiles": ["$v/a.yaml"]}}), ("--via=plugin",), "--via helm"),
        (application({"helm": {"valueFile": []}}), ("--via=plugin",), "valueFile is not a Helm"),
        (application({"helm": {"parameters": "a=b"}}), (), "must be a list"),
        (application(sources=[{"chart": "a"}, {"ref": "v"}, {"chart": "b"}]), (), "--source: 1, 3"),
        (application({"helm": {}}, "ApplicationSet"), ("--checkout=.",), "cannot be previewed"),
        (application({"helm": {}}), ("--checkout=.",), "has no folder apps/spark"),
        (thing("v1", "ConfigMap", "a"), (), "has no Application"),
    ],
)
def test_what_cannot_be_adopted(given, flags, message):
    assert message in adopt(given, *flags, status=2).stderr


def test_the_preview_reads_another_sources_values(tmp_path):
    chart = shutil.copytree(CHARTS / "empty-secret", tmp_path / "chart")
    write(chart, {".argocd-source.yaml": "helm: {parameters: [{name: a, value: b}]}"})
    write(chart, {"templates/needs.yaml": '# {{ required "no values" .Values.needed }}'})
    values = write(tmp_path / "values", {"prod/v.yaml": "needed: given"})
    sources = [
        {"repoURL": "https://git.example/values.git", "ref": "values"},
        {
            "repoURL": "https://a.example",
            "chart": "a",
            "helm": {"valueFiles": ["$values/*/v.yaml"]},
        },
    ]
    given = application(sources=sources)
    assert "add --ref values DIRECTORY" in adopt(given, "--checkout", chart, status=2).stderr
    done = adopt(given, "--checkout", chart, "--ref", "values", values)
    first, second = load(done.stdout)[0]["spec"]["sources"]
    assert (first, second["helm"]["parameters"][0]) == (sources[0], ON)
    assert "--- Secret/spark-webhook-certs" in done.stderr
    assert "helm.parameters in .argocd-source.yaml overrides" in done.stderr


@pytest.mark.parametrize(
    ("chart", "flags", "is_skipped"),
    [
        ("rendered-config", (), True),
        ("rendered-config", ("--rename",), False),
        ("cert-jobs", (), False),
    ],
)
def test_a_rename_is_skipped_only_where_it_would_lose_the_ca(tmp_path, chart, flags, is_skipped):
    shutil.copytree(CHARTS / chart, tmp_path / "apps/spark")
    done = adopt(application({}), "--checkout", tmp_path, *flags)
    assert source_of(done)["helm"]["parameters"] == ([ON, NO_RENAME] if is_skipped else [ON])
    assert ("# unique-names:" in done.stderr) != is_skipped
    assert ("unique-names is skipped" in done.stderr) == is_skipped


def test_the_preview_leaves_the_checkout_as_it_is(tmp_path):
    shutil.copytree(CHARTS / "empty-secret", tmp_path / "needed")
    needed = "{name: empty-secret, version: 0.1.0, repository: 'file://../../needed'}"
    chart = f"{{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{needed}]}}"
    write(tmp_path, {"apps/spark/Chart.yaml": chart})
    before = sorted(tmp_path.rglob("*"))
    assert "--- Secret/" in adopt(application({}), "--checkout", tmp_path).stderr
    assert sorted(tmp_path.rglob("*")) == before
