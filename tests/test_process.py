"""The process under closed streams, full disks, limits and signals."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import postrender as api
from postrender.errors import explaining_system_faults
from tests.support.manifests import sample
from tests.support.programs import CHARTS, postrender, program, run, with_helm
from tests.test_cli import fails

TEXT = sample("cert-jobs")
LARGE = f"---\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: {'x' * 2**20}\n" * 10
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full or ulimit -v")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("postrender | true", "cannot write the output: Broken pipe"),
        ("ulimit -f 100; postrender", "cannot write a temporary file"),
        pytest.param("postrender >/dev/full", "No space left", marks=only_linux),
    ],
)
def test_a_closed_pipe_and_a_full_disk_end_cleanly(command, message, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    # Coverage would meet the file-size limit too, and say so.
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
    done = run("bash", "-o", "pipefail", "-c", command, stdin=LARGE, status=2)
    (line,) = done.stderr.splitlines()
    assert done.stdout == ""
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_an_unusable_temporary_folder():
    assert "TMPDIR" in fails(stdin=LARGE, env={"TMPDIR": "/no/such/folder"})


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_leaves_no_output_and_no_file(number, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with started(number) as process:
        process.stdin.write(LARGE.encode())
        process.stdin.flush()
        process.send_signal(number)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 128 + number
    assert list(tmp_path.iterdir()) == []


def started(number, *arguments, action=signal.SIG_DFL):
    """Whatever the test run itself was told to do with the signal."""
    command = [program("postrender"), *arguments]
    return subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, action), **PIPES)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_stops_helm_and_removes_the_scratch_folder(number, tmp_path, monkeypatch):
    scratch, values = tmp_path / "scratch", tmp_path / "values"
    scratch.mkdir()
    os.mkfifo(values)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("PATH", with_helm(4)["PATH"])
    arguments = ("helm", "template", "spark", CHARTS / "cert-jobs", "-f", values)
    # The pipe opens once it has a reader, who then waits for values that never come.
    with started(number, *arguments) as process, open(values, "wb", buffering=0) as pipe:
        process.send_signal(number)
        assert process.wait(120) == 128 + number
        with pytest.raises(BrokenPipeError):
            pipe.write(b"#")
    assert list(scratch.iterdir()) == []


def test_nohup_still_protects_a_run():
    with started(signal.SIGHUP, action=signal.SIG_IGN) as process:
        process.stdin.write(LARGE.encode())
        process.stdin.flush()
        process.send_signal(signal.SIGHUP)
        assert process.communicate()[0] == LARGE.encode()


def test_messages_for_a_closed_stderr_do_not_land_in_the_manifests():
    text = TEXT + LARGE
    assert run("sh", "-c", "postrender 2>&-", stdin=text).stdout == api.render(text).output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("postrender -q >&-", "cannot write the output: Bad file descriptor"),
        ("postrender diff >&-", "cannot write the output: Bad file descriptor"),
        ("postrender check >&-", "cannot write the output: Bad file descriptor"),
        ("postrender <&-", "standard input is closed"),
    ],
)
def test_a_closed_stream_is_an_error(command, message):
    done = run("sh", "-c", command, stdin=TEXT + LARGE, status=2)
    assert done.stderr == f"postrender: error: {message}\n"


def test_non_blocking_input_is_waited_for():
    source, sink = os.pipe()
    os.set_blocking(source, False)
    with subprocess.Popen([program("postrender"), "-q"], **PIPES | {"stdin": source}) as process:
        os.close(source)
        with open(sink, "w") as pipe:
            # More than a pipe holds, so the reader has started before the pause.
            pipe.write(LARGE)
            pipe.flush()
            time.sleep(0.2)
            pipe.write(TEXT)
        assert process.communicate() == (api.render(LARGE + TEXT).output.encode(), b"")


@only_linux
@pytest.mark.parametrize("flag", ["--help", "--version", "check --help"])
def test_help_into_a_full_disk(flag):
    done = run("sh", "-c", f"postrender {flag} >/dev/full", env={"PYTHONUNBUFFERED": ""}, status=2)
    assert done.stderr == "postrender: error: cannot read or write: No space left on device\n"


@only_linux
def test_running_out_of_memory(tmp_path):
    (tmp_path / "huge").write_text("kind: Thing\nitems:\n- \U0001f600" + "a" * 30_000_000 + "\n")
    command = "ulimit -v 150000; postrender --report report huge"
    done = run("bash", "-c", command, cwd=tmp_path, status=2)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert "out of memory" in done.stderr
    assert "out of memory" in json.loads((tmp_path / "report").read_text())["error"]


@only_linux
@pytest.mark.parametrize(
    "command", ["diff", "check", "check --format=sarif", "check --format=github"]
)
def test_a_file_name_that_is_not_utf8(command, tmp_path):
    file = tmp_path / os.fsdecode(b"caf\xe9.yaml")
    file.write_text(TEXT.replace("# Source", "#"))
    done = postrender(*command.split(), file, status=None)
    assert done.returncode < 2
    assert "caf" in done.stdout
    assert "Traceback" not in done.stderr


def test_a_name_that_cannot_be_written_as_utf8_is_a_clear_error():
    with pytest.raises(api.PostrenderError, match="is not UTF-8"), explaining_system_faults():
        os.fsdecode(b"caf\xe9").encode()


@pytest.mark.parametrize("module", ["postrender.__main__", "postrender.drop_in"])
def test_windows_gets_one_clear_line(module):
    code = f"import sys, {module} as own; sys.platform = 'win32'; own.main()"
    done = run(sys.executable, "-c", code, status=2)
    assert done.stderr == "postrender: error: Windows is not supported; run it in WSL\n"
