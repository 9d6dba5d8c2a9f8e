"""The archive of `make dist`, run with an empty environment, as in Argo CD's image."""

import os
import subprocess
import sys

from tests.support.argocd import probe_chart, write
from tests.support.manifests import load
from tests.support.programs import CHARTS, ROOT, SAMPLES, helm, postrender, program, run, with_helm


def bare(*command, path=(), **options):
    """The output of a command that runs with no environment variable but PATH."""
    variables = [f"PATH={os.pathsep.join(map(str, path))}"] if path else []
    return run(program("env"), "-i", *variables, *command, **options).stdout


def folder_of(parent, **programs):
    """A folder of links to these programs, for a PATH that has no Python."""
    parent.mkdir()
    for name, target in programs.items():
        (parent / name).symlink_to(target)
    return parent


def test_the_archive_needs_no_python(tmp_path):
    """One test, so that parallel workers do not each build it."""
    # Not through `run`, whose time limit a loaded machine can exceed.
    subprocess.run([sys.executable, ROOT / "deploy/archive/build.py", tmp_path], check=True)
    run("tar", "-xzf", *tmp_path.glob("*.tar.gz"), "-C", tmp_path)
    home = tmp_path / "postrender"
    render, config = SAMPLES / "renders/cert-jobs.yaml", SAMPLES / "postrender.yaml"
    for arguments in (
        ("-c", config, render),
        ("check", "--format=sarif", SAMPLES / "renders/rendered-config.yaml"),
        ("rules", "--markdown"),
        ("argocd", "health"),
        ("--help",),
    ):
        expected = postrender(*arguments, status=None)
        assert expected.stdout
        assert bare(home / "postrender", *arguments, status=expected.returncode) == expected.stdout

    chart = CHARTS / "cert-jobs"
    template = ("template", chart, "--name-template", "spark", "--namespace", "ns")
    as_helm = folder_of(tmp_path / "as-helm", helm=home / "postrender-helm")
    for major in (3, 4):
        tools = folder_of(
            tmp_path / f"tools{major}",
            helm=helm(major),
            **{name: program(name) for name in ("env", "kustomize")},
        )
        expected = postrender("helm", *template, env=with_helm(major)).stdout
        assert bare("helm", *template, path=[as_helm, tools]) == expected

    native = [home / "argocd", home, tools]
    plain = bare("helm", *template, path=native)
    opted_in = bare("helm", *template, "--set", "postrender.enabled=true", path=native)
    assert opted_in == postrender("--hooks=argocd", "-n", "ns", stdin=plain).stdout != plain

    kustomization = "helmCharts: [{name: probe, releaseName: a, valuesFile: v.yaml}]"
    app = write(tmp_path / "app", {"kustomization.yaml": kustomization, "v.yaml": "a: b"})
    probe_chart(app / "charts/probe")
    generated = bare("postrender", "argocd", "generate", "--enable-helm", path=native, cwd=app)
    assert load(generated)[0]["data"]["values"] == '{"a":"b"}'

    spy = write(tmp_path / "spy", {"helm": '#!/bin/sh\necho "[$LD_LIBRARY_PATH]"'})
    (spy / "helm").chmod(0o755)
    assert bare(home / "postrender-helm", "list", path=[spy]) == "[]\n"
