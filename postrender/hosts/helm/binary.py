"""Finds the real Helm, also where postrender stands in for it under the same name."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from postrender.errors import HostError
from postrender.hosts import programs

# Set where a plugin has called postrender in place of Helm.
PLUGIN_FOLDER = "POSTRENDER_PLUGIN_FOLDER"
# A stand-in may be a link, a copy or a script, so only asking it tells it from Helm.
_ASKING = "POSTRENDER_FINDING_HELM"
_NOT_HELM = 86


class Helm(NamedTuple):
    """`env` is what `helm env` makes of the environment and the kubeconfig."""

    path: str
    env: dict[str, str]

    @property
    def major(self) -> int:
        return 4 if "HELM_CONTENT_CACHE" in self.env else 3

    def adopts_in_rollback(self) -> bool:
        """Whether a rollback can update an object that exists, and that the last revision lacks."""
        if self.major == 3:
            return False
        printed = programs.output([self.path, "version", "--short"]).decode(errors="replace")
        version = tuple(map(int, re.findall(r"\d+", printed)[:3]))
        return version >= (4, 2) or (4, 0, 5) <= version < (4, 1)


def parsed_variables(output: bytes) -> dict[str, str]:
    lines = os.fsdecode(output).splitlines()
    return {name: value[1:-1] for name, _, value in (line.partition("=") for line in lines)}


def find() -> Helm:
    """HELM_BIN, or else the first `helm` on PATH, passing over postrender itself."""
    if _ASKING in os.environ:
        sys.exit(_NOT_HELM)
    for path in _candidates():
        if os.path.realpath(path) == os.path.realpath(sys.argv[0]):
            continue
        done = programs.run([path, "env"], {**os.environ, _ASKING: "1"})
        if done.returncode != _NOT_HELM:
            return Helm(path, parsed_variables(programs.checked(done, f"{path} env")))
    raise HostError("cannot run helm: it is not on PATH; install it, or name it in HELM_BIN")


def _candidates() -> Iterator[str]:
    if named := os.environ.get("HELM_BIN"):
        yield os.path.abspath(found) if (found := shutil.which(named)) else named
    for folder in os.get_exec_path():
        if found := shutil.which("helm", path=folder):
            yield os.path.abspath(found)
