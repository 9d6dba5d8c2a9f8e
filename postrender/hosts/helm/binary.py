"""Finds the real Helm, also where postrender stands in for it under the same name."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from postrender.errors import HostError
from postrender.hosts import programs

# Set where a plugin has called postrender in place of Helm.
PLUGIN_FOLDER = "POSTRENDER_PLUGIN_FOLDER"
# A stand-in may be a link, a copy or a script, so only asking it tells it from Helm.
_ASKING = "POSTRENDER_FINDING_HELM"
_NOT_HELM = 86


class Helm(NamedTuple):
    path: str
    major: int

    def variables(self, flags: Sequence[str] = ()) -> dict[str, str]:
        """What `helm env` makes of these flags, the environment and the kubeconfig."""
        return _variables(self.path, tuple(flags))


@cache
def _variables(path: str, flags: tuple[str, ...]) -> dict[str, str]:
    lines = os.fsdecode(programs.output([path, "env", *flags])).splitlines()
    return {name: value[1:-1] for name, _, value in (line.partition("=") for line in lines)}


def find() -> Helm:
    """HELM_BIN, or else the first `helm` on PATH, passing over postrender itself."""
    if _ASKING in os.environ:
        sys.exit(_NOT_HELM)
    for path in _candidates():
        if os.path.realpath(path) == os.path.realpath(sys.argv[0]):
            continue
        done = programs.run(
            [path, "version", "--template={{.Version}}"], {**os.environ, _ASKING: "1"}
        )
        if done.returncode != _NOT_HELM:
            version = programs.checked(done, f"{path} version")
            return Helm(path, 3 if version.startswith(b"v3") else 4)
    raise HostError("cannot run helm: it is not on PATH; install it, or name it in HELM_BIN")


def _candidates() -> Iterator[str]:
    if named := os.environ.get("HELM_BIN"):
        yield os.path.abspath(found) if (found := shutil.which(named)) else named
    for folder in os.get_exec_path():
        if found := shutil.which("helm", path=folder):
            yield os.path.abspath(found)
