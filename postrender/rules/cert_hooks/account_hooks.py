"""The part of cert-hooks that keeps a server's ServiceAccount, token and permissions."""

from collections.abc import Iterator
from typing import Any

from postrender.analysis import restarts
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.ownership import KEEP, KEPT_FOR_ROLLBACK
from postrender.analysis.rbac import Permissions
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
    cause="cert-hooks.strip=all made the ServiceAccount a hook of the first install only.",
    repair="Deploy with `postrender helm`, which applies such changes, or apply them with kubectl.",
)
PERMISSIONS = Hazard(
    "permissions-recreated",
    "info",
    "An upgrade deletes the running server's permissions for a moment.",
    cause="Its roles or their bindings are upgrade hooks, which are deleted and made anew.",
    repair="Deploy with `postrender helm`, or under Argo CD through postrender.",
)
HAZARDS = (ACCOUNT, FROZEN, PERMISSIONS)
_PERMISSION_KINDS = ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
_NO_PERMISSIONS = "each upgrade would delete the running server's permissions for a moment"
_HOOK_STAYS = (
    "Each upgrade recreates this ServiceAccount, which voids the running server's token. The hook "
    "stays, since without it an upgrade that switches the server on would not create the account."
)
_HOOK_STAYS_REMEDY = (
    "Deploy with `postrender helm`, or restart the server after each upgrade. If the account "
    "exists already and will not change, set cert-hooks.strip=all."
)


def plan(release: Release, *, may_freeze: bool) -> Iterator[Outcome]:
    """`may_freeze` allows an install-only ServiceAccount where the live release is not known."""
    if not release.host.runs_hooks:
        return
    for server in release.servers:
        for account in release.service_accounts_of(server):
            if release.host.reruns(account) and not hooks.is_short_lived(account):
                if release.live and (state := _change(release.live, account)):
                    reason = "the changed ServiceAccount is made anew, which voids the pods' token"
                    edits = restarts.restart(server, "account", state)
                    edits += _spared(release.live, account)
                    yield Fix(ACCOUNT, account.annotation(HOOK), reason, edits)
                elif release.live or release.host.repeats_install_hooks or may_freeze:
                    yield from _keep_account(release, account)
                else:
                    yield ACCOUNT.at(account.annotation(HOOK), _HOOK_STAYS, _HOOK_STAYS_REMEDY)
    if release.host.repeats_install_hooks:
        for hook in _permission_hooks(release):
            yield Fix(PERMISSIONS, hook.annotation(HOOK), _NO_PERMISSIONS, _apply_in_place(hook))


def keep_permissions(release: Release, live: Live) -> Iterator[Outcome]:
    """Helm can only make a hook anew, so one is left out while it would change nothing.

    That takes the live object, under the name that it has after any rename.
    """
    for hook in _permission_hooks(release):
        edits = _spared(live, hook)
        if live.in_cluster(hook) and not _change(live, hook):
            edits = hooks.set_events(hook, hooks.install_events(hook))
        yield Fix(PERMISSIONS, hook.annotation(HOOK), _NO_PERMISSIONS, edits)


def _spared(live: Live, hook: Resource) -> list[Edit]:
    """Helm would run the hook, and then delete it as an ordinary object that the chart dropped."""
    before = live.in_deployed(hook)
    if before is None or hooks.is_hook(before) or hook.annotation(KEEP):
        return []
    return [e for key, value in KEPT_FOR_ROLLBACK.items() for e in hook.annotation(key).set(value)]


def _permission_hooks(release: Release) -> list[Resource]:
    if not any(map(hooks.is_hook, release.of_kind(*_PERMISSION_KINDS))):
        return []
    permissions = release.analysis(Permissions)
    found = [each for server in release.servers for each in permissions.rbac_objects_of(server)]
    roles_first = sorted(dict.fromkeys(found), key=lambda each: each.kind.endswith("Binding"))
    return [
        each for each in roles_first if release.host.reruns(each) and not hooks.is_short_lived(each)
    ]


def _change(live: Live, account: Resource) -> dict[str, Any] | None:
    """Its new state, where only running its hook once more can bring that about."""
    if not live.is_upgrade:
        return None
    wanted, before, now = _state(account), live.in_deployed(account), live.in_cluster(account)
    is_stale = now is not None and not wanted.items() <= _state(now).items()
    is_new = before is None or not hooks.is_hook(before) or live.is_gone(account)
    if is_new or is_stale or (before and _state(before) != wanted):
        # With the time, so that the pods go even if this state was asked for once before.
        return {**wanted, "made": live.apply.started}
    return None


def _state(account: Resource) -> dict[str, Any]:
    """What matters to a pod. The labels that change with each version of a chart do not."""
    marks = {
        f"{part} {key}": value
        for part in ("annotations", "labels")
        for key, value in (account / "metadata" / part).as_str_map().items()
        if "helm.sh/" not in key and not key.startswith(("app.kubernetes.io/", "postrender/"))
    }
    pulls = {
        f"pull {(each / 'name').as_str()}": "" for each in (account / "imagePullSecrets").items()
    }
    grants = {key: _grants(account / key) for key in ("rules", "subjects") if account / key}
    role = {"role": account.as_str("roleRef", "name")} if account / "roleRef" else {}
    automount = (account / "automountServiceAccountToken").value
    return {**marks, **pulls, **grants, **role, "automount": automount}


def _grants(listed: Field) -> list[dict[str, Any]]:
    """Without what the API server adds or drops: a subject's group, and empty values."""
    return [
        {key: value for key, value in each.mapping().items() if value and key != "apiGroup"}
        for each in listed.items()
    ]


def _without(policy: Field, removed: str, kept: str) -> list[Edit]:
    # With no policy at all, Argo CD's default is to recreate.
    return policy.update(
        ", ".join([word for word in policy.as_comma_list() if word != removed] or [kept])
    )


def _apply_in_place(hook: Resource) -> list[Edit]:
    """Argo CD applies a hook that exists like any other object, so changes still arrive."""
    helm, argo = hook.annotation(DELETE_POLICY), hook.annotation(ARGO_DELETE_POLICY)
    edits = []
    if "BeforeHookCreation" in argo.as_comma_list():
        edits += _without(argo, "BeforeHookCreation", "HookFailed")
    if "before-hook-creation" in helm.as_comma_list() or not (
        helm.as_comma_list() or argo.as_comma_list()
    ):
        edits += _without(helm, "before-hook-creation", "hook-failed")
    return edits


def _keep_account(release: Release, account: Resource) -> Iterator[Outcome]:
    if in_place := release.host.repeats_install_hooks:
        edits = _apply_in_place(account)
    else:
        edits = hooks.set_events(account, hooks.install_events(account))
    message = (
        "The ServiceAccount is now made on install only, so later changes to it, such as a new "
        "name or annotation, no longer apply on upgrade."
    )
    notes = [] if in_place or release.live else [FROZEN.at(account.annotation(HOOK), message)]
    reason = "each upgrade would recreate the ServiceAccount and void the running server's token"
    yield Fix(ACCOUNT, account.annotation(HOOK), reason, edits, notes)
