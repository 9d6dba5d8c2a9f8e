"""The part of cert-hooks that keeps upgrades from recreating a server's ServiceAccount and RBAC.

A Helm hook is deleted and created again each time it runs. For a ServiceAccount that invalidates
the token of the running pods, and for a role it takes their permissions away for a moment.
"""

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
    cause="The ServiceAccount is an upgrade hook, and recreating it invalidates the running pod's "
    "token.",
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
    cause="The server's roles or their bindings are upgrade hooks, which are deleted and "
    "recreated.",
    repair="Deploy with `postrender helm`, or under Argo CD through postrender.",
)
HAZARDS = (ACCOUNT, FROZEN, PERMISSIONS)
_PERMISSION_KINDS = ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
_NO_PERMISSIONS = "each upgrade would delete the running server's permissions for a moment"
_HOOK_STAYS = (
    "Each upgrade recreates this ServiceAccount, which voids the running server's token. The hook "
    "stays, since without it an upgrade that switches the server on would not create it."
)
_HOOK_STAYS_REMEDY = (
    "Deploy with `postrender helm`, or restart the server after each upgrade. If the "
    "ServiceAccount exists already and will not change, set cert-hooks.strip=all."
)


def plan(release: Release, *, may_make_install_only: bool) -> Iterator[Outcome]:
    """Keeps each server's ServiceAccount hook from running again, or restarts the pods if it must.

    `may_make_install_only` allows an install-only hook where the live release is not known. Without
    it, such a hook only gets a warning. Under Argo CD, the hooks of the servers' roles and bindings
    are applied in place too.
    """
    if not release.host.runs_hooks:
        return
    for server in release.servers:
        for account in release.service_accounts_of(server):
            if release.host.reruns(account) and not hooks.is_short_lived(account):
                if release.live and (state := _pending_state(release.live, account)):
                    reason = "the changed ServiceAccount is recreated, which voids the pods' token"
                    edits = restarts.restart(server, "account", state)
                    edits += _keep_from_deletion(release.live, account)
                    yield Fix(ACCOUNT, account.annotation(HOOK), reason, edits)
                elif release.live or release.host.repeats_install_hooks or may_make_install_only:
                    yield from _stop_recreating(release, account)
                else:
                    yield ACCOUNT.at(account.annotation(HOOK), _HOOK_STAYS, _HOOK_STAYS_REMEDY)
    if release.host.repeats_install_hooks:
        for hook in _permission_hooks(release):
            yield Fix(PERMISSIONS, hook.annotation(HOOK), _NO_PERMISSIONS, _apply_in_place(hook))


def keep_permissions(release: Release, live: Live) -> Iterator[Outcome]:
    """Makes each role or binding hook install-only for an upgrade in which it would change nothing.

    Helm cannot update a hook, only recreate it. The comparison needs the live object, under the
    name that it has after any rename. A hook that does run, and was an ordinary object before, gets
    Helm's keep policy.
    """
    for hook in _permission_hooks(release):
        edits = _keep_from_deletion(live, hook)
        if live.in_cluster(hook) and not _pending_state(live, hook):
            edits = hooks.set_events(hook, hooks.install_events(hook))
        yield Fix(PERMISSIONS, hook.annotation(HOOK), _NO_PERMISSIONS, edits)


def _keep_from_deletion(live: Live, hook: Resource) -> list[Edit]:
    """Adds Helm's keep policy to a hook that was an ordinary object in the deployed revision.

    Helm would otherwise run the hook, and then delete it as an object that the chart has dropped.
    """
    deployed = live.in_deployed(hook)
    if deployed is None or hooks.is_hook(deployed) or hook.annotation(KEEP):
        return []
    return [
        edit for key, value in KEPT_FOR_ROLLBACK.items() for edit in hook.annotation(key).set(value)
    ]


