"""`postrender helm` with an odd or full TMPDIR, a signal, and a Helm that fails."""

import json
import os
import resource
import signal
import socket
import subprocess

import pytest

from tests.hosts.test_helm import CHART, assert_fixed, each_major, template
from tests.support.control_plane import eventually
from tests.support.programs import install_plugin, program, with_helm


@each_major
def test_a_tmpdir_with_shell_characters_works_and_is_left_empty(major, tmp_path, monkeypatch):
    scratch = tmp_path / "a:b $HOME [c]"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert_fixed(template(major, "s", CHART, cwd=tmp_path).stdout)
    assert list(tmp_path.rglob("*")) == [scratch]


@each_major
def test_a_tmpdir_that_takes_nothing(major, tmp_path, monkeypatch):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    # Coverage could not write its own file either.
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
    for scratch, limit in ((tmp_path, no_room), (tmp_path / "missing", None)):
        monkeypatch.setenv("TMPDIR", str(scratch))
        done = template(major, "s", CHART, cwd=tmp_path, preexec_fn=limit, status=2)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1
        assert str(scratch) in done.stderr
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("major", "number", "before"),
    [(3, signal.SIGTERM, []), (4, signal.SIGINT, []), (4, signal.SIGTERM, ["wrap"])],
)
def test_a_signal_stops_helm_and_leaves_nothing(major, number, before, tmp_path_factory):
    install_plugin("wrap", '"$HELM_BIN" "$@"')
    scratch = tmp_path_factory.mktemp("scratch")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/chart.tgz"
        with subprocess.Popen(
            [program("postrender"), "helm", *before, "template", "s", url],
            env=os.environ | with_helm(major) | {"TMPDIR": str(scratch)},
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as process:
            download, _ = server.accept()
            assert download.recv(3) == b"GET"
            assert list(scratch.iterdir())
            process.send_signal(number)
            assert process.wait(60) == 128 + number
    with download:
        # Only Helm's end closes the connection.
        download.settimeout(60)
        assert download.makefile("rb").read().endswith(b"\r\n\r\n")
    eventually(lambda: list(scratch.iterdir()), [])


@each_major
def test_the_report_is_written_when_helm_fails(major, tmp_path):
    report = tmp_path / "report.json"
    template(major, "s", tmp_path / "none", own=["--report", report], status=1)
    assert json.loads(report.read_text())["error"] == "Helm exited with 1"
