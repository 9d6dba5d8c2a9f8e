"""The part of unique-names that deals with cluster-scoped objects other than webhooks."""

from collections import defaultdict
from collections.abc import Iterator

from postrender.analysis import ownership
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource

STILL_SHARED = Hazard(
    "shared-cluster-objects",
    "info",
    "Two installs would share other cluster-scoped objects.",
    cause="The chart names a cluster-scoped object after the release alone.",
    repair="Use another release name, or set unique-names.scope=cluster.",
)
KEPT = Hazard(
    "role-rename-refused",
    "warning",
    "A ClusterRole keeps its shared name, since a rename is not safe.",
    cause="A program is told the role's name, or an upgrade would not reach the hook that has it.",
    repair="Give each install its own release name.",
)
HAZARDS = (STILL_SHARED, KEPT)

_RBAC = ("ClusterRole", "ClusterRoleBinding")
_REASON = "a second install would take over the cluster-wide name, and with it the permissions"


def others(release: Release) -> list[Resource]:
    """Sharing CRDs and Namespaces is what they are for."""
    return [
        resource
        for resource in release.resources
        if resource.kind not in (kinds.CRD, "Namespace", *kinds.CONFIGURATIONS)
        and kinds.is_cluster_scoped(resource.group, resource.kind)
    ]


def plan(release: Release, scope: str, pattern: str) -> Iterator[Outcome]:
    renames_all = scope == "cluster" and kinds.is_namespace_name(release.namespace)
    if renames_all or release.live:
        yield from _rename_rbac(release, pattern, renames_all)
    # A deploy sees whether there is a second install.
    for resource in [] if release.live and release.live.cluster.kinds_read else others(release):
        if not resource.annotation(ORIGINAL_NAME) and not (renames_all and resource.kind in _RBAC):
            yield STILL_SHARED.at(
                resource / "metadata" / "name",
                "A second install under the same release name would share this cluster-scoped "
                "object.",
                "Use another release name, or set unique-names.scope=cluster for ClusterRoles "
                "and their bindings.",
            )


def _deployed_name(release: Release, resource: Resource) -> str:
    """The name that postrender has given it in the deployed revision, if any."""
    earlier = release.live.deployed.release.of_kind(resource.kind) if release.live else []
    renamed = (each for each in earlier if each.name != each.original_name)
    return next((each.name for each in renamed if each.original_name == resource.original_name), "")


def _is_held(release: Release, resource: Resource) -> bool:
    live, homes = release.live, ownership.pointed_at(resource)
    if live is None or live.apply.takes_ownership:
        return False
    return bool(ownership.other_holder(live, resource.kind, resource.name, homes))


def _new_name(release: Release, resource: Resource, pattern: str, is_taken: bool) -> str:
    original = resource.original_name
    derived = naming.from_pattern(pattern, original, release.namespace, is_taken=is_taken)
    return _deployed_name(release, resource) or derived


def _rename(release: Release, resource: Resource, pattern: str, is_taken: bool) -> list[Edit]:
    edits = (resource / "metadata" / "name").update(_new_name(release, resource, pattern, is_taken))
    return (
        edits + resource.annotation(ORIGINAL_NAME).update(resource.original_name) if edits else []
    )


def _rename_rbac(release: Release, pattern: str, renames_all: bool) -> Iterator[Outcome]:
    def is_wanted(*group: Resource) -> bool:
        return renames_all or any(_deployed_name(release, r) or _is_held(release, r) for r in group)

    def is_frozen(resource: Resource) -> bool:
        is_new = release.live is not None and not release.live.is_upgrade
        has_its_name = is_new or _deployed_name(release, resource)
        return release.host.keeps_as_installed(resource) and not has_its_name

    bindings: dict[str, list[Resource]] = defaultdict(list)
    for binding in release.of_kind("ClusterRoleBinding", "RoleBinding"):
        name = binding.as_str("roleRef", "name")
        if binding.as_str("roleRef", "kind") == "ClusterRole" and release.find("ClusterRole", name):
            bindings[name].append(binding)
        elif binding.kind == "ClusterRoleBinding" and is_wanted(binding) and not is_frozen(binding):
            edits = _rename(release, binding, pattern, _is_held(release, binding))
            yield Fix(STILL_SHARED, binding / "metadata" / "name", _REASON, edits)
    granted, told = _granted_names(release), _roles_in_settings(release)
    for role in release.of_kind("ClusterRole"):
        if not is_wanted(role, *bindings[role.name]):
            continue
        if role.name in told or any(map(is_frozen, (role, *bindings[role.name]))):
            yield KEPT.at(
                role / "metadata" / "name",
                "Not renamed: a program is told this ClusterRole's name, or an install-only "
                "hook has it.",
                "Give each install its own release name.",
            )
            continue
        is_taken = any(_is_held(release, each) for each in (role, *bindings[role.name]))
        new = _new_name(release, role, pattern, is_taken)
        edits = _rename(release, role, pattern, is_taken)
        for binding in bindings[role.name]:
            repointed = (binding / "roleRef" / "name").update(new)
            # roleRef is immutable, so a binding that points elsewhere needs a new name too.
            if repointed or binding.kind == "ClusterRoleBinding":
                edits += repointed + _rename(release, binding, pattern, is_taken)
        for names in granted[role.name]:
            edits += [] if new in names.as_str_list() else names.append(new)
        yield Fix(STILL_SHARED, role / "metadata" / "name", _REASON, edits)


def _granted_names(release: Release) -> dict[str, list[Field]]:
    """The `resourceNames` lists that speak of ClusterRoles, as in a right to bind one."""
    found = defaultdict(list)
    for role in release.of_kind("ClusterRole", "Role"):
        for rule in (role / "rules").items():
            if "clusterroles" in rule.as_str_list("resources"):
                for name in rule.as_str_list("resourceNames"):
                    found[name].append(rule / "resourceNames")
    return found


def _roles_in_settings(release: Release) -> set[str]:
    """A controller that binds a role at run time gets its name from a flag or a variable."""
    found = set()
    for workload in release.workloads.values():
        for container in workload.containers:
            found |= {
                flag.value or "" for flag in container.flags.all if "role" in flag.name.lower()
            }
            found |= {value for key, value in container.env_values.items() if "role" in key.lower()}
    return found
