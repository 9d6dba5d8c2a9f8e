"""Finds the real Helm, even where postrender is installed under the name `helm`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from postrender.errors import HostError
from postrender.hosts import programs

# Set where a plugin has called postrender in place of Helm.
PLUGIN_FOLDER = "POSTRENDER_PLUGIN_FOLDER"
# A `helm` that is really postrender may be a copy or a script, so only running it tells. With
# this variable set, postrender exits at once with the status below.
_FINDING_HELM = "POSTRENDER_FINDING_HELM"
_NOT_HELM = 86


class Helm(NamedTuple):
    """Helm's executable, and the variables that `helm env` prints."""

    path: str
    env: dict[str, str]

    @property
    def major(self) -> int:
        """Helm's major version, told by a variable that only Helm 4 prints."""
        return 4 if "HELM_CONTENT_CACHE" in self.env else 3

    def adopts_in_rollback(self) -> bool:
        """Whether a rollback can update an object that exists, and that the last revision lacks."""
        if self.major == 3:
            return False
        printed = programs.output([self.path, "version", "--short"]).decode(errors="replace")
        version = tuple(map(int, re.findall(r"\d+", printed)[:3]))
        return version >= (4, 2) or (4, 0, 5) <= version < (4, 1)


def parsed_variables(output: bytes) -> dict[str, str]:
    """The variables in the output of `helm env`, whose lines are NAME="VALUE"."""
    lines = os.fsdecode(output).splitlines()
    return {name: value[1:-1] for name, _, value in (line.partition("=") for line in lines)}


def start_finding() -> None:
    """Starts the first run of `helm env`, so that Python can load its modules meanwhile."""
    if _FINDING_HELM not in os.environ:
        # `find` meets the same error, at a point where it can be reported.
        with suppress(HostError, StopIteration):
            _start_helm_env(next(_candidates()))


def find() -> Helm:
    """The Helm to run: HELM_BIN, or else the first `helm` on PATH that is not postrender.

    Each candidate is run with `env`. If this process is itself such a candidate, it exits.
    """
    if _FINDING_HELM in os.environ:
        sys.exit(_NOT_HELM)
    for path in _candidates():
        done = programs.finish(_start_helm_env(path))
        _start_helm_env.cache_clear()
        if done.returncode != _NOT_HELM:
            return Helm(path, parsed_variables(programs.checked(done, f"{path} env")))
    raise HostError("cannot run helm: it is not on PATH; install it, or name it in HELM_BIN")


@cache
def _start_helm_env(path: str) -> "subprocess.Popen[bytes]":
    """Starts `helm env`, or returns the process that `start_finding` has started already."""
    return programs.start([path, "env"], {**os.environ, _FINDING_HELM: "1"})


def _candidates() -> Iterator[str]:
    """The programs that may be Helm, in order. A link to this program is not among them."""
    paths = [shutil.which("helm", path=folder) for folder in os.get_exec_path()]
    if named := os.environ.get("HELM_BIN"):
        if found := shutil.which(named):
            paths.insert(0, found)
        else:
            yield named
    for path in filter(None, paths):
        if os.path.realpath(path) != os.path.realpath(sys.argv[0]):
            yield os.path.abspath(path)
