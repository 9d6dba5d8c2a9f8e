"""Real Helm 3 and 4: as a post-renderer, as a plugin, and through `postrender helm`."""

import json
import shutil

import pytest

from tests.support.control_plane import MUTATING
from tests.support.manifests import HOOK, annotations, load
from tests.support.programs import CHARTS, helm, postrender, run, with_helm
from tests.support.terminal import on_terminal

each_major = pytest.mark.parametrize("major", [3, 4])
CHART = CHARTS / "cert-jobs"
FLAG = "-webhook-fail-on-error=true"
SHARED_TOKEN = """{{ define "shared" }}kept{{ end }}{{ $_ := set .Values "token" (randAlpha 12) }}
---
apiVersion: v1
kind: Secret
metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}
stringData: {a: "{{ .Values.token }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: plain}
stringData: {a: "{{ .Values.token }}"}
"""


def template(major, *arguments, own=(), **options):
    """Runs `postrender helm template`. `own` are postrender's options."""
    return postrender("helm", *own, "template", *arguments, env=with_helm(major), **options)


def assert_fixed(output, installs=1):
    jobs = sorted(annotations(each).get(HOOK, "") for each in load(output) if each["kind"] == "Job")
    assert jobs == [""] * installs + ["pre-delete"] * installs
    assert output.count(FLAG) == installs


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_helm_3_as_a_plain_post_renderer_says_that_hooks_are_not_fixed(api, tmp_path):
    namespace = api.new_namespace("plain")
    shown = on_terminal(
        helm(3), "template", "s", CHART, "-n", namespace, "--post-renderer", "postrender"
    )
    assert FLAG in shown
    assert "pre-delete, pre-upgrade" in shown
    assert "hooks-hidden" in shown
    run(
        helm(3),
        "install",
        "s",
        CHARTS / "empty-secret",
        "-n",
        namespace,
        "--post-renderer",
        "postrender",
    )
    assert api.get(f"{MUTATING}/s-webhook-config-{namespace}")


def test_a_failure_stops_helm_3():
    wiring = ["--post-renderer=postrender", "--post-renderer-args=--skip=oops"]
    done = run(helm(3), "template", "s", CHART, *wiring, status=1)
    assert done.stdout == ""
    assert "unknown name 'oops'" in done.stderr


@each_major
def test_a_folder_an_archive_and_a_repository_reference(major, served, tmp_path):
    folder, url = served
    chart = shutil.copytree(CHART, tmp_path / "a chart")
    before = files_of(chart)
    run(helm(major), "package", chart, "-d", folder)
    run(helm(major), "repo", "index", folder)
    run(helm(major), "repo", "add", "local", url)
    archive = "cert-jobs-0.1.0.tgz"
    for reference in (
        [chart],
        [folder / archive],
        ["local/cert-jobs", "--version", "0.1.0"],
        ["cert-jobs", "--repo", url],
        [f"{url}/{archive}"],
    ):
        assert_fixed(template(major, "spark", *reference, "-nns").stdout)
    assert files_of(chart) == before


@each_major
@pytest.mark.parametrize("packed", [False, True])
def test_a_subchart_under_two_aliases(major, packed, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "source")
    for path in (chart / "templates").iterdir():
        path.write_text(path.read_text().replace(".Release.Name }}", ".Chart.Name }}"))
    parent = tmp_path / "parent"
    (parent / "charts").mkdir(parents=True)
    dependencies = [
        {"name": "cert-jobs", "version": "0.1.0", "alias": alias} for alias in ("east", "west")
    ]
    (parent / "Chart.yaml").write_text(
        json.dumps(
            {"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": dependencies}
        )
    )
    if packed:
        run(helm(major), "package", chart, "-d", parent / "charts")
    else:
        chart.rename(parent / "charts/any-name")
    assert_fixed(template(major, "spark", parent, "-n", "ns").stdout, installs=2)


@each_major
def test_random_values_and_includes_in_a_hook_template_survive(major, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    with open(chart / "templates/rbac.yaml", "a") as file:
        file.write(SHARED_TOKEN)
    (chart / "templates/zz.yaml").write_text(
        'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ include "shared" . }} }\n'
        'data: {sum: x{{ include (print .Template.BasePath "/jobs.yaml") . | sha256sum }} }'
    )
    output = template(major, "spark", chart, "-n", "ns").stdout
    assert_fixed(output)
    first, second = (each["stringData"] for each in load(output) if each["kind"] == "Secret")
    assert first == second


@each_major
def test_helms_own_arguments_and_status(major, tmp_path):
    output = template(
        major,
        "--namespace",
        "no",
        "spark",
        CHART,
        "-f",
        "-",
        "--set",
        "replicas=4",
        stdin="jobNamespace: piped",
    ).stdout
    assert all(part in output for part in ("name=piped", "replicas: 4", "webhook-config-no"))
    shown = template(major, "spark", CHART, "-n", "ns", "-s", "templates/deployment.yaml").stdout
    assert FLAG in shown
    assert "kind: Service\n" not in shown
    assert "not found" in template(major, "spark", tmp_path / "none", status=1).stderr
    assert postrender("helm", "version", "--short", env=with_helm(major)).stdout.startswith(
        f"v{major}"
    )


@each_major
def test_findings_and_failures_reach_the_user(major, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    said = template(major, "spark", CHART, "-n", "ns").stderr
    assert "should pass --skip unique-names" in said
    assert "mutatingwebhookconfiguration/spark-webhook-config\n" in said
    for own, cause in (
        (["--strict"], "stopped by --strict"),
        (["--set=failure-policy.policy=Fail"], "needs a namespace selector"),
    ):
        done = template(
            major,
            "spark",
            CHART,
            "--set=jobNamespace=",
            own=own,
            status=1 if "--strict" in own else 2,
        )
        assert done.stdout == ""
        assert cause in done.stderr
    assert list(tmp_path.iterdir()) == []


@each_major
def test_the_hook_edits_are_in_the_release(major, api):
    namespace = api.new_namespace("hooks")
    postrender("helm", "install", CHART, "--generate-name", "-n", namespace, env=with_helm(major))
    name = run(helm(major), "list", "-q", "-n", namespace).stdout.strip()
    hooks = load(run(helm(major), "get", "hooks", name, "-n", namespace).stdout)
    assert name.startswith("cert-jobs-")
    assert {each["kind"]: annotations(each)[HOOK] for each in hooks} == {
        "Job": "pre-delete",
        "ServiceAccount": "pre-install",
        "ClusterRole": "pre-install, pre-upgrade",
        "ClusterRoleBinding": "pre-install, pre-upgrade",
    }
