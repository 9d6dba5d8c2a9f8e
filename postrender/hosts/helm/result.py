"""How a Helm command ended."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.results import Change, Finding


class HelmResult(NamedTuple):
    """The result of one Helm command that ran with postrender.

    `status` is Helm's exit status, and `error` is postrender's own failure, if it had one.
    `stopped`: --strict stopped the command because of a finding.
    `differs`: the status only says that `helm diff` found changes.
    `bypassed`: a plugin was asked to render, and did not call Helm for it.
    `summary` is what a command that met a cluster tells the user, and `afterwards` are the
    findings that it made after Helm had run.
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
