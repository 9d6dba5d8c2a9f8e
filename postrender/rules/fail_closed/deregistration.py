"""Takes away an operator's right to delete its own webhook configuration.

An operator that fails open deletes it on exit, even if a newer pod has just registered it. The
newer pod may then create it again, as an object that no deploy tool tracks.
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
    "An operator pod that ends can delete the webhook configuration.",
    cause="The operator deregisters on exit unless it fails closed, and its role allows that.",
    repair="Render through postrender, which takes the verb `delete` for that configuration away.",
)
HAZARDS = (DEREGISTERS,)
_OTHER_VERBS = ["get", "list", "watch", "create", "update", "patch"]


def prevent(release: Release, operator: Operator) -> Iterator[Outcome]:
    access = release.analysis(Permissions)
    bindings = access.bindings_of(access.account_of(operator.workload))
    roles = [r for b in bindings if b.kind == "ClusterRoleBinding" for r in access.roles_of(b)]
    for role in dict.fromkeys(roles):
        rules = [rule for rule in (role / "rules").items() if _allows_deletion(rule, operator)]
        if rules and not _has_cleanup_job(release):
            edits = [edit for rule in rules for edit in _split(release, operator, rule)]
            reason = "an old pod would delete the webhook configuration as it ends"
            yield Fix(DEREGISTERS, role / "rules", reason, edits)


def may_deregister(release: Release, operator: Operator, name: str) -> bool:
    """Whether the operator's roles in the render let it delete a configuration of that name."""
    access = release.analysis(Permissions)
    return any(
        grant.allows(kinds.ADMISSION_GROUP, kinds.plural(kinds.MUTATING), ["delete"], name)
        for grant in access.grants_of(access.account_of(operator.workload))
    )


def _allows_deletion(rule: Field, operator: Operator) -> bool:
    """A rule for every group or resource is left alone, since RBAC has no way to except one."""
    names = rule.as_str_list("resourceNames")
    return (
        kinds.ADMISSION_GROUP in rule.as_str_list("apiGroups")
        and any(kinds.plural(kind) in rule.as_str_list("resources") for kind in operator.kinds)
        and "*" not in rule.as_str_list("resources")
        and not {"delete", "*"}.isdisjoint(rule.as_str_list("verbs"))
        and (not names or operator.name in names)
    )


def _has_cleanup_job(release: Release) -> bool:
    """Whether a Job may need the same right, to remove the configuration on uninstall."""
    jobs = (workload for workload in release.workloads.values() if workload.is_job)
    words = (word for job in jobs for container in job.containers for word in container.args)
    return any("webhookconfiguration" in word.lower() for word in words)


def _split(release: Release, operator: Operator, rule: Field) -> list[Edit]:
    """Removes `delete` from the rule, and gives it back for everything else that needs it."""
    verbs, names = rule.as_str_list("verbs"), rule.as_str_list("resourceNames")
    registered = [kinds.plural(kind) for kind in operator.kinds]
    own = [each for each in rule.as_str_list("resources") if each in registered]
    others = [each for each in rule.as_str_list("resources") if each not in registered]
    former = _former_names(release, operator, rule.resource)
    if names:
        former = [name for name in names if name != operator.name]

    deleting = {**rule.mapping(), "verbs": ["delete"]}
    added = [{**deleting, "resources": others}] if others else []
    added += [{**deleting, "resources": own, "resourceNames": former}] if former else []
    edits = [edit for each in added for edit in (rule.resource / "rules").append(each)]
    if "*" in verbs:
        return edits + (rule / "verbs").update(_OTHER_VERBS)
    if set(verbs) == {"delete"}:
        return edits + rule.remove()
    listed = (rule / "verbs").items()
    return edits + [edit for verb in listed if verb.as_str() == "delete" for edit in verb.remove()]


def _former_names(release: Release, operator: Operator, role: Resource) -> list[str]:
    """The configurations that a pod of another revision has to delete with this role."""
    live, names = release.live, []
    if operator.original_name != operator.name:
        # Otherwise both configurations would call the operator, and pods be mutated twice.
        homes = [operator.service.namespace]
        if not (
            live and ownership.other_holder(live, kinds.MUTATING, operator.original_name, homes)
        ):
            names.append(operator.original_name)
    # Helm's rollback does not restore a hook, and 0.2.0's probe has to delete its draft.
    host = release.host
    outlives_rollback = hooks.is_hook(role) and host.runs_hooks and not host.repeats_install_hooks
    if outlives_rollback and (live is None or _has_had_probe(live.deployed.release, operator)):
        names.append(operator.draft_name)
    return names


def _has_had_probe(stored: Release, operator: Operator) -> bool:
    rules = (rule for role in stored.of_kind("ClusterRole") for rule in (role / "rules").items())
    is_granted = any(operator.draft_name in rule.as_str_list("resourceNames") for rule in rules)
    return is_granted or any(each.probe for each in stored.operators)
