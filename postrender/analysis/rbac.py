"""What the release's own RBAC lets each of its workloads do."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import Coverage, names_resource
from postrender.kube.workloads import Workload

READS = ("get", "list", "watch")
_VERBS = {"CREATE": ("create",), "UPDATE": ("update", "patch"), "DELETE": ("delete",)}
_WRITING_VERBS = {"*", "create", "update", "patch", "delete", "deletecollection"}
_READ_ONLY_ROLES = {"view", "system:auth-delegator", "system:discovery"}
_ROLES_WITHOUT_WEBHOOK_ACCESS = {*_READ_ONLY_ROLES, "edit", "admin"}


class ServiceAccountRef(NamedTuple):
    namespace: str
    name: str


class Grant(NamedTuple):
    """One rule of a Role or a ClusterRole. `names` are its resourceNames."""

    groups: tuple[str, ...]
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()

    def has_verb(self, verbs: Iterable[str]) -> bool:
        """Whether the rule allows any of the verbs."""
        return "*" in self.verbs or any(verb in self.verbs for verb in verbs)

    def allows(self, group: str, resource: str, verbs: Iterable[str], name: str = "") -> bool:
        """Whether the rule allows any of the verbs on a resource, or on one named object.

        Without `name`, a rule counts even if its resourceNames limit it to some objects.
        """
        return (
            ("*" in self.groups or group in self.groups)
            and ("*" in self.resources or resource in self.resources)
            and (not name or not self.names or name in self.names)
            and self.has_verb(verbs)
        )

    def allows_intercepted(self, coverage: Coverage, operations: Collection[str]) -> bool:
        """Whether the rule allows one of these operations on something a webhook intercepts.

        The operations are CREATE, UPDATE or DELETE.
        """
        return any(
            ("*" in (*rule.groups, *self.groups) or not set(rule.groups).isdisjoint(self.groups))
            and any(
                resource == "*" or names_resource(pattern, resource)
                for pattern in rule.resources
                for resource in self.resources
            )
            and any(
                self.has_verb(_VERBS[operation])
                for operation in operations
                if operation in rule.operations or "*" in rule.operations
            )
            for rule in coverage.rules
        )


_EVERYTHING = Grant(("*",), ("*",), ("*",))


def configuration_kinds(rule: Field) -> list[str]:
    """The kinds of webhook configuration that an RBAC rule covers."""
    if {"*", kinds.ADMISSION_GROUP}.isdisjoint(rule.as_str_list("apiGroups")):
        return []
    named = rule.as_str_list("resources")
    return [kind for kind in kinds.CONFIGURATIONS if "*" in named or kinds.plural(kind) in named]


class Permissions:
    """The release's roles and bindings, indexed to answer what a ServiceAccount may do."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self.bindings: dict[ServiceAccountRef, list[Resource]] = defaultdict(list)
        self._by_user_or_group: dict[str, list[Resource]] = defaultdict(list)
        self._writable_by_role = {
            role: _configuration_writes(role) for role in release.of_kind("ClusterRole")
        }
        self._rules_of = cache(_rules_of)
        self._grants: dict[ServiceAccountRef, list[Grant]] = {}
        self._writable_by_anyone = {
            grant for grants in self._writable_by_role.values() for grant in grants
        }
        for binding in release.of_kind("ClusterRoleBinding", "RoleBinding"):
            self._writable_by_anyone |= self._writable_through(binding)
            for subject in (binding / "subjects").items():
                name = subject.as_str("name")
                if subject.as_str("kind") in ("User", "Group"):
                    self._by_user_or_group[name].append(binding)
                else:
                    namespace = subject.as_str("namespace") or release.namespace_of(binding)
                    self.bindings[ServiceAccountRef(namespace, name)].append(binding)

    def account_of(self, workload: Workload) -> ServiceAccountRef:
        """The ServiceAccount that a workload's pods run as."""
        return ServiceAccountRef(
            self._release.namespace_of(workload.resource), workload.service_account
        )

    def bindings_of(self, account: ServiceAccountRef) -> list[Resource]:
        """The bindings that name a ServiceAccount directly, as a user, or by one of its groups."""
        subjects = (
            f"system:serviceaccount:{account.namespace}:{account.name}",
            f"system:serviceaccounts:{account.namespace}",
            "system:serviceaccounts",
            "system:authenticated",
        )
        shared = [
            binding for subject in subjects for binding in self._by_user_or_group.get(subject, ())
        ]
        return self.bindings.get(account, []) + shared

    def roles_of(self, binding: Resource) -> list[Resource]:
        """The rendered roles that a binding's roleRef names."""
        kind, name = (binding.as_str("roleRef", key) for key in ("kind", "name"))
        return self._release.find(kind, name, self._release.namespace_of(binding))

    def rbac_objects_of(self, workload: Workload) -> list[Resource]:
        """The rendered bindings that name a workload's ServiceAccount, and then their roles."""
        bindings = self.bindings_of(self.account_of(workload))
        return [*bindings, *(role for binding in bindings for role in self.roles_of(binding))]

    def _granted_by(self, binding: Resource) -> Iterator[Grant]:
        """The rules that a binding gives its subjects. A role that is not rendered may give all."""
        roles, name = self.roles_of(binding), binding.as_str("roleRef", "name")
        # A role from outside the release may allow anything, unless it is one of Kubernetes' own.
        if (
            not roles
            and name not in _READ_ONLY_ROLES
            and not name.startswith(("system:", "extension-apiserver"))
        ):
            yield _EVERYTHING
        for role in roles:
            yield from self._rules_of(role)

    def grants_of(self, account: ServiceAccountRef) -> list[Grant]:
        """The distinct rules of all the roles that are bound to a ServiceAccount."""
        if account not in self._grants:
            bindings = self.bindings_of(account)
            grants = (grant for binding in bindings for grant in self._granted_by(binding))
            self._grants[account] = list(dict.fromkeys(grants))
        return list(self._grants[account])

    def allows(self, workload: Workload, group: str, resource: str, *verbs: str) -> bool:
        """Whether a workload may use any of the verbs on some object of a resource.

        A rule counts whatever its namespace and its resourceNames. A role that is not rendered is
        taken to allow everything, unless it is a `system:` role or a read-only one of Kubernetes.
        """
        grants = self.grants_of(self.account_of(workload))
        return any(grant.allows(group, resource, verbs) for grant in grants)

    def _cluster_wide_grants(self, workload: Workload) -> Iterator[Grant]:
        """The rules that a workload has through ClusterRoleBindings, but for harmless built-ins."""
        for binding in self.bindings_of(self.account_of(workload)):
            is_harmless = not self.roles_of(binding) and _is_harmless(binding)
            if binding.kind == "ClusterRoleBinding" and not is_harmless:
                yield from self._granted_by(binding)

    def may_read(self, workload: Workload, configuration: Resource) -> bool:
        """Whether a workload may read that webhook configuration."""
        resource = kinds.plural(configuration.kind)
        return any(
            grant.allows(kinds.ADMISSION_GROUP, resource, READS, configuration.name)
            for grant in self._cluster_wide_grants(workload)
        )

    def may_create(self, workload: Workload, kind: str) -> bool:
        """Whether a workload may create webhook configurations of that kind."""
        return any(
            grant.allows(kinds.ADMISSION_GROUP, kinds.plural(kind), ("create",))
            for grant in self._cluster_wide_grants(workload)
        )

    def _writable_through(self, binding: Resource) -> set[tuple[str, str]]:
        """The kind and name of each webhook configuration that a binding lets its subjects write.

        An empty name stands for any.
        """
        if binding.kind != "ClusterRoleBinding":
            return set()
        if roles := self.roles_of(binding):
            return {grant for role in roles for grant in self._writable_by_role.get(role, ())}
        return set() if _is_harmless(binding) else {(kind, "") for kind in kinds.CONFIGURATIONS}

    def anyone_may_write(self, kind: str, name: str) -> bool:
        """Whether any ClusterRole or binding of the release allows writing that configuration."""
        return (kind, "") in self._writable_by_anyone or (kind, name) in self._writable_by_anyone

    def may_write(self, workload: Workload, name: str, *, as_itself: bool = False) -> bool:
        """Whether a workload may create, change or delete a webhook configuration of this name.

        Either kind of webhook configuration counts. With `as_itself`, only bindings to the
        ServiceAccount count, and not those to its groups or user name.
        """
        account = self.account_of(workload)
        bindings = self.bindings.get(account, []) if as_itself else self.bindings_of(account)
        return any(
            writable in ("", name)
            for binding in bindings
            for _, writable in self._writable_through(binding)
        )


