"""postrender-helm in place of Helm, and Helm plugins that call Helm themselves."""

import json
import os
import shutil
from functools import partial

import pytest

from tests.hosts.test_helm import CHART, FLAG, assert_fixed, each_major
from tests.hosts.test_helm_exact import objects, write
from tests.support.programs import (
    SAMPLES,
    helm,
    install_plugin,
    postrender,
    program,
    run,
    script,
    with_helm,
)

TEMPLATE = ("template", "s", CHART, "-n", "ns")


def drop_in(*arguments, **options):
    return run(program("postrender-helm"), *arguments, **options)


@each_major
def test_options_come_from_variables_and_flags_are_helms(major, tmp_path):
    report = tmp_path / "report.json"
    own = {"POSTRENDER_SKIP": "fail-on-error", "POSTRENDER_REPORT": str(report)}
    output = drop_in("--set", "replicas=7", *TEMPLATE, env=with_helm(major) | own).stdout
    assert "replicas: 7" in output and FLAG not in output
    assert "cert-hooks" in {each["rule"] for each in json.loads(report.read_text())["changes"]}


@each_major
def test_other_commands_pass_through_whatever_the_options(major):
    for words in (["version"], ["--help"], ["-n", "template", "env", "HELM_NAMESPACE"], ["get"]):
        ours = drop_in(*words, env=with_helm(major) | {"POSTRENDER_SKIP": "oops"}, status=None)
        plain = run(helm(major), *words, status=ours.returncode)
        assert ours.stdout == plain.stdout
        assert ours.stderr == plain.stderr


def test_it_never_finds_itself(tmp_path):
    link, copy, wrapper = (tmp_path / name / "helm" for name in ("link", "copy", "wrapper"))
    script(wrapper, f'exec {program("postrender-helm")} "$@"')
    link.parent.mkdir()
    link.symlink_to(program("postrender-helm"))
    copy.parent.mkdir()
    shutil.copy(link, copy)
    stand_ins = os.pathsep.join(str(each.parent) for each in (link, copy, wrapper))
    variables = {"PATH": stand_ins + os.pathsep + with_helm(3)["PATH"], "HELM_BIN": "helm"}
    assert_fixed(run(link, *TEMPLATE, env=variables).stdout)
    assert run(wrapper, "version", "--short", env=variables).stdout.startswith("v3")
    assert "not on PATH" in run(copy, "list", env={"PATH": stand_ins}, status=2).stderr


@each_major
def test_helmfile_gets_the_edits(major):
    sample = SAMPLES / "helmfile/helmfile.yaml"
    assert_fixed(run(program("helmfile"), "-f", sample, "template", env=with_helm(major)).stdout)


@each_major
def test_helmfile_shows_warnings_and_treats_each_release_by_itself(major, api, tmp_path):
    home = api.new_namespace("helmfile")
    names = [f"{name}-{home}" for name in ("one", "two")]
    chart = str(SAMPLES / "charts/empty-secret")
    everywhere = {"chart": chart, "namespace": home, "values": [{"jobNamespace": ""}]}
    releases = [{"name": name, **everywhere} for name in names]
    own = {
        f"{home}/{name}": {"rules": {"fail-on-error": {"select": select}}}
        for name, select in zip(names, ("namespaces", "pods"), strict=True)
    }
    write(
        tmp_path,
        {
            "helmfile.yaml": f"helmBinary: postrender-helm\nreleases: {json.dumps(releases)}",
            "c.yaml": {"releases": own},
        },
    )
    variables = with_helm(major) | {
        "POSTRENDER_CONFIG": str(tmp_path / "c.yaml"),
        "POSTRENDER_REPORT": str(tmp_path / "{namespace}/{release}.json"),
    }
    helmfile = partial(run, program("helmfile"), cwd=tmp_path, env=variables)
    output = helmfile("template").stdout
    assert output.count("# warning [fail-on-error-refused]") == 1
    assert output.count("kind: ValidatingAdmissionPolicy\n") == 1
    assert objects(output)
    reports = [(tmp_path / home / f"{name}.json").read_text() for name in names]
    assert ["fail-on-error-refused" in each for each in reports] == [True, False]
    synced = helmfile("sync")
    assert "warning [fail-on-error-refused]" in synced.stdout + synced.stderr
    assert "rejected, not started incomplete" in synced.stdout + synced.stderr
    helmfile("destroy")


@each_major
def test_kustomize_gets_the_edits_through_helm_command(major, tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/cert-jobs")
    charts = [{"name": "cert-jobs", "releaseName": "s", "namespace": "ns"}]
    write(tmp_path, {"kustomization.yaml": {"helmCharts": charts}})
    build = [program("kustomize"), "build", tmp_path, "--enable-helm"]
    variables = with_helm(major) | {"POSTRENDER_HOOKS": "inert"}
    output = run(*build, "--helm-command=postrender-helm", env=variables).stdout
    piped = postrender("-n", "ns", stdin=run(*build, env=variables).stdout, env=variables).stdout
    assert FLAG in output
    assert objects(output) == objects(piped)


@each_major
@pytest.mark.parametrize("called", ['"$HELM_BIN"', "helm"])
def test_a_wrapper_plugin_gets_the_edits(major, called, tmp_path):
    install_plugin(
        "wrap", f'{called} version >&2 && exec {called} "$@" --set replicas=7 2>/dev/null'
    )
    # As a version manager has it.
    shim = {"HELM_BIN": str(script(tmp_path / "shim", f'exec {helm(major)} "$@"'))}
    done = postrender("helm", "--skip=fail-on-error", "wrap", *TEMPLATE, env=shim)
    assert all(part in done.stdout for part in ("replicas: 7", "webhook-config-ns"))
    assert FLAG not in done.stdout
    assert "cert-hooks: " in done.stderr


def test_failures_and_other_work_of_a_plugin():
    install_plugin("wrap", 'exec "$HELM_BIN" "$@" 2>/dev/null')
    install_plugin("own", f'exec {helm(4)} "$@"')
    install_plugin("idle", 'echo "$@"; exit 3')
    variables = with_helm(4)
    done = drop_in("wrap", *TEMPLATE, "--set=self-heal.enabled=true", env=variables, status=2)
    assert done.stdout == ""
    assert "POSTRENDER_SET" in done.stderr
    assert "postrender changed nothing" in drop_in("own", *TEMPLATE, env=variables).stderr
    assert drop_in("idle", "a b", env=variables, status=3).stdout == "a b\n"


def test_the_exit_status_of_a_diff(api, tmp_path):
    """helm-diff renders with `template`, and exits 2 for changes and 1 for a failure."""
    install_plugin("diff", 'shift; "$HELM_BIN" template "$@" || exit 1; exit 2')
    report = tmp_path / "report.json"
    variables = with_helm(3) | {"POSTRENDER_REPORT": str(report), "POSTRENDER_HOOKS": "inert"}
    assert_fixed(drop_in("diff", "upgrade", "s", CHART, env=variables, status=2).stdout)
    assert not json.loads(report.read_text()).get("error")
    drop_in("diff", "upgrade", "s", CHART, "--post-renderer=none", env=variables, status=1)
    assert "post-renderer none" in json.loads(report.read_text())["error"]
