"""Temporary files, folders and helper processes that do not outlive postrender, even on SIGKILL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from postrender.errors import HostError

if TYPE_CHECKING:
    from pathlib import Path

_SYSTEM_TMPDIR = "/tmp"


def _tmpdir() -> str:
    """The folder for temporary files: $TMPDIR, or else /tmp."""
    # Left to itself, tempfile could end up in the working directory, with Secrets.
    return os.path.realpath(os.environ.get("TMPDIR") or _SYSTEM_TMPDIR)


def unnamed_file() -> IO[bytes]:
    """An unbuffered file that is in no folder, so the kernel frees it when its holders end."""
    import tempfile

    return tempfile.TemporaryFile(buffering=0, dir=_tmpdir())


def share(file: IO[bytes]) -> str:
    """Lets the programs that postrender starts inherit a file, and returns their path to it."""
    os.set_inheritable(file.fileno(), True)
    return f"/dev/fd/{file.fileno()}"


@contextmanager
def if_killed(script: str, argument: str) -> Iterator[None]:
    """Has a shell run `script`, with `argument` as $1, if postrender dies inside the block.

    The shell waits for a pipe to close. It has a session of its own, so that a signal to
    postrender's whole process group spares it.
    """
    import subprocess

    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _; {script}", "postrender-clean-up", argument],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


@contextmanager
def folder(*, listable: bool = False) -> Iterator["Path"]:
    """A private folder for one run. Any file error inside the block becomes a clear message.

    The path of a `listable` folder can stand in a list such as PATH, and in a file pattern.
    """
    import shutil
    import tempfile
    from pathlib import Path

    parent = _tmpdir()
    if listable and not set(parent).isdisjoint(":*?[\\"):
        parent = _SYSTEM_TMPDIR
    try:
        with (
            tempfile.TemporaryDirectory(prefix="postrender-", dir=parent) as name,
            if_killed('command -p rm -rf -- "$1"', name),
        ):
            try:
                yield Path(name)
            finally:
                # While the shell still watches, since this can take a moment.
                shutil.rmtree(name, ignore_errors=True)
    except OSError as error:
        raise HostError(
            f"cannot use {error.filename or f'a temporary file in {parent}'}: {error.strerror}"
        ) from None