def _rules_of(role: Resource) -> list[Grant]:
    """A role's rules. An aggregated role may come to allow anything."""
    keys = ("apiGroups", "resources", "verbs", "resourceNames")
    grants = [
        Grant(*(tuple(rule.as_str_list(key)) for key in keys)) for rule in (role / "rules").items()
    ]
    return [_EVERYTHING, *grants] if role / "aggregationRule" else grants


def _is_harmless(binding: Resource) -> bool:
    """Whether a binding's role is a built-in one with no access to webhook configurations."""
    return binding.as_str("roleRef", "name") in _ROLES_WITHOUT_WEBHOOK_ACCESS


def _configuration_writes(role: Resource) -> set[tuple[str, str]]:
    """The kind and name of each webhook configuration that a ClusterRole allows writing.

    An empty name stands for any.
    """
    if not role.may_contain(b"admissionregistration", b"*", b"aggregationRule"):
        return set()
    if role / "aggregationRule":
        return {(kind, "") for kind in kinds.CONFIGURATIONS}
    return {
        (kind, name)
        for rule in (role / "rules").items()
        for kind in configuration_kinds(rule)
        if not _WRITING_VERBS.isdisjoint(rule.as_str_list("verbs"))
        for name in rule.as_str_list("resourceNames") or [""]
    }
