"""Decides whether to run Helm again, after it failed on a webhook of the release itself.

Helm applies a webhook configuration before the webhook's server is up. If the release also holds
an object that the webhook has to admit, the first try can fail, and a later one works.
"""

import re
from collections.abc import Sequence

from postrender.analysis.release import Release
from postrender.hosts.helm.arguments import Argument, FlagTable
from postrender.hosts.helm.invocation import Invocation
from postrender.kube import hooks
from postrender.kube.webhooks import Webhook

# Helm ends with this. With --debug, log lines follow it.
_HELMS_ERROR = re.compile(r"^Error: (.*?)(?=^\S+\.go:\d+: |^level=|\Z)", re.MULTILINE | re.DOTALL)
# How the two majors of Helm join the errors of several objects.
_BETWEEN_ERRORS = r" && |\n"
_PREAMBLE = r".*\d+ errors? occurred:"
_BEFORE_THE_OBJECTS = r"failed pre-install|pre-upgrade hooks failed"
# Helm's flags that rule out a second try. With the first three, Helm removes the webhook's server
# or rolls it back when it fails. The last deletes its pods in each run.
_FLAGS_AGAINST = ("atomic", "rollback-on-failure", "cleanup-on-fail", "recreate-pods")


def unanswered(helm_stderr: bytes, webhooks: Sequence[Webhook]) -> list[Webhook]:
    """The release's webhooks that Helm could not call, if its failure has no other cause.

    There are none if a pre-install or pre-upgrade hook failed, since Helm has then applied none of
    the release's ordinary objects.
    """
    failure = "".join(_HELMS_ERROR.findall(helm_stderr.decode(errors="replace"))[-1:])
    errors = [part.strip() for part in re.split(_BETWEEN_ERRORS, failure)]
    blamed = [
        _blamed(error, webhooks) for error in errors if error and not re.fullmatch(_PREAMBLE, error)
    ]
    if not all(blamed) or re.search(_BEFORE_THE_OBJECTS, failure):
        return []
    return list(dict.fromkeys(each for found in blamed for each in found))


def _blamed(error: str, webhooks: Sequence[Webhook]) -> list[Webhook]:
    """The webhooks that one error names. Another release's may have the name, but not the host."""
    address = re.search(r'Post "https://([^:/"]+)', error)
    return [
        each
        for each in webhooks
        if f'failed calling webhook "{each.name}"' in error
        if not (address and each.service) or address[1] == each.service.host
    ]


def flag_preventing_retry(call: Invocation) -> str:
    """The flag that makes a second try pointless or unsafe, if the command has one."""
    return next((f"--{flag}" for flag in _FLAGS_AGAINST if call.has(flag)), "")


def would_void_token(release: Release) -> bool:
    """Whether a webhook server's ServiceAccount is a hook, which a second install would recreate.

    The token of the running server would then no longer be valid.
    """
    return any(
        hooks.is_hook(account)
        for server in release.servers
        for account in release.service_accounts_of(server)
    )


def as_reinstall(call: Invocation) -> Invocation:
    """The command as `helm install --replace`, since an upgrade would skip the install's hooks."""
    install_flags = FlagTable(call.helm.path, "install").names
    upgrade_only = FlagTable(call.helm.path, "upgrade").names - install_flags
    if call.value("server-side") == "auto":
        upgrade_only.add("server-side")
    replacing = call.with_flags(Argument("replace", None), without=upgrade_only)
    return replacing._replace(command="install")
