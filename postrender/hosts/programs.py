"""Runs other programs, never through a shell."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from postrender.errors import HostError

_SYSTEM_TMPDIR = "/tmp"


def own_command(module: str = "postrender") -> list[str]:
    """-P keeps the working directory, which may be a stranger's repository, off the import path."""
    return [sys.executable, "-P", "-m", module]


@contextmanager
def scratch_folder(*, listable: bool = False) -> Iterator[Path]:
    """A private folder for one run. Any file error inside the block becomes a clear message.

    The path of a `listable` one can stand in a list such as PATH, and in a file pattern.
    """
    # Left to itself, tempfile would end up in the working directory.
    parent = os.path.realpath(os.environ.get("TMPDIR") or _SYSTEM_TMPDIR)
    if listable and not set(parent).isdisjoint(":*?[\\"):
        parent = _SYSTEM_TMPDIR
    try:
        with tempfile.TemporaryDirectory(prefix="postrender-", dir=parent) as name:
            yield Path(name)
    except OSError as error:
        raise HostError(
            f"cannot use {error.filename or f'a temporary file in {parent}'}: {error.strerror}"
        ) from None


def start(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    *,
    capture: bool = True,
    fed: bool = False,
    executable: str | None = None,
) -> "subprocess.Popen[bytes]":
    """With `executable`, the command's first word is only the name that the program sees."""
    pipe, stdin = (subprocess.PIPE, subprocess.DEVNULL) if capture else (None, None)
    try:
        return subprocess.Popen(
            command,
            executable=executable,
            env=environment,
            stdin=subprocess.PIPE if fed else stdin,
            stdout=pipe,
            stderr=pipe,
            # Descriptors stay open for arguments such as `-f <(...)`.
            close_fds=False,
        )
    except (OSError, ValueError) as error:
        raise HostError(
            f"cannot run {executable or command[0]}: {getattr(error, 'strerror', error)}"
        ) from None


def finish(
    process: "subprocess.Popen[bytes]", stdin: bytes | None = None
) -> "subprocess.CompletedProcess[bytes]":
    with process:
        try:
            out, errors = process.communicate(stdin)
        except BaseException:
            # Helm marks an interrupted release as failed only if it is asked to stop, not killed.
            process.terminate()
            # Its own children may hold the pipes open for long after it has gone.
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()
            process.wait()
            raise
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return subprocess.CompletedProcess(process.args, status, out, errors)


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, *, capture: bool = True
) -> "subprocess.CompletedProcess[bytes]":
    return finish(start(command, environment, capture=capture))


def output(command: Sequence[str], environment: Mapping[str, str] | None = None) -> bytes:
    return checked(run(command, environment), " ".join(command[:2]))


def checked(done: "subprocess.CompletedProcess[bytes]", name: str) -> bytes:
    """The output of a program that has to succeed."""
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise HostError(f"{name} failed: {said or f'exit status {done.returncode}'}")
    return done.stdout
