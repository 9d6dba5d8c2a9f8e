"""One Helm command that postrender takes part in: its parsed command line, and its result."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple

from postrender import temporary
from postrender.errors import ConfigError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import RENDERING, Argument, is_on, positionals, values, words
from postrender.hosts.helm.binary import Helm, parsed_variables
from postrender.manifests.spool import write_all
from postrender.results import Change, Finding
from postrender.rules import BY_ID

_KUBE_FLAGS = (
    *("kubeconfig", "kube-context", "kube-apiserver", "kube-as-user", "kube-as-group"),
    *("kube-ca-file", "kube-tls-server-name", "kube-insecure-skip-tls-verify"),
)

# For the render that `helm diff upgrade` compares with the live release: what it does with Secrets.
Diff = Literal["", "hides-secrets", "shows-secrets"]


class Invocation(NamedTuple):
    """A parsed Helm command line, such as `helm upgrade spark CHART -n spark`.

    `command` is Helm's, here `upgrade`, and `arguments` are all the other words.
    `release` is empty where Helm makes up the name. `kube_flags` are Helm's flags that choose the
    cluster and the login; under a plugin they arrive as variables. `saved_inputs` are the files
    of `with_rereadable_inputs`, by the path that the arguments have for each.
    """

    helm: Helm
    command: str
    arguments: list[Argument]
    release: str
    namespace: str
    kube_flags: list[str]
    dry_run: bool
    for_diff: Diff
    saved_inputs: Mapping[str, IO[bytes]] = {}

    @property
    def offline(self) -> bool:
        """Whether the command only prints manifests, with no live release to compare them with.

        That is `helm template`, unless helm-diff runs it for a comparison, and an install that is a
        dry run on the client. A dry run of an upgrade is never offline.
        """
        if self.command == "install":
            return self.dry_run and self.value("dry-run") != "server"
        return self.command == "template" and not self.for_diff

    def run(self) -> int:
        """Runs the command as it is, with no post-renderer, and returns Helm's exit status."""
        command = [self.helm.path, self.command, *words(self.arguments)]
        return programs.run(command, capture=False).returncode

    def rewind_inputs(self) -> None:
        """Lets Helm read the saved inputs again. On macOS they keep their position."""
        for file in self.saved_inputs.values():
            file.seek(0)

    def with_flags(self, *added: Argument, without: Collection[str] = ()) -> "Invocation":
        """The same command, with the flags in `without` removed and the `added` ones appended.

        The name "" in `without` removes the positional arguments.
        """
        kept = [argument for argument in self.arguments if argument.flag not in without]
        return self._replace(arguments=[*kept, *added])

    def has(self, *switches: str) -> bool:
        """Whether any of these switches is on."""
        return any(is_on(self.arguments, switch) for switch in switches)

    def value(self, flag: str, default: str = "") -> str:
        """The value of a flag's last use."""
        used = values(self.arguments, flag)
        return used[-1] if used else default

    @property
    def is_atomic(self) -> bool:
        """Whether Helm undoes the release itself when it fails."""
        return self.has("atomic", "rollback-on-failure")

    @property
    def waits(self) -> bool:
        """Whether Helm waits for the release's pods."""
        return self.value("wait") in ("watcher", "legacy") or self.has("wait") or self.is_atomic

    @property
    def cluster_flags(self) -> list[str]:
        """The flags that take another of Helm's commands to the same namespace."""
        return [f"--namespace={self.namespace}", *self.kube_flags]


def parse(helm: Helm, command: str, arguments: list[Argument], for_diff: Diff) -> Invocation:
    """Works out the release, the namespace and the cluster that the arguments name.

    It may run `helm env` to learn the namespace. --kube-token moves from the arguments to this
    process's environment. Raises if Helm's flags hold one of postrender's options.
    """
    _reject_rule_options(arguments)
    # The token moves to a variable, since any user of the machine can read a command line.
    for token in values(arguments, "kube-token"):
        os.environ["HELM_KUBETOKEN"] = helm.env["HELM_KUBETOKEN"] = token
    arguments = [argument for argument in arguments if argument.flag != "kube-token"]
    kube_flags, names = words(arguments, only=_KUBE_FLAGS), positionals(arguments)
    if command in RENDERING:
        # The last positional argument is the chart.
        last_template = values(arguments, "name-template")[-1:]
        names = names[:-1] or [name for name in last_template if "{{" not in name]
    namespace = next(reversed(values(arguments, "namespace")), "")
    if not namespace and kube_flags:
        variables = parsed_variables(programs.output([helm.path, "env", *kube_flags]))
        namespace = variables["HELM_NAMESPACE"]
    return Invocation(
        helm,
        command,
        arguments,
        release=names[0] if names else "",
        namespace=namespace or helm.env["HELM_NAMESPACE"],
        kube_flags=kube_flags,
        dry_run=command == "template" or is_on(arguments, "dry-run"),
        for_diff=for_diff,
    )


@contextmanager
def with_rereadable_inputs(call: Invocation) -> Iterator[Invocation]:
    """The same command, with values from stdin or `<(...)` saved for more than one run of Helm.

    They may be secret, so they go into files that have no name.
    """
    with ExitStack() as stack:
        saved: dict[str, IO[bytes]] = dict(call.saved_inputs)

        def rereadable(path: str) -> str:
            """The path itself for a plain file. A stream is read, and gets its copy's path."""
            is_stream = path == "-" or path.startswith("/dev/") or Path(path).is_fifo()
            if path in saved or not is_stream:
                return path
            content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
            file = stack.enter_context(temporary.unnamed_file())
            write_all(file, content)
            saved[shared := temporary.share(file)] = file
            return shared

        arguments = []
        for argument in call.arguments:
            if argument.flag in ("values", "set-file") and argument.value:
                parts = []
                for part in argument.value.split(","):
                    path = part.partition("=")[2] if argument.flag == "set-file" else part
                    parts.append(part.removesuffix(path) + rereadable(path))
                argument = argument._replace(value=",".join(parts))
            arguments.append(argument)
        yield call._replace(arguments=arguments, saved_inputs=saved)


def _reject_rule_options(arguments: list[Argument]) -> None:
    """Stops if one of postrender's options stands among Helm's flags, or in Helm's --set."""
    if any(argument.flag == "option" for argument in arguments):
        raise ConfigError(
            "--option is postrender's flag, and Helm does not know it; put it right after "
            "`postrender helm`, before Helm's command, or give its value in POSTRENDER_SET"
        )
    assignments = values(arguments, "set-literal", "set-json")
    for listed in values(arguments, "set", "set-string"):
        assignments += re.split(r"(?<!\\),", listed)
    for assignment in assignments:
        key, equals, _ = assignment.partition("=")
        rule, dot, _ = key.partition(".")
        if equals and dot and rule in BY_ID:
            raise ConfigError(
                f"--set {key} is postrender's option, but here Helm would take it for a chart "
                "value; put it before Helm's command in `postrender helm`, or in POSTRENDER_SET "
                "(a chart's own value of that name can go in a values file)"
            )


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
