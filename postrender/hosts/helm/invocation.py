"""One Helm command that postrender takes part in, parsed."""

import os
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from postrender.errors import ConfigError
from postrender.hosts import programs
from postrender.hosts.helm.arguments import RENDERING, Argument, is_on, positionals, values, words
from postrender.hosts.helm.binary import Helm, parsed_variables
from postrender.rules import BY_ID

_KUBE_FLAGS = (
    *("kubeconfig", "kube-context", "kube-apiserver", "kube-as-user", "kube-as-group"),
    *("kube-ca-file", "kube-tls-server-name", "kube-insecure-skip-tls-verify"),
)


class Invocation(NamedTuple):
    """`command` is Helm's, and `arguments` are all the other words.

    `release` is empty where Helm makes up the name. `kube_flags` are Helm's flags that choose the
    cluster and the login; under a plugin they arrive as variables. `for_diff`
    marks the render that `helm diff upgrade` compares with the live release.
    """

    helm: Helm
    command: str
    arguments: list[Argument]
    release: str
    namespace: str
    kube_flags: list[str]
    dry_run: bool
    for_diff: bool

    @property
    def offline(self) -> bool:
        """Whether the output is all there is, with no release that it is meant for."""
        if self.command == "install":
            return self.dry_run and self.value("dry-run") != "server"
        return self.command == "template" and not self.for_diff

    def with_flags(self, *added: Argument, without: Collection[str] = ()) -> "Invocation":
        kept = [argument for argument in self.arguments if argument.flag not in without]
        return self._replace(arguments=[*kept, *added])

    def has(self, *switches: str) -> bool:
        return any(is_on(self.arguments, switch) for switch in switches)

    def value(self, flag: str, default: str = "") -> str:
        return [default, *values(self.arguments, flag)][-1]

    @property
    def place(self) -> list[str]:
        """The flags that take another of Helm's commands to the same namespace."""
        return [f"--namespace={self.namespace}", *self.kube_flags]


def parse(helm: Helm, command: str, arguments: list[Argument], for_diff: bool) -> Invocation:
    _reject_rule_options(arguments)
    # Any user of the machine can read a command line.
    for token in values(arguments, "kube-token"):
        os.environ["HELM_KUBETOKEN"] = helm.variables["HELM_KUBETOKEN"] = token
    arguments = [argument for argument in arguments if argument.flag != "kube-token"]
    kube_flags, names = words(arguments, only=_KUBE_FLAGS), positionals(arguments)
    if command in RENDERING:
        templates = values(arguments, "name-template")[-1:]
        names = names[:-1] or [name for name in templates if "{{" not in name]
    namespace = ["", *values(arguments, "namespace")][-1]
    if not namespace and kube_flags:
        known = parsed_variables(programs.output([helm.path, "env", *kube_flags]))
        namespace = known["HELM_NAMESPACE"]
    return Invocation(
        helm,
        command,
        arguments,
        release=names[0] if names else "",
        namespace=namespace or helm.variables["HELM_NAMESPACE"],
        kube_flags=kube_flags,
        dry_run=command == "template" or is_on(arguments, "dry-run"),
        for_diff=for_diff,
    )


def readable_twice(call: Invocation, folder: Path) -> Invocation:
    """Standard input and `<(...)` would be used up by the first run of Helm."""
    arguments = []
    for number, argument in enumerate(call.arguments):
        if argument.flag in ("values", "set-file") and argument.value:
            parts = []
            for index, part in enumerate(argument.value.split(",")):
                path = part.partition("=")[2] if argument.flag == "set-file" else part
                if path == "-" or path.startswith("/dev/") or Path(path).is_fifo():
                    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
                    (saved := folder / f"values-{number}.{index}").write_bytes(content)
                    part = part.removesuffix(path) + str(saved)
                parts.append(part)
            argument = argument._replace(value=",".join(parts))
        arguments.append(argument)
    return call._replace(arguments=arguments)


def _reject_rule_options(arguments: list[Argument]) -> None:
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
