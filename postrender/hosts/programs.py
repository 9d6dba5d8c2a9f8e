"""Runs other programs, never through a shell."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from threading import Thread

from postrender.errors import HostError

_DRAIN_SECONDS = 2


def postrender_command(module: str = "postrender") -> list[str]:
    """The command that starts postrender again, with the same Python.

    -P keeps the working directory, which may be a stranger's repository, off the import path.
    """
    return [sys.executable, "-P", "-m", module]


def start(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    *,
    capture: bool = True,
    has_input: bool = False,
    executable: str | None = None,
    stderr: int | None = None,
) -> "subprocess.Popen[bytes]":
    """Starts a program. With `capture` its output goes to pipes, and not to the terminal.

    Its stdin is a pipe with `has_input`, or else /dev/null with `capture`. `stderr` is a
    descriptor, used only without `capture`. With `executable`, the command's first word is only the
    name that the program sees.
    """
    pipe, stdin = (subprocess.PIPE, subprocess.DEVNULL) if capture else (None, None)
    try:
        return subprocess.Popen(
            command,
            executable=executable,
            env=environment,
            stdin=subprocess.PIPE if has_input else stdin,
            stdout=pipe,
            stderr=pipe or stderr,
            # Descriptors stay open for arguments such as `-f <(...)`.
            close_fds=False,
        )
    except (OSError, ValueError) as error:
        raise HostError(
            f"cannot run {executable or command[0]}: {getattr(error, 'strerror', error)}"
        ) from None


@contextmanager
def copying_stderr(seen: bytearray) -> Iterator[int]:
    """A descriptor for a program's stderr. What arrives goes on to ours, and into `seen`."""
    source, descriptor = os.pipe()

    def copy() -> None:
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(65536):
                seen.extend(chunk)
                with suppress(OSError), open(2, "wb", closefd=False) as our_stderr:
                    our_stderr.write(chunk)

    copier = Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield descriptor
    finally:
        os.close(descriptor)
        # The program's own children may hold the pipe open for long after it has gone.
        copier.join(_DRAIN_SECONDS)


def finish(
    process: "subprocess.Popen[bytes]", stdin: bytes | None = None
) -> "subprocess.CompletedProcess[bytes]":
    """Waits for a program to end. If postrender is interrupted, it stops the program first."""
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
    """Runs a program that has to succeed, and returns its stdout."""
    return checked(run(command, environment), " ".join(command[:2]))


def checked(done: "subprocess.CompletedProcess[bytes]", name: str) -> bytes:
    """The output of a program that has to succeed."""
    if done.returncode:
        message = " ".join(done.stderr.decode(errors="replace").split())
        raise HostError(f"{name} failed: {message or f'exit status {done.returncode}'}")
    return done.stdout
