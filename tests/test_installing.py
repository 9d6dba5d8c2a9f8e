"""Each way to install runs the main job from outside the checkout, with schema and profiles."""

import os
import sys

import pytest

from tests.support.checkout import fresh_checkout
from tests.support.manifests import sample
from tests.support.programs import SAMPLES, program, run, with_helm


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return fresh_checkout(tmp_path_factory.mktemp("source") / "postrender")


@pytest.fixture(scope="module")
def wheel(checkout):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", checkout.parent, checkout)
    return next(checkout.parent.glob("*.whl"))


def assert_works(*command, folder, env=None):
    done = run(
        *command, "-c", SAMPLES / "postrender.yaml", stdin=sample("cert-jobs"), cwd=folder, env=env
    )
    assert "-webhook-fail-on-error=true" in done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_with_pip_works(source, wheel, checkout, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        wheel if source == "wheel" else f"git+file://{checkout}",
    )
    assert_works(tmp_path / "env/bin/postrender", folder=tmp_path)
    chart = SAMPLES / "charts/cert-jobs"
    drop_in = run(tmp_path / "env/bin/postrender-helm", "template", "s", chart, env=with_helm(4))
    assert "-webhook-fail-on-error=true" in drop_in.stdout
    assert list(tmp_path.glob("env/lib/*/site-packages/postrender/py.typed"))
    # doctor needs no extra.
    run(python, "-c", "import cryptography.x509", cwd=tmp_path)
    assert "--no-probe" in run(tmp_path / "env/bin/postrender", "doctor", "--help").stdout


def test_an_install_with_pipx_works(wheel, tmp_path):
    own = {f"PIPX_{name}": str(tmp_path / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run(program("pipx"), "install", wheel, env=own | {"UV_SYSTEM_CERTS": "true"})
    assert_works(tmp_path / "BIN_DIR/postrender", folder=tmp_path)


def test_a_run_with_uvx_works(wheel, tmp_path):
    # uv does not read pip's settings, which may name a mirror.
    stored = run(sys.executable, "-m", "pip", "config", "get", "global.index-url", status=None)
    index = os.environ.get("PIP_INDEX_URL") or stored.stdout.strip()
    own = {"UV_CACHE_DIR": str(tmp_path / "cache"), "UV_SYSTEM_CERTS": "true"} | (
        {"UV_DEFAULT_INDEX": index} if index else {}
    )
    assert_works(
        program("uvx"),
        "--python",
        sys.executable,
        "--from",
        wheel,
        "postrender",
        folder=tmp_path,
        env=own,
    )
