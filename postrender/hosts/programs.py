"""Runs other programs, never through a shell."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from postrender.errors import HostError


def own_command(module: str = "postrender") -> list[str]:
    """-P keeps the working directory, which may be a stranger's repository, off the import path."""
    return [sys.executable, "-P", "-m", module]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder for one run. Any file error inside the block becomes a clear message."""
    try:
        with tempfile.TemporaryDirectory(
            prefix="postrender-", dir=os.environ.get("TMPDIR") or None
        ) as name:
            yield Path(name).resolve()
    except OSError as error:
        raise HostError(
            f"cannot use {error.filename or 'a temporary file'}: {error.strerror}"
        ) from None


def _start(
    command: Sequence[str], environment: Mapping[str, str] | None, capture: bool
) -> "subprocess.Popen[bytes]":
    pipe, stdin = (subprocess.PIPE, subprocess.DEVNULL) if capture else (None, None)
    try:
        # Descriptors stay open for arguments such as `-f <(...)`.
        return subprocess.Popen(
            command, env=environment, stdin=stdin, stdout=pipe, stderr=pipe, close_fds=False
        )
    except (OSError, ValueError) as error:
        raise HostError(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from None


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, *, capture: bool = True
) -> "subprocess.CompletedProcess[bytes]":
    with _start(command, environment, capture) as process:
        try:
            out, errors = process.communicate()
        except BaseException:
            # Helm marks an interrupted release as failed only if it is asked to stop, not killed.
            process.terminate()
            process.communicate()
            raise
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return subprocess.CompletedProcess(command, status, out, errors)


def output(command: Sequence[str], environment: Mapping[str, str] | None = None) -> bytes:
    done = run(command, environment)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise HostError(
            f"{' '.join(command[:2])} failed: {said or f'exit status {done.returncode}'}"
        )
    return done.stdout
