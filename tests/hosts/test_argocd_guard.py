"""A kustomization under the plugin reads and writes nothing outside its repository."""

import json

import pytest

from tests.support.argocd import app_in, generate, probe_chart, values_of, write
from tests.support.manifests import dump, thing
from tests.support.programs import helm, run

OUT = "../../../outside"
CHART = {"name": "probe", "releaseName": "a", "valuesFile": "v.yaml"}
GENERATOR = thing("builtin", "HelmChartInflationGenerator", "g") | CHART


def patched(field, value):
    """Files in which a patch sets a field of a Helm generator, so that no file shows the result."""
    patch = json.dumps([{"op": "add", "path": f"/{field}", "value": value}])
    target = {"kind": GENERATOR["kind"]}
    return {
        "kustomization.yaml": {"generators": ["made"]},
        "made/g.yaml": GENERATOR,
        "made/kustomization.yaml": {
            "resources": ["g.yaml"],
            "patches": [{"target": target, "patch": patch}],
        },
    }


def kustomization(**content):
    return {"kustomization.yaml": content}


@pytest.fixture
def app(tmp_path):
    """An app's folder with a chart and a symlink, and another chart outside its repository."""
    folder = write(app_in(tmp_path), {"v.yaml": "a: b", "deep/er/still/.keep": ""})
    probe_chart(folder / "charts/probe")
    (folder / "link").symlink_to("deep/er/still")
    probe_chart(tmp_path / "outside/probe")
    other = dump(thing("v1", "ConfigMap", "outside"))
    write(tmp_path / "outside", {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": other})
    return folder


def build(app, files, **options):
    """Writes the files, and runs the plugin with --enable-helm."""
    write(app, {name: json.dumps(content) for name, content in files.items()})
    return generate(app, flags=["--enable-helm"], **options)


@pytest.mark.parametrize(
    "files",
    [
        kustomization(Resources=[OUT]),
        kustomization(**{"re\u017fources": [OUT]}),
        kustomization(resources=[f"link/../{OUT}"]),
        kustomization(resources=[f"two\nlines/../{OUT}"]),
        kustomization(helmCharts=[CHART], HelmGlobals={"CHARTHOME": OUT}),
        kustomization(helmCharts=[CHART], helmGlobals={"configHome": OUT}),
        kustomization(helmCharts=[CHART | {"name": f"../{OUT}/probe"}]),
        kustomization(
            helmChartInflationGenerator=[
                {"chartName": "probe", "chartHome": OUT, "values": "v.yaml"}
            ]
        ),
        kustomization(generators=[dump(GENERATOR | {"chartHome": OUT})]),
        kustomization(generators=["g.yaml"]) | {"g.yaml": GENERATOR | {"chartHome": OUT}},
        patched("chartHome", OUT),
        patched("name", f"../{OUT}/probe"),
    ],
)
def test_a_way_out_is_refused(app, tmp_path, files):
    scratch = tmp_path / "a/b/c"
    scratch.mkdir(parents=True)
    said = build(app, files, status=2, env={"TMPDIR": str(scratch)})
    assert "outside the repository" in said
    assert not list(tmp_path.rglob("*-kustomize-values.yaml"))


@pytest.mark.parametrize(
    ("name", "message"),
    [(f"--set-file=a={OUT}/a.yaml", "unrecognized"), ("--set=a=b c", "not a valid name")],
)
def test_a_release_name_is_no_flag(app, name, message):
    files = kustomization(helmCharts=[CHART | {"releaseName": name}])
    assert message in build(app, files, status=2)


def test_a_chart_is_not_pulled_to_the_outside(app, tmp_path, served):
    folder, url = served
    run(helm(4), "package", app / "charts/probe", "-d", folder)
    run(helm(4), "repo", "index", folder)
    charts = [CHART | {"repo": url, "version": "1.0.0"}]
    files = kustomization(helmCharts=charts, helmGlobals={"chartHome": f"{OUT}/new"})
    assert "outside the repository" in build(app, files, status=2)
    assert not (tmp_path / "outside/new").exists()
    assert values_of(build(app, kustomization(helmCharts=charts))) == {"a": "b"}


@pytest.mark.parametrize("major", [3, 4])
def test_a_chart_inside_gets_the_clusters_version(app, major):
    probe_chart(app.parent / "shared/probe")
    (probe,) = build(app, patched("chartHome", "../shared"), major=major)
    assert probe["data"]["kube"] == "v1.31.2"
    assert probe["data"]["api"] == "true"
