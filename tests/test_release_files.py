"""The files of a release: Argo CD's component and values, the lock files and the workflows."""

import re
import shutil
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT, SAMPLES, postrender, program, run, script

COMPONENT = ROOT / "deploy/argocd"
SAMPLE = SAMPLES / "argocd-install"
BRIDGE_KEY = "resource.customizations.ignoreDifferences.all"
VERSION = re.search(r'"(.*)"', (ROOT / "postrender/version.py").read_text())[1]


def build(folder):
    """The data of argocd-cm, and the repo server's pod spec."""
    config_map, deployment = yaml.safe_load_all(run(program("kustomize"), "build", folder).stdout)
    return config_map["data"], deployment["spec"]["template"]["spec"]


def install(folder, data=None, env=(), **kustomization):
    """A user's folder with the component, `data` in argocd-cm, and `env` on the repo server."""
    config_map, deployment = yaml.safe_load_all((SAMPLE / "argo-cd-stand-in.yaml").read_text())
    del config_map["data"]
    if data:
        config_map["data"] = data
    if env:
        deployment["spec"]["template"]["spec"]["containers"][0]["env"] = env
    for each in (config_map, deployment):
        each["metadata"]["namespace"] = "argocd"
    shutil.copytree(COMPONENT, folder / "postrender")
    (folder / "argo-cd.yaml").write_text(yaml.safe_dump_all([config_map, deployment]))
    kustomization |= {"resources": ["argo-cd.yaml"], "components": ["postrender"]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return folder


def printed_settings():
    bridge = yaml.safe_load(postrender("argocd", "bridge").stdout)
    health = yaml.safe_load(postrender("argocd", "health", "--edited-only").stdout)
    return bridge["data"] | health["data"]


def test_the_generated_files_are_not_stale(tmp_path):
    run(sys.executable, ROOT / "scripts/generate_argocd_setup.py", tmp_path)
    fresh = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert len(fresh) == 4
    stored = {name: (COMPONENT / name).read_text() for name in fresh}
    assert stored == fresh, "run `make argocd-setup`"


def test_the_sample_sets_up_everything():
    settings, pod = build(SAMPLE)
    assert settings == {"timeout.reconciliation": "180s"} | printed_settings()
    containers = pod["initContainers"] + pod["containers"]
    assert [(each["name"], each["image"]) for each in containers] == [
        ("postrender-copy", f"registry.example/team/postrender-archive:{VERSION}"),
        ("argocd-repo-server", "quay.io/argoproj/argocd:v3.5.1"),
        ("postrender", f"registry.example/team/postrender:{VERSION}"),
    ]
    mounted = {mount["name"] for each in containers for mount in each["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]}


def test_the_chart_values_do_what_the_component_does(tmp_path):
    settings, pod = build(install(tmp_path))
    server, sidecar = pod["containers"]

    def ours(entries):
        added = [entry for entry in entries if entry["name"].startswith("postrender")]
        return sorted(added, key=lambda entry: entry["name"])

    assert yaml.safe_load((COMPONENT / "chart-values.yaml").read_text()) == {
        "configs": {"cm": settings},
        "repoServer": {
            "initContainers": pod["initContainers"],
            "extraContainers": [sidecar],
            "env": server["env"],
            "volumeMounts": ours(server["volumeMounts"]),
            "volumes": ours(pod["volumes"]),
        },
    }


@pytest.mark.parametrize(
    "key",
    [
        BRIDGE_KEY,
        "resource.customizations.health.admissionregistration.k8s.io_MutatingWebhookConfiguration",
    ],
)
def test_the_component_overwrites_no_setting(key, tmp_path):
    refused = run(program("kustomize"), "build", install(tmp_path, {key: "mine"}), status=1)
    assert f"testing value /data/{key} failed" in refused.stderr


def test_the_component_replaces_no_path(tmp_path):
    env = [{"name": "HELM_SECRETS_BACKEND", "value": "sops"}, {"name": "PATH", "value": "/mine"}]
    refused = run(program("kustomize"), "build", install(tmp_path, env=env), status=1)
    assert "testing value /spec/template/spec/containers/0/env/0 failed" in refused.stderr


def test_a_users_own_patches_win_and_reach_the_repo_server(tmp_path):
    setting = [{"op": "add", "path": f"/data/{BRIDGE_KEY}", "value": "mine"}]
    arguments = [{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["a"]}]
    patches = [
        {"target": {"kind": "ConfigMap"}, "patch": yaml.safe_dump(setting)},
        {"target": {"kind": "Deployment"}, "patch": yaml.safe_dump(arguments)},
    ]
    settings, pod = build(install(tmp_path, patches=patches))
    assert settings[BRIDGE_KEY] == "mine"
    assert {each["name"]: each.get("args") for each in pod["containers"]} == {
        "argocd-repo-server": ["a"],
        "postrender": None,
    }


def test_the_version_is_the_same_everywhere():
    files = [*COMPONENT.glob("*.yaml"), *ROOT.glob("docs/*.md"), ROOT / "README.md"]
    tag = r"/postrender(?:-archive)?:(\d[\d.]*\d)"
    assert {found for file in files for found in re.findall(tag, file.read_text())} == {VERSION}
    assert yaml.safe_load((ROOT / "plugin.yaml").read_text())["version"] == VERSION


def test_the_lock_files_pin_each_dependency_and_name_no_registry():
    locked = "".join(path.read_text() for path in ROOT.glob("deploy/requirements/*.txt"))
    assert "://" not in locked and "-url" not in locked
    pins = re.findall(r"^(\S+)==(\S+).*\n +--hash=", locked, re.MULTILINE)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for line in project["project"]["dependencies"] + project["build-system"]["requires"]:
        wanted = Requirement(line)
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions, f"{line}: run `make lock`"
        assert all(version in wanted.specifier for version in versions), f"{line}: run `make lock`"


def test_make_passes_its_settings_to_the_builder(tmp_path):
    builder = script(tmp_path / "builder", 'echo "$@"')
    settings = (f"BUILDER={builder}", "REGISTRY=r.example/a", "ARGOCD_IMAGE=r.example/argocd:1")
    done = run(program("make"), "-s", "images", "push", *settings, cwd=ROOT)
    archive, sidecar = (f"r.example/a/postrender{end}:{VERSION}" for end in ("-archive", ""))
    assert done.stdout.splitlines() == [
        f"build --file deploy/archive/Dockerfile --tag {archive} .",
        f"build --file deploy/argocd/Dockerfile --tag {sidecar} "
        "--build-arg ARGOCD_IMAGE=r.example/argocd:1 .",
        f"Built {archive} and {sidecar}",
        f"push {archive}",
        f"push {sidecar}",
    ]


def test_the_workflows_pass_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yaml"))
    assert [path.stem for path in workflows] == ["ci", "release"]
    assert not run(program("actionlint"), *workflows, cwd=ROOT).stdout
