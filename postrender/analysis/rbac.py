"""Who in the release may write webhook configurations."""

from collections import defaultdict

from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.workloads import Workload

_WRITING_VERBS = {"*", "create", "update", "patch", "delete", "deletecollection"}
_HARMLESS_ROLES = {"view", "edit", "admin", "system:auth-delegator", "system:discovery"}


def configuration_kinds(rule: Field) -> list[str]:
    """The kinds of webhook configuration that an RBAC rule speaks of."""
    if {"*", kinds.ADMISSION_GROUP}.isdisjoint((rule / "apiGroups").words()):
        return []
    named = (rule / "resources").words()
    return [kind for kind in kinds.CONFIGURATIONS if "*" in named or kinds.plural(kind) in named]


class Access:
    def __init__(self, release: Release) -> None:
        self._release = release
        self.bindings: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        self._grants = {role: _grants(role) for role in release.of_kind("ClusterRole")}
        self._anyone = {grant for grants in self._grants.values() for grant in grants}
        for binding in release.of_kind("ClusterRoleBinding", "RoleBinding"):
            self._anyone |= self._granted_by(binding)
            for subject in (binding / "subjects").items():
                namespace = (subject / "namespace").word() or release.namespace_of(binding)
                self.bindings[namespace, (subject / "name").word()].append(binding)

    def bindings_of(self, workload: Workload) -> list[Resource]:
        namespace = self._release.namespace_of(workload.resource)
        return self.bindings.get((namespace, workload.account), [])

    def roles_of(self, binding: Resource) -> list[Resource]:
        kind, name = ((binding / "roleRef" / key).word() for key in ("kind", "name"))
        return self._release.find(kind, name, self._release.namespace_of(binding))

    def _granted_by(self, binding: Resource) -> set[tuple[str, str]]:
        if binding.kind != "ClusterRoleBinding":
            return set()
        if roles := self.roles_of(binding):
            return {grant for role in roles for grant in self._grants.get(role, ())}
        # A role from outside the release, such as cluster-admin, may allow anything.
        harmless = (binding / "roleRef" / "name").word() in _HARMLESS_ROLES
        return set() if harmless else {(kind, "") for kind in kinds.CONFIGURATIONS}

    def anyone_may_write(self, kind: str, name: str) -> bool:
        return (kind, "") in self._anyone or (kind, name) in self._anyone

    def may_write(self, workload: Workload, name: str) -> bool:
        granted = (grant for b in self.bindings_of(workload) for grant in self._granted_by(b))
        return any(allowed in ("", name) for _, allowed in granted)


def _grants(role: Resource) -> set[tuple[str, str]]:
    """Pairs of kind and name, where the empty name stands for any."""
    if not role.may_contain(b"admissionregistration", b"*", b"aggregationRule"):
        return set()
    if role / "aggregationRule":
        return {(kind, "") for kind in kinds.CONFIGURATIONS}
    return {
        (kind, name)
        for rule in (role / "rules").items()
        for kind in configuration_kinds(rule)
        if not _WRITING_VERBS.isdisjoint((rule / "verbs").words())
        for name in (rule / "resourceNames").words() or [""]
    }
