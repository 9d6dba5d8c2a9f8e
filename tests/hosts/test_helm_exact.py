"""`postrender helm` gives the objects that plain Helm gives, apart from the reported edits."""

import json
import shutil

import pytest

import postrender as api
from postrender.config.merge import Overrides, merge
from postrender.engine.rendering import render_stream
from postrender.hosts.helm import hook_split
from postrender.hosts.helm.relay import Wiring
from tests.hosts.test_helm import CHART, FLAG, assert_fixed, each_major, template
from tests.support.manifests import container, dump, load, sample
from tests.support.programs import helm, postrender, run, with_helm

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def chart(folder, files, **metadata):
    """Writes a chart with these files, and returns its folder."""
    own = {"apiVersion": "v2", "name": "own", "version": "1.0.0", **metadata}
    return write(folder, {"Chart.yaml": own, **files})


def with_hooks(folder, files):
    """A copy of the sample chart that has hooks, with these files added."""
    return write(shutil.copytree(CHART, folder), files)


def objects(output):
    """The objects of a render, in a form that ignores their order and layout."""
    return sorted(json.dumps(each, sort_keys=True) for each in load(output) if each)


def without_final_newlines(listed):
    return [each.replace('\\n"', '"') for each in listed]


def assert_as_the_pipe(major, *arguments):
    """Asserts that `postrender helm template` gives the objects of `helm template | postrender`."""
    plain = run(helm(major), "template", *arguments, "-n", "ns").stdout
    output = template(major, *arguments, "-n", "ns").stdout
    ours, piped = objects(output), objects(api.render(plain, namespace="ns", hooks="helm").output)
    if major == 4:
        # With any post-renderer, it drops the newline of a block scalar that ends a document.
        ours, piped = without_final_newlines(ours), without_final_newlines(piped)
    assert ours == piped
    return output


@each_major
@pytest.mark.parametrize("packed", [False, True])
def test_two_versions_of_one_subchart(major, packed, tmp_path):
    versions = {"old": "1.0.0", "new": "2.0.0"}
    dependencies = [{"name": "own", "version": v, "alias": alias} for alias, v in versions.items()]
    parent = chart(tmp_path / "parent", {}, name="parent", dependencies=dependencies)
    shutil.copytree(CHART, parent / "charts/cert-jobs")
    for alias, version in versions.items():
        files = {"templates/map.yaml": MAP % f"'{alias}-{{{{ .Chart.Version }}}}'"}
        folder = chart((tmp_path if packed else parent / "charts") / alias, files, version=version)
        if packed:
            run(helm(major), "package", folder, "-d", parent / "charts")
    output = assert_as_the_pipe(major, "spark", parent)
    assert_fixed(output)
    assert "old-1.0.0" in output and "new-2.0.0" in output


def test_the_copy_has_the_files_that_helm_loads(tmp_path):
    listing = '{{ range $name, $_ := .Files.Glob "files/**" }}{{ $name }} {{ end }}'
    files = {
        ".helmignore": "notes/\n*.bak\n/files/deep/skipped\n",
        "templates/map.yaml": MAP % "map" + f"data:\n  files: {listing}\n",
        **dict.fromkeys(["files/a", "files/a.bak", "files/notes/b", "files/deep/skipped/c"], ""),
    }
    folder = with_hooks(tmp_path / "chart", files)
    (folder / "files/linked").symlink_to(write(tmp_path / "outside", {"d": ""}))
    assert "files: files/a files/linked/d" in assert_as_the_pipe(3, "spark", folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MAP % "'{{ randAlpha 20 | lower }}'", "lacks ConfigMap/"),
        (
            '{{ if include (print .Template.BasePath "/jobs.yaml") . | contains "delete, pre-" }}\n'
            + MAP % "hook, annotations: {helm.sh/hook: test}"
            + "{{ end }}",
            "lacks a hook of cert-jobs/templates/varies.yaml",
        ),
    ],
)
def test_helm_3_stops_when_the_copy_renders_other_objects(text, cause, tmp_path):
    folder = with_hooks(tmp_path / "chart", {"templates/varies.yaml": text})
    done = template(3, "spark", folder, "-n", "ns", status=2)
    assert done.stdout == ""
    assert cause in done.stderr


def test_random_names_that_put_nothing_at_risk(tmp_path):
    name = "'{{ randAlpha 20 | lower }}'"
    hook = {"templates/test.yaml": MAP % f"{name}, annotations: {{helm.sh/hook: test}}"}
    assert_fixed(template(3, "spark", with_hooks(tmp_path / "a", hook), "-n", "ns").stdout)
    no_hooks = chart(tmp_path / "b", {"templates/map.yaml": MAP % name})
    assert len(objects(template(3, "spark", no_hooks).stdout)) == 1