def _permission_hooks(release: Release) -> list[Resource]:
    """The servers' roles and bindings that are hooks, and that each upgrade recreates."""
    if not any(map(hooks.is_hook, release.of_kind(*_PERMISSION_KINDS))):
        return []
    permissions = release.analysis(Permissions)
    found = [each for server in release.servers for each in permissions.rbac_objects_of(server)]
    roles_first = sorted(dict.fromkeys(found), key=lambda each: each.kind.endswith("Binding"))
    return [
        each for each in roles_first if release.host.reruns(each) and not hooks.is_short_lived(each)
    ]


def _pending_state(live: Live, hook: Resource) -> dict[str, Any] | None:
    """The state that the hook would bring about, if this upgrade has to run it, or else None.

    It has to run if it was no hook in the deployed revision, is gone from the cluster, differs from
    the deployed one, or asks for something that the live one lacks. On a first install the result
    is None.
    """
    if not live.is_upgrade:
        return None
    wanted = _effective_state(hook)
    deployed, in_cluster = live.in_deployed(hook), live.in_cluster(hook)
    is_stale = in_cluster is not None and not wanted.items() <= _effective_state(in_cluster).items()
    is_new = deployed is None or not hooks.is_hook(deployed) or live.is_gone(hook)
    if is_new or is_stale or (deployed and _effective_state(deployed) != wanted):
        # With the time, so that the pods are replaced even if this state was asked for once before.
        return {**wanted, "made": live.apply.started}
    return None


def _effective_state(resource: Resource) -> dict[str, Any]:
    """The fields of a ServiceAccount, role or binding that matter to a pod.

    The labels that change with each version of a chart are left out.
    """
    metadata = {
        f"{part} {key}": value
        for part in ("annotations", "labels")
        for key, value in (resource / "metadata" / part).as_str_map().items()
        if "helm.sh/" not in key and not key.startswith(("app.kubernetes.io/", "postrender/"))
    }
    pull_secrets = {
        f"pull {(each / 'name').as_str()}": "" for each in (resource / "imagePullSecrets").items()
    }
    grants = {
        key: _normalised_entries(resource / key) for key in ("rules", "subjects") if resource / key
    }
    role = {"role": resource.as_str("roleRef", "name")} if resource / "roleRef" else {}
    automount = (resource / "automountServiceAccountToken").value
    return {**metadata, **pull_secrets, **grants, **role, "automount": automount}


def _normalised_entries(listed: Field) -> list[dict[str, Any]]:
    """The RBAC `rules` or `subjects`, without what the API server adds or drops.

    That is a subject's `apiGroup`, and empty values.
    """
    return [
        {key: value for key, value in each.mapping().items() if value and key != "apiGroup"}
        for each in listed.items()
    ]


def _remove_delete_policy(policy: Field, removed: str, fallback: str) -> list[Edit]:
    """Removes one policy from a hook's delete-policy annotation, leaving `fallback` if no other."""
    # With no policy at all, Argo CD's default is to recreate.
    return policy.update(
        ", ".join([word for word in policy.as_comma_list() if word != removed] or [fallback])
    )


def _apply_in_place(hook: Resource) -> list[Edit]:
    """Removes the delete policy that has Argo CD recreate the hook on each sync.

    Argo CD applies a hook that exists like any other object, so changes still arrive.
    """
    helm, argo = hook.annotation(DELETE_POLICY), hook.annotation(ARGO_DELETE_POLICY)
    edits = []
    if "BeforeHookCreation" in argo.as_comma_list():
        edits += _remove_delete_policy(argo, "BeforeHookCreation", "HookFailed")
    if "before-hook-creation" in helm.as_comma_list() or not (
        helm.as_comma_list() or argo.as_comma_list()
    ):
        edits += _remove_delete_policy(helm, "before-hook-creation", "hook-failed")
    return edits


def _stop_recreating(release: Release, account: Resource) -> Iterator[Outcome]:
    """Has Argo CD update the ServiceAccount in place, or makes it an install-only hook for Helm."""
    in_place = release.host.repeats_install_hooks
    if in_place:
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
