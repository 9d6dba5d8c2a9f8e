"""How a Helm command ended."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.results import Change, Finding


class HelmResult(NamedTuple):
    """`status` is Helm's. `error` is postrender's own failure, and `stopped` is --strict's doing.

    `differs` marks a status that only says that `helm diff` found changes. `bypassed` marks a
    plugin that was asked to render and did not call Helm for it.

    A command that met a cluster has a `summary` for the user, and may have found more `afterwards`.
    """

    status: int
    changes: Sequence[Change] = ()
    findings: Sequence[Finding] = ()
    error: str | None = None
    stopped: bool = False
    differs: bool = False
    bypassed: bool = False
    summary: Sequence[str] | None = None
    afterwards: Sequence[Finding] = ()
    release: str = ""
    namespace: str = ""
    helm_stderr: bytes = b""
