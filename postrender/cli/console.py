"""Standard input and output, and getting a message to a user whose host swallows stderr."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import IO

from postrender.errors import InputError, PostrenderError
from postrender.manifests.spool import write_all
from postrender.manifests.stream import Stream
from postrender.report import colours
from postrender.results import printable

_BATCH_BYTES = 256 * 1024
_BETWEEN_COLOURS_AND_BREAKS = rf"({colours.CODE}|\n)|.[^\x1b\n]*"


@contextmanager
def reading(path: str) -> Iterator[Stream]:
    """Opens a file, or standard input for `-`, as a stream of YAML documents."""
    if path == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed")
        stream = Stream(sys.stdin.buffer, "<stdin>")
    else:
        try:
            with open(path, "rb") as file:
                stream = Stream(file, path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    with closing(stream):
        yield stream


def write(pieces: Iterable[bytes]) -> None:
    """Writes to stdout, unbuffered, so that a failure shows here and not when Python exits."""
    try:
        with open(1, "wb", buffering=0, closefd=False) as out:
            batch = bytearray()
            for piece in pieces:
                if len(batch) + len(piece) < _BATCH_BYTES:
                    batch += piece
                else:
                    write_all(out, bytes(batch))
                    write_all(out, piece)
                    batch.clear()
            write_all(out, bytes(batch))
    except OSError as error:
        raise PostrenderError(f"cannot write the output: {error.strerror}") from None


def _for_display(file: IO[str] | None, lines: Sequence[str]) -> str:
    """The lines with control characters escaped, and without colours unless `file` is a terminal.

    Colours and line breaks pass, so a caller makes the input's text `printable` itself.
    """
    text = re.sub(
        _BETWEEN_COLOURS_AND_BREAKS,
        lambda found: found[1] or printable(found[0]),
        "".join(line + "\n" for line in lines),
    )
    coloured = file is not None and file.isatty() and not os.environ.get("NO_COLOR")
    return text if coloured and os.environ.get("TERM") != "dumb" else colours.plain(text)


def show(lines: Sequence[str]) -> None:
    """Prints lines on stdout."""
    write([_for_display(sys.stdout, lines).encode(errors="replace")])


def say(lines: Sequence[str]) -> None:
    """Prints lines on stderr."""
    # Losing a message must not fail a run whose output is whole.
    with suppress(OSError), open(2, "wb", buffering=0, closefd=False) as out:
        write_all(out, _for_display(sys.stderr, lines).encode(errors="replace"))


def reach_terminal(lines: Sequence[str]) -> None:
    """Prints lines straight to the terminal, if Helm is capturing stderr.

    Helm 4 discards a post-renderer's stderr, and Helm 3 shows it only on failure.
    """
    if lines and not os.isatty(2):
        with suppress(OSError), open("/dev/tty", "w", errors="replace") as terminal:
            if _is_helm_plugin() or parent_name().startswith("helm"):
                terminal.write(_for_display(terminal, lines))


def fail(message: str) -> None:
    """Prints an error message. It does not exit."""
    lines = [f"postrender: {colours.style('error', 'red', 'bold')}: {printable(message)}"]
    say(lines)
    if _is_helm_plugin():
        reach_terminal(lines)


def is_under_forcing_helm() -> bool:
    """Whether the parent process is Helm, run with --force or --force-replace.

    Helm tells a post-renderer none of its flags, but Linux shows them in /proc.
    """
    with suppress(OSError), open(f"/proc/{os.getppid()}/cmdline", "rb") as file:
        program, *arguments = file.read().split(b"\0")
        has_force_flag = any(
            re.fullmatch(rb"--force(-replace)?(=true)?", argument) for argument in arguments
        )
        return has_force_flag and os.path.basename(program).startswith(b"helm")
    return False


def _is_helm_plugin() -> bool:
    return os.environ.get("HELM_PLUGIN_NAME") == "postrender"


def parent_name() -> str:
    """The name of the parent process."""
    with suppress(OSError), open(f"/proc/{os.getppid()}/comm") as file:
        return file.read().strip()
    import subprocess

    listed = subprocess.run(
        ["ps", "-o", "comm=", "-p", str(os.getppid())], capture_output=True, text=True
    )
    return os.path.basename(listed.stdout.strip())
