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
from typing import NamedTuple

from postrender.engine.rendering import Rendering
from postrender.engine.settings import Settings
from postrender.errors import HostError
from postrender.hosts import programs
from postrender.hosts.helm.invocation import Invocation
from postrender.manifests.stream import Stream
from postrender.version import __version__

# From the manifests to the new ones, or to None, which makes Helm fail.
Answer = Callable[[bytes], bytes | None]


class Wiring(NamedTuple):
    """What postrender does inside one Helm command, on either major.

    `feed` gives the text to work on, `render` runs the rules, and `prepare` is called at the last
    moment before Helm applies the result.
    """

    settings: Settings
    feed: Callable[[bytes], bytes]
    render: Callable[[Stream], Rendering]
    prepare: Callable[[], None] = lambda: None


class Abandoned(Exception):
    """Ends Helm in silence while it waits for its post-renderer, before it has applied anything."""


_SHELL = "/bin/sh"
_PLUGIN = "postrender-run"
# Each pipe is opened for both directions first, so that nothing waits for a process that is gone.
_SCRIPT = """
cd "$1" && exec 3<>verdict 4<verdict 3>&- || exit
command -p cat >request
echo $? 1<>events
read -r verdict <&4 || { echo "stopped by postrender" >&2; exit 2; }
command -p cat answer
"""
_HELM_ENDED = b"ended\n"


def run(
    invocation: Invocation, words: Sequence[str], answer: Answer, *, capture: bool = False
) -> "subprocess.CompletedProcess[bytes]":
    """`words` follow the invocation's command."""
    with programs.scratch_folder() as folder, _shell_as_renderer(invocation) as (name, variables):
        (folder / "relay.sh").write_text(_SCRIPT)
        command = [invocation.helm.path, invocation.command, *words, f"--post-renderer={name}"]
        # Helm 4 expands `$` in a plugin's own arguments, but not in these.
        command += [f"--post-renderer-args={path}" for path in (folder / "relay.sh", folder)]
        os.mkfifo(folder / "events")
        os.mkfifo(folder / "verdict")
        with open(folder / "events", "r+b", 0) as events, open(folder / "verdict", "r+b", 0) as go:
            helm = programs.start(command, {**os.environ, **variables}, capture=capture)
            ended = []

            def wait() -> None:
                try:
                    ended.append(programs.finish(helm))
                finally:
                    events.write(_HELM_ENDED)

            waiter = Thread(target=wait)
            waiter.start()
            try:
                while (event := events.readline()) != _HELM_ENDED:
                    if _serve(folder, event, answer):
                        go.write(b"go\n")
                    else:
                        go.close()
            except BaseException as error:
                if isinstance(error, Abandoned):
                    helm.kill()
                # A post-renderer that gets no verdict fails, and Helm with it.
                go.close()
                if not isinstance(error, Exception):
                    helm.terminate()
                raise
            finally:
                waiter.join()
        return ended[0]


def _serve(folder: Path, status: bytes, answer: Answer) -> bool:
    if status != b"0\n":
        raise HostError(f"cannot write a temporary file in {folder.parent}; is the disk full?")
    output = answer((folder / "request").read_bytes())
    if output is not None:
        (folder / "answer").write_bytes(output)
    return output is not None


@contextmanager
def _shell_as_renderer(invocation: Invocation) -> Iterator[tuple[str, dict[str, str]]]:
    """Its name, and the variables that Helm needs to find it. Helm 4 runs only plugins."""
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
    installed = invocation.helm.variables["HELM_PLUGINS"]
    with programs.scratch_folder(listable=True) as plugins:
        (plugins / _PLUGIN).mkdir()
        (plugins / _PLUGIN / "plugin.yaml").write_text(json.dumps(manifest))
        yield _PLUGIN, {"HELM_PLUGINS": f"{plugins}{os.pathsep}{installed}"}
