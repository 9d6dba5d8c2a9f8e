"""The part of unique-names for cluster-scoped objects other than webhook configurations.

It renames ClusterRoles and their bindings where that is asked for or needed, and reports the rest.
"""

from collections import defaultdict
from collections.abc import Iterator

from postrender.analysis import deployed, ownership
from postrender.analysis.outcomes import Fix, Hazard, Outcome
from postrender.analysis.release import Release
from postrender.kube import kinds, naming
from postrender.kube.resource import ORIGINAL_NAME, Edit, Field, Resource

STILL_SHARED = Hazard(
    "shared-cluster-objects",
    "info",
    "Two installs would share other cluster-scoped objects.",
    cause="The chart names a cluster-scoped object after the release alone.",
    repair="Use another release name, or pass --option unique-names.scope=cluster.",
)
KEPT = Hazard(
    "role-rename-refused",
    "warning",
    "A ClusterRole keeps its shared name, since a rename is not safe.",
    cause="A flag or an environment variable has the role's name, or an install-only hook has it.",
    repair="Give each install its own release name.",
)
HAZARDS = (STILL_SHARED, KEPT)

_RBAC = ("ClusterRole", "ClusterRoleBinding")
_REASON = "a second install would take over the cluster-wide name, and with it the permissions"


def other_cluster_objects(release: Release) -> list[Resource]:
    """The cluster-scoped objects, apart from webhook configurations, CRDs and Namespaces.

    CRDs and Namespaces are meant to be shared.
    """
    return [
        resource
        for resource in release.resources
        if resource.kind not in (kinds.CRD, "Namespace", *kinds.CONFIGURATIONS)
        and kinds.is_cluster_scoped(resource.group, resource.kind)
    ]


def plan(release: Release, scope: str, pattern: str) -> Iterator[Outcome]:
    """Renames ClusterRoles and their bindings, and notes the objects that stay shared.

    With `scope=cluster` and a known namespace, it renames them all. Otherwise it renames only those
    that the live cluster shows another install to use, or that an earlier deploy renamed.
    """
    renames_all = scope == "cluster" and kinds.is_namespace_name(release.namespace)
    if renames_all or release.live:
        yield from _rename_rbac(release, pattern, renames_all)
    # A deploy that reads the cluster sees whether there is a second install, and needs no advice.
    if release.live and release.live.cluster.kinds_read:
        return
    for resource in other_cluster_objects(release):
        if not resource.annotation(ORIGINAL_NAME) and not (renames_all and resource.kind in _RBAC):
            yield STILL_SHARED.at(
                resource / "metadata" / "name",
                "A second install under the same release name would share this cluster-scoped "
                "object.",
                "Use another release name, or set unique-names.scope=cluster for ClusterRoles "
                "and their bindings.",
            )


def _is_used_by_other_install(release: Release, resource: Resource) -> bool:
    """Whether the cluster has an object of this name that belongs to another install."""
    live = release.live
    namespaces = ownership.referenced_namespaces(resource)
    if live is None or live.apply.takes_ownership:
        return False
    return bool(ownership.other_owner(live, resource.kind, resource.name, namespaces))


def _new_name(release: Release, resource: Resource, pattern: str, is_taken: bool) -> str:
    """The name that postrender deployed the object under, or else the one from the pattern."""
    original = resource.original_name
    derived = naming.from_pattern(pattern, original, release.namespace, is_taken=is_taken)
    return deployed.name_from_postrender(release, resource) or derived


def _rename(release: Release, resource: Resource, pattern: str, is_taken: bool) -> list[Edit]:
    """The edits that give an object its new name and record the chart's name."""
    edits = (resource / "metadata" / "name").update(_new_name(release, resource, pattern, is_taken))
    if not edits:
        return []
    return edits + resource.annotation(ORIGINAL_NAME).update(resource.original_name)


def _rename_rbac(release: Release, pattern: str, renames_all: bool) -> Iterator[Outcome]:
    """Renames each ClusterRole together with its bindings, and bindings of roles from elsewhere.

    RBAC rules that name a role gain its new name. A role that cannot be renamed gets a warning.
    Without `renames_all`, it renames only what another install uses or an earlier deploy renamed.
    """

    def should_rename(*group: Resource) -> bool:
        return renames_all or any(
            deployed.name_from_postrender(release, each) or _is_used_by_other_install(release, each)
            for each in group
        )

    def cannot_be_renamed(resource: Resource) -> bool:
        """Whether this is an install-only hook that already ran under the chart's name."""
        is_new = release.live is not None and not release.live.is_upgrade
        gets_new_name_on_install = is_new or deployed.name_from_postrender(release, resource)
        return release.host.keeps_as_installed(resource) and not gets_new_name_on_install

    bindings: dict[str, list[Resource]] = defaultdict(list)
    for binding in release.of_kind("ClusterRoleBinding", "RoleBinding"):
        name = binding.as_str("roleRef", "name")
        if binding.as_str("roleRef", "kind") == "ClusterRole" and release.find("ClusterRole", name):
            bindings[name].append(binding)
        elif (
            binding.kind == "ClusterRoleBinding"
            and should_rename(binding)
            and not cannot_be_renamed(binding)
        ):
            edits = _rename(release, binding, pattern, _is_used_by_other_install(release, binding))
            yield Fix(STILL_SHARED, binding / "metadata" / "name", _REASON, edits)
    granted = _resource_names_by_role(release)
    configured_names = _configured_role_names(release)
    for role in release.of_kind("ClusterRole"):
        if not should_rename(role, *bindings[role.name]):
            continue
        if role.name in configured_names or any(
            map(cannot_be_renamed, (role, *bindings[role.name]))
        ):
            yield KEPT.at(
                role / "metadata" / "name",
                "Not renamed: a program is told this ClusterRole's name, or an install-only "
                "hook has it.",
                "Give each install its own release name.",
            )
            continue
        is_taken = any(
            _is_used_by_other_install(release, each) for each in (role, *bindings[role.name])
        )
        new_name = _new_name(release, role, pattern, is_taken)
        edits = _rename(release, role, pattern, is_taken)
        for binding in bindings[role.name]:
            repointed = (binding / "roleRef" / "name").update(new_name)
            # roleRef is immutable, so a binding that points elsewhere needs a new name too.
            if repointed or binding.kind == "ClusterRoleBinding":
                edits += repointed + _rename(release, binding, pattern, is_taken)
        for names in granted[role.name]:
            if new_name not in names.as_str_list():
                edits += names.append(new_name)
        yield Fix(STILL_SHARED, role / "metadata" / "name", _REASON, edits)


def _resource_names_by_role(release: Release) -> dict[str, list[Field]]:
    """By ClusterRole name, the RBAC `resourceNames` lists that grant a right on that role."""
    found = defaultdict(list)
    for role in release.of_kind("ClusterRole", "Role"):
        for rule in (role / "rules").items():
            if "clusterroles" in rule.as_str_list("resources"):
                for name in rule.as_str_list("resourceNames"):
                    found[name].append(rule / "resourceNames")
    return found


def _configured_role_names(release: Release) -> set[str]:
    """The values of flags and environment variables that have "role" in their name.

    A controller that binds a role at run time gets the role's name that way.
    """
    found = set()
    for workload in release.workloads.values():
        for container in workload.containers:
            found |= {
                flag.value or "" for flag in container.flags.all if "role" in flag.name.lower()
            }
            found |= {value for key, value in container.env_values.items() if "role" in key.lower()}
    return found
