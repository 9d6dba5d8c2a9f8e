"""Runs Helm with a post-renderer that hands the manifests to this process and waits for its answer.

The post-renderer is a line of shell, so the rules need no second Python.
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import IO, NamedTuple

from postrender import temporary
from postrender.engine.rendering import Rendering
from postrender.engine.settings import Settings
from postrender.hosts import programs
from postrender.hosts.helm.invocation import Invocation
from postrender.manifests.spool import write_all
from postrender.manifests.stream import Stream
from postrender.version import __version__

# From the manifests to the new ones, or to None, which makes Helm fail.
PostRender = Callable[[bytes], bytes | None]


class Wiring(NamedTuple):
    """What postrender does inside one Helm command, under Helm 3 or 4.

    `users_renderer` runs the user's own post-renderer, and `render` runs the rules. `before_apply`
    is called at the last moment before Helm applies the result.
    """

    settings: Settings
    users_renderer: Callable[[bytes], bytes]
    render: Callable[[Stream], Rendering]
    before_apply: Callable[[], None] = lambda: None


_SHELL = "/bin/sh"
_PLUGIN = "postrender-run"
# The manifests hold Secrets, so they go through named pipes and never reach the disk. Each pipe is
# opened for both directions first, as descriptor 3, so that no open waits for a process that is
# gone. The verdict comes after the answer: an answer that a crash cut short looks whole, and Helm
# would delete the objects that it lacks.
_SCRIPT = """
cd "$1" || exit
exec 3<>request 4>request || exit
exec 3<>answer 5<answer || exit
exec 3<>verdict 6<verdict 3>&- || exit
echo called 1<>events
command -p cat >&4 || exit
exec 4>&-
command -p cat <&5 || exit
read -r _ <&6 || { echo "stopped by postrender" >&2; exit 2; }
"""
_HELM_ENDED = b"ended\n"


def run(
    invocation: Invocation, words: Sequence[str], post_render: PostRender, *, capture: bool = False
) -> "subprocess.CompletedProcess[bytes]":
    """Runs the invocation's Helm command, and has `post_render` post-render for it.

    `words` are the arguments after the command's name. Without `capture` the user sees Helm's
    output, and the result has a copy of its stderr.
    """
    helm_stderr = bytearray()
    with (
        temporary.folder() as folder,
        _shell_as_renderer(invocation) as (name, variables),
        programs.copying_stderr(helm_stderr) as stderr,
        _pipe(folder / "events") as events,
        _pipe(folder / "request") as request,
        _pipe(folder / "answer") as answer,
        _pipe(folder / "verdict") as verdict,
    ):
        (folder / "relay.sh").write_text(_SCRIPT)
        command = [invocation.helm.path, invocation.command, *words, f"--post-renderer={name}"]
        # Helm 4 expands `$` in a plugin's own arguments, but not in these.
        command += [f"--post-renderer-args={path}" for path in (folder / "relay.sh", folder)]
        invocation.rewind_inputs()
        helm = programs.start(command, {**os.environ, **variables}, capture=capture, stderr=stderr)
        ended = []

        def report_helms_end() -> None:
            """Waits for Helm, stores its result, and wakes the main thread through `events`."""
            try:
                ended.append(programs.finish(helm))
            finally:
                events.write(_HELM_ENDED)

        waiter = Thread(target=report_helms_end)
        waiter.start()
        try:
            # A post-renderer whose pipes close without a verdict fails, and Helm with it.
            with request, answer, verdict:
                event = events.readline()
                if event != _HELM_ENDED and _serve(request, answer, post_render):
                    verdict.write(b"complete\n")
            # Not by `waiter.join()`, which can take the thread for ended if a signal interrupts it.
            while event != _HELM_ENDED:
                event = events.readline()
        except BaseException as error:
            if not isinstance(error, Exception):
                helm.terminate()
            raise
        finally:
            waiter.join()
    if not capture:
        ended[0].stderr = bytes(helm_stderr)
    return ended[0]


def _pipe(path: Path) -> IO[bytes]:
    """Makes a named pipe, and holds both of its ends."""
    os.mkfifo(path)
    return open(path, "r+b", buffering=0)


def _serve(request: IO[bytes], answer: IO[bytes], post_render: PostRender) -> bool:
    """Reads the post-renderer's manifests, and returns whether it was sent the new ones whole.

    Each pipe is opened again for one direction only. While this process holds both ends, it would
    get neither an end of file nor a broken pipe when the post-renderer exits.
    """
    with open(request.name, "rb") as incoming:
        request.close()
        output = post_render(incoming.read())
    if output is None:
        return False
    with open(answer.name, "wb", buffering=0) as outgoing:
        answer.close()
        try:
            write_all(outgoing, output)
        except BrokenPipeError:
            return False
    return True


@contextmanager
def _shell_as_renderer(invocation: Invocation) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields the --post-renderer value that runs the shell, and the variables that it needs.

    Helm 4 runs only plugins, so there the shell is wrapped in a temporary one.
    """
    if invocation.helm.major == 3:
        yield _SHELL, {}
        return
    manifest = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": _PLUGIN,
        "version": __version__,
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": _SHELL}]},
    }
    installed = invocation.helm.env["HELM_PLUGINS"]
    with temporary.folder(listable=True) as plugins:
        (plugins / _PLUGIN).mkdir()
        (plugins / _PLUGIN / "plugin.yaml").write_text(json.dumps(manifest))
        yield _PLUGIN, {"HELM_PLUGINS": f"{plugins}{os.pathsep}{installed}"}