@each_major
def test_charts_that_render_nothing(major, api, tmp_path):
    off = {"templates/map.yaml": "{{ if .Values.on }}\n" + MAP % "map" + "{{ end }}"}
    assert objects(template(major, "s", chart(tmp_path / "empty", off)).stdout) == []
    crds = chart(tmp_path / "crds", {"crds/both.yaml": MAP % "a" + "---\n" + MAP % "b"})
    assert objects(template(major, "s", crds).stdout) == []
    assert len(objects(assert_as_the_pipe(major, "s", crds, "--include-crds"))) == 2
    install = ["install", "s", tmp_path / "empty", "-n", api.new_namespace("empty")]
    assert "STATUS: deployed" in postrender("helm", *install, env=with_helm(major)).stdout


@each_major
def test_flags_wherever_helm_takes_them(major, tmp_path):
    write(tmp_path, {"env.yaml": "replicas: 7", "upgrade": "replicas: 7"})
    for words in (
        ["-f", "upgrade", "template", "s", CHART, "-v", "6"],
        ["-fenv.yaml", "--debug", "-qn", "ns", "--timeout", "1m", "template", "s", CHART],
        ["--", "--set", "replicas=7", "template", "--description", "install", "s", CHART],
    ):
        output = postrender("helm", *words, cwd=tmp_path, env=with_helm(major)).stdout
        assert_fixed(output)
        assert "replicas: 7" in output
    assert "needs a value" in template(major, "s", CHART, "-f", status=2).stderr
    assert template(major, "-h").stdout == run(helm(major), "template", "-h").stdout


@pytest.mark.parametrize("flag", ["--dry-run=", "--dry-run=none"])
def test_helm_3s_search_for_hooks_is_always_a_dry_run(flag, api):
    target = ["s", CHART, "-n", api.new_namespace("dry"), "--no-hooks"]
    done = postrender("helm", "upgrade", "-i", *target, flag, env=with_helm(3))
    assert "REVISION: 1" in done.stdout
    done = postrender("helm", "upgrade", *target, "--dry-run", "--hide-secret", env=with_helm(3))
    assert FLAG in done.stdout and "pending-upgrade" in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        ["--set", "fail-on-error.enabled=false"],
        ["--set-string=a=b,cert-hooks.jobs=x"],
        ["--option", "fail-on-error.select=pods"],
    ],
)
def test_a_rules_option_among_helms_flags(words):
    done = template(4, "s", CHART, *words, status=2)
    assert done.stdout == ""
    assert "POSTRENDER_SET" in done.stderr


@pytest.mark.parametrize("kind", ["PersistentVolume", "Service"])
def test_helm_4_is_named_for_the_anchor_that_it_loses(kind, tmp_path):
    items = "".join(
        f"- apiVersion: v1\n  kind: {kind}\n  metadata:\n    name: {name}\n    labels: {data}\n"
        for name, data in (("a", "&shared {k: v}"), ("b", "*shared"))
    )
    folder = chart(
        tmp_path, {"templates/list.yaml": f"apiVersion: v1\nkind: List\nitems:\n{items}"}
    )
    assert "Helm 4 splits a List" in template(4, "s", folder, status=2).stderr
    assert_as_the_pipe(3, "s", folder)


@each_major
def test_the_users_own_post_renderer_runs_first(major, tmp_path, monkeypatch):
    manifest = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": "mine",
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {
            "platformCommand": [
                {"os": "plan9", "command": "false"},
                {"command": "sh", "args": ["${HELM_PLUGIN_DIR}/run"]},
            ]
        },
    }
    plugin = write(tmp_path / "mine", {"plugin.yaml": manifest, "run": '#!/bin/sh\nexec sed "$@"'})
    (plugin / "run").chmod(0o700)
    if major == 4:
        monkeypatch.setenv("HELM_PLUGINS", str(tmp_path))
    given = ["s", CHART, "--post-renderer", plugin / "run" if major == 3 else "mine"]
    # The rules see its result: they build on the name that it gives.
    output = assert_as_the_pipe(major, *given, "--post-renderer-args=s/s-webhook-config/mine/")
    assert "mine-ns" in output
    for argument, cause in (("d", "printed nothing"), ("--oops", "failed: sed")):
        done = template(major, *given, f"--post-renderer-args={argument}", status=2)
        assert done.stdout == ""
        assert cause in done.stderr
    assert "post-renderer none" in template(major, *given[:3], "none", status=2).stderr


def test_an_unchanged_hook_stays_a_hook_when_an_object_is_added_beside_it():
    *others, operator = load(sample("empty-secret"))
    operator["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    operator["spec"]["template"]["metadata"]["annotations"] = {}
    container(operator)["args"] += ["-webhook-fail-on-error", "-webhook-namespace-selector=a=b"]
    overrides = Overrides(only=["fail-on-error"], assignments=[("fail-on-error.own", True)])
    settings = merge(overrides, None)
    wiring = Wiring(settings, lambda same: same, lambda stream: render_stream(stream, settings))
    hook = hook_split.HelmDocument("operator.yaml", dump(operator).removeprefix("---\n"))

    result = hook_split.render(dump(*others).encode(), [hook], wiring)
    assert [load(text) for text in result.hooks] == [[operator]]
    kinds = [each["kind"] for each in load(result.manifest.decode())]
    assert kinds == [*(each["kind"] for each in others), "MutatingWebhookConfiguration"]
