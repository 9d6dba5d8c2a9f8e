"""The part of cert-hooks that keeps a server's ServiceAccount, and so its token."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks
from postrender.kube.hooks import ARGO_DELETE_POLICY, DELETE_POLICY, HOOK
from postrender.kube.resource import Edit, Field, Resource

ACCOUNT = Hazard(
    "service-account-recreated",
    "warning",
    "An upgrade recreates the server's ServiceAccount.",
    cause="The ServiceAccount is an upgrade hook, and a new one voids the running pod's token.",
    repair="Deploy with `postrender helm`, and restart the server if it already logs Unauthorized.",
)
FROZEN = Hazard(
    "service-account-frozen",
    "info",
    "Upgrades no longer change the server's ServiceAccount.",
    cause="cert-hooks made the ServiceAccount a hook of the first install only.",
    repair="Deploy with `postrender helm`, which applies such changes, or apply them with kubectl.",
)


def plan(release: Release) -> Iterator[Outcome]:
    if not release.host.runs_hooks:
        return
    for server, namespace in release.servers.items():
        for account in release.find("ServiceAccount", server.account, namespace):
            if release.host.reruns(account) and not hooks.is_short_lived(account):
                yield from _keep_account(release, account)


def _without(policy: Field, removed: str, kept: str) -> list[Edit]:
    # With no policy at all, Argo CD's default is to recreate.
    return policy.update(", ".join([word for word in policy.commas() if word != removed] or [kept]))


def _keep_account(release: Release, account: Resource) -> Iterator[Outcome]:
    if release.host.repeats_install_hooks:
        helm, argo = account.annotation(DELETE_POLICY), account.annotation(ARGO_DELETE_POLICY)
        edits = (
            _without(argo, "BeforeHookCreation", "HookFailed")
            if "BeforeHookCreation" in argo.commas()
            else []
        )
        if "before-hook-creation" in helm.commas() or not (helm.commas() or argo.commas()):
            edits += _without(helm, "before-hook-creation", "hook-failed")
        notes = []
    else:
        edits = hooks.set_events(account, hooks.install_events(account))
        notes = [
            FROZEN.at(
                account.annotation(HOOK),
                "The ServiceAccount is now made on install only, so later changes to it, such as a "
                "new name or annotation, no longer apply on upgrade.",
                "Apply such a change with kubectl, or upgrade once with --skip cert-hooks and "
                "restart the server.",
            )
        ]
    reason = "each upgrade would recreate the ServiceAccount and void the running server's token"
    yield Fix(ACCOUNT, account.annotation(HOOK), reason, edits, notes)
