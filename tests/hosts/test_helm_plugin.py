"""The Helm 4 plugin, installed where only Python is."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.checkout import fresh_checkout
from tests.support.manifests import HOOK, annotations, load
from tests.support.programs import CHARTS, helm, program, run, with_helm
from tests.support.terminal import on_terminal


@pytest.mark.parametrize("source", ["folder", "git"])
def test_the_installed_plugin_post_renders(source, tmp_path):
    checkout = fresh_checkout(tmp_path / "postrender")
    folder = with_helm(4)["PATH"].partition(os.pathsep)[0]
    bare = {"PATH": os.pathsep.join([folder, str(Path(sys.base_prefix, "bin")), os.defpath])}
    run(
        helm(4),
        "plugin",
        "install",
        *([checkout] if source == "folder" else [f"file://{checkout}", "--verify=false"]),
        env=bare,
    )
    command = [
        helm(4),
        "template",
        "spark",
        CHARTS / "cert-jobs",
        "-n",
        "ns",
        "--post-renderer",
        "postrender",
    ]

    output = run(*command, env=bare).stdout
    assert sorted(
        annotations(each).get(HOOK, "") for each in load(output) if each["kind"] == "Job"
    ) == ["", "pre-delete"]
    assert output.count("# Source: cert-jobs/templates/deployment.yaml") == 2

    report = tmp_path / "report.json"
    assert "fail-on-error-refused" in on_terminal(*command, "--set=jobNamespace=", env=bare)
    failing = [f"--post-renderer-args={word}" for word in ("--skip=oops", f"--report={report}")]
    assert "unknown name 'oops'" in on_terminal(*command, *failing, env=bare, status=1)
    assert "oops" in json.loads(report.read_text())["error"]

    release = {"name": "spark", "chart": str(CHARTS / "empty-secret"), "postRenderer": "postrender"}
    (tmp_path / "helmfile.yaml").write_text(f"releases:\n  - {json.dumps(release)}\n")
    helmfile = run(program("helmfile"), "template", cwd=tmp_path, env=bare)
    assert "-webhook-fail-on-error=true" in helmfile.stdout
