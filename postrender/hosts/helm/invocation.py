"""One Helm command that renders a chart, parsed."""

import re
from typing import NamedTuple

from postrender.errors import ConfigError
from postrender.hosts.helm.arguments import Argument, is_on, positionals, values, words
from postrender.hosts.helm.binary import Helm
from postrender.rules import BY_ID

_KUBE_FLAGS = (
    *("kubeconfig", "kube-context", "kube-apiserver", "kube-token", "kube-as-user"),
    *("kube-as-group", "kube-ca-file", "kube-tls-server-name", "kube-insecure-skip-tls-verify"),
)


class Invocation(NamedTuple):
    """`command` is install, upgrade or template, and `arguments` are all the other words.

    `release` is empty where Helm makes up the name. `kube_flags` are Helm's flags that choose the
    cluster and the login; under a plugin they arrive as variables, and `helm.variables(kube_flags)`
    has both. `for_diff` marks the render that `helm diff upgrade` compares with the live release.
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
            return self.dry_run and values(self.arguments, "dry-run")[-1] != "server"
        return self.command == "template" and not self.for_diff


def parse(helm: Helm, command: str, arguments: list[Argument], for_diff: bool) -> Invocation:
    _reject_rule_options(arguments)
    kube_flags = words(arguments, only=_KUBE_FLAGS)
    names = positionals(arguments)[:-1] or [
        name for name in values(arguments, "name-template")[-1:] if "{{" not in name
    ]
    namespaces = values(arguments, "namespace")
    return Invocation(
        helm,
        command,
        arguments,
        release=names[0] if names else "",
        namespace=(namespaces and namespaces[-1]) or helm.variables(kube_flags)["HELM_NAMESPACE"],
        kube_flags=kube_flags,
        dry_run=command == "template" or is_on(arguments, "dry-run"),
        for_diff=for_diff,
    )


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
