"""Finds and runs the real programs."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
CHARTS = SAMPLES / "charts"
TEST_CHARTS = ROOT / "tests/charts"
SEARCH_PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/main/bin"), os.environ["PATH"]]
)


def isolated_variables(home):
    """An environment that has none of the developer's clusters, Helm plugins or settings."""
    # Compiling postrender anew for each command would take longer than running it.
    unset = ("HELM_", "POSTRENDER_", "ARGOCD_", "KUSTOMIZE_", "KUBE", "PYTHONDONTWRITEBYTECODE")
    folders = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(unset)},
        **{name: str(home / name.lower()) for name in folders},
        **{n: "127.0.0.1,localhost," + os.environ.get(n, "") for n in ("no_proxy", "NO_PROXY")},
        "KUSTOMIZE_PLUGIN_HOME": str(home / "kustomize"),
        "KUBECONFIG": str(home / "no-cluster"),
        "PATH": SEARCH_PATH,
        # Helm and kubectl spend a quarter of their short lives collecting garbage.
        "GOGC": "400",
    }


def missing(name):
    """Skips the test for want of this program, or fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def program(name):
    """The path of a program that the test needs."""
    return shutil.which(name, path=SEARCH_PATH) or missing(name)


@cache
def helm(major):
    """The path of Helm 3 or Helm 4."""
    for name in (str(ROOT / ".tools/helm3/bin/helm"), "helm", "helm3", "helm4"):
        path = shutil.which(name, path=SEARCH_PATH)
        if path and run(path, "version", "--short").stdout.startswith(f"v{major}."):
            return path
    return missing(f"Helm {major}")


def run(*command, stdin="", env=None, status=0, **options):
    """Runs a command, and asserts that it exits with `status`. None accepts any."""
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        encoding=None if isinstance(stdin, bytes) else "utf-8",
        env={**os.environ, **(env or {})},
        # Without a terminal, so that no message lands on the developer's.
        start_new_session=True,
        timeout=240,
        **options,
    )
    assert status in (None, done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def postrender(*arguments, **options):
    return run(program("postrender"), *arguments, **options)


def with_helm(major):
    """Environment variables under which `helm` is that major version."""
    folder = Path(os.environ["HELM_CACHE_HOME"], f"bin{major}")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "helm").exists():
        (folder / "helm").symlink_to(helm(major))
    return {"PATH": f"{folder}{os.pathsep}{SEARCH_PATH}"}


def script(path, body):
    """Writes an executable shell script, and returns its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return path


def install_plugin(name, body):
    """Installs a Helm plugin that runs this shell text, for Helm 3 and 4 alike."""
    folder = script(Path(os.environ["HELM_DATA_HOME"], "plugins", name, "run"), body).parent
    manifest = {"name": name, "version": "1.0.0", "command": "$HELM_PLUGIN_DIR/run"}
    (folder / "plugin.yaml").write_text(json.dumps(manifest))
