"""Takes away an operator's right to delete its webhook configuration.

An operator that fails open deletes the webhook configuration on exit, even if a newer pod has just
registered it. The newer pod may then create it again, as an object that no deploy tool tracks.
"""

from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.kube import hooks, kinds
from postrender.kube.resource import Edit, Field, Resource

DEREGISTERS = Hazard(
    "operator-deregisters",
    "info",
    "An operator pod that exits can delete the webhook configuration.",
    cause="Unless it fails closed, the operator deletes its webhook configuration on exit, and its "
    "role allows that.",
    repair="Render through postrender, which takes away the verb `delete` for that webhook "
    "configuration.",
)
HAZARDS = (DEREGISTERS,)
# What replaces the verb `*` in an RBAC rule that loses `delete`.
_OTHER_VERBS = ["get", "list", "watch", "create", "update", "patch"]


def prevent(release: Release, operator: Operator) -> Iterator[Outcome]:
    """Removes `delete` on the operator's webhook configuration from its ClusterRoles.

    It does nothing if a Job's command line mentions webhook configurations, since that Job may need
    the same right.
    """
    permissions = release.analysis(Permissions)
    bindings = permissions.bindings_of(permissions.account_of(operator.workload))
    roles = [
        role
        for binding in bindings
        if binding.kind == "ClusterRoleBinding"
        for role in permissions.roles_of(binding)
    ]
    for role in dict.fromkeys(roles):
        rules = [rule for rule in (role / "rules").items() if _allows_deletion(rule, operator)]
        if rules and not _job_mentions_webhook_configurations(release):
            edits = [
                edit for rule in rules for edit in _remove_delete_verb(release, operator, rule)
            ]
            reason = "an old pod would delete the webhook configuration as it ends"
            yield Fix(DEREGISTERS, role / "rules", reason, edits)


def may_deregister(release: Release, operator: Operator, name: str) -> bool:
    """Whether the operator's rendered roles let it delete a webhook configuration of this name."""
    permissions = release.analysis(Permissions)
    return any(
        grant.allows(kinds.ADMISSION_GROUP, kinds.plural(kinds.MUTATING), ["delete"], name)
        for grant in permissions.grants_of(permissions.account_of(operator.workload))
    )


def _allows_deletion(rule: Field, operator: Operator) -> bool:
    """Whether an RBAC rule explicitly lets the operator delete its webhook configuration.

    A rule for every group or resource does not count, since RBAC has no way to except one.
    """
    names = rule.as_str_list("resourceNames")
    return (
        kinds.ADMISSION_GROUP in rule.as_str_list("apiGroups")
        and any(kinds.plural(kind) in rule.as_str_list("resources") for kind in operator.kinds)
        and "*" not in rule.as_str_list("resources")
        and not {"delete", "*"}.isdisjoint(rule.as_str_list("verbs"))
        and (not names or operator.configuration_name in names)
    )


def _job_mentions_webhook_configurations(release: Release) -> bool:
    """Whether a Job may need the same right, to remove the webhook configuration on uninstall."""
    jobs = (workload for workload in release.workloads.values() if workload.is_job)
    args = (arg for job in jobs for container in job.containers for arg in container.args)
    return any("webhookconfiguration" in arg.lower() for arg in args)


def _remove_delete_verb(release: Release, operator: Operator, rule: Field) -> list[Edit]:
    """Removes `delete` from an RBAC rule, and adds rules for what may still be deleted.

    That is the rule's other resources, and its other `resourceNames`. If it lists no names, the
    only webhook configurations that stay deletable are those of `_names_to_keep_deletable`.
    """
    verbs, names = rule.as_str_list("verbs"), rule.as_str_list("resourceNames")
    registered = [kinds.plural(kind) for kind in operator.kinds]
    configurations = [each for each in rule.as_str_list("resources") if each in registered]
    others = [each for each in rule.as_str_list("resources") if each not in registered]
    deletable_names = _names_to_keep_deletable(release, operator, rule.resource)
    if names:
        deletable_names = [name for name in names if name != operator.configuration_name]

    deleting = {**rule.mapping(), "verbs": ["delete"]}
    added = []
    if others:
        # `*` also holds verbs that only some resources have, such as `bind` and `escalate`.
        added.append({**(rule.mapping() if "*" in verbs else deleting), "resources": others})
    if deletable_names:
        added.append({**deleting, "resources": configurations, "resourceNames": deletable_names})
    edits = [edit for each in added for edit in (rule.resource / "rules").append(each)]
    if "*" in verbs:
        return edits + (rule / "verbs").update(_OTHER_VERBS)
    if set(verbs) == {"delete"}:
        return edits + rule.remove()
    listed = (rule / "verbs").items()
    return edits + [edit for verb in listed if verb.as_str() == "delete" for edit in verb.remove()]


def _names_to_keep_deletable(release: Release, operator: Operator, role: Resource) -> list[str]:
    """The webhook configurations that a pod of another revision has to delete with this role."""
    live, names = release.live, []
    if operator.original_name != operator.configuration_name:
        # Otherwise both webhook configurations would call the operator, and pods be mutated twice.
        namespaces = [operator.service.namespace]
        if not (
            live and ownership.other_owner(live, kinds.MUTATING, operator.original_name, namespaces)
        ):
            names.append(operator.original_name)
    # Helm's rollback does not restore a hook. A revision made by postrender 0.2.0 may have a probe
    # that has to delete the operator's draft webhook configuration.
    host = release.host
    outlives_rollback = hooks.is_hook(role) and host.runs_hooks and not host.repeats_install_hooks
    if outlives_rollback and (live is None or _has_had_probe(live.deployed.release, operator)):
        names.append(operator.draft_name)
    return names


def _has_had_probe(revision: Release, operator: Operator) -> bool:
    """Whether a revision has the probe of postrender 0.2.0, or still grants its draft's name."""
    rules = (rule for role in revision.of_kind("ClusterRole") for rule in (role / "rules").items())
    is_granted = any(operator.draft_name in rule.as_str_list("resourceNames") for rule in rules)
    return is_granted or any(each.probe for each in revision.operators)
