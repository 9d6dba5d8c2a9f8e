"""Finds the objects that have no purpose once cert-manager issues the certificate."""

from postrender.analysis.rbac import Permissions, ServiceAccountRef
from postrender.analysis.release import Release
from postrender.kube import selectors
from postrender.kube.resource import Resource
from postrender.kube.workloads import Workload
from postrender.rules.cert_manager.sources import CertificateSource


def unused_objects(release: Release, source: CertificateSource) -> list[Resource]:
    """The objects to drop: the chart's Secrets, or else its certificate Jobs.

    With the Jobs go the ServiceAccounts, RBAC and NetworkPolicies that only they use.
    """
    if not source.jobs:
        return source.secrets
    permissions = release.analysis(Permissions)
    staying = [workload for workload in release.workloads.values() if workload not in source.jobs]
    accounts = dict.fromkeys(map(permissions.account_of, source.jobs))
    for workload in staying:
        accounts.pop(permissions.account_of(workload), None)
    # Anything outside the release may run as a namespace's default ServiceAccount.
    unused_accounts = [account for account in accounts if account.name != "default"]
    bindings = [
        binding
        for account in unused_accounts
        for binding in permissions.bindings.get(account, ())
        if _subjects(release, binding) <= set(unused_accounts)
    ]
    still_bound = {
        role
        for binding in release.of_kind("RoleBinding", "ClusterRoleBinding")
        if binding not in bindings
        for role in permissions.roles_of(binding)
    }
    unused = [job.resource for job in source.jobs] + bindings
    unused += [
        resource
        for each in unused_accounts
        for resource in release.find("ServiceAccount", each.name, each.namespace)
    ]
    unused += [
        resource
        for binding in bindings
        for resource in permissions.roles_of(binding)
        if resource not in still_bound
    ]
    unused += [
        policy
        for policy in release.of_kind("NetworkPolicy")
        if _selects(policy, source.jobs) and not _selects(policy, staying)
    ]
    return list(dict.fromkeys(unused))


def _subjects(release: Release, binding: Resource) -> set[ServiceAccountRef]:
    """The subjects of a role binding, each read as a ServiceAccount."""
    return {
        ServiceAccountRef(
            each.as_str("namespace") or release.namespace_of(binding), each.as_str("name")
        )
        for each in (binding / "subjects").items()
    }


def _selects(policy: Resource, workloads: list[Workload]) -> bool:
    """Whether a NetworkPolicy selects the pods of any of these workloads."""
    selector = selectors.read(policy / "spec" / "podSelector")
    return any(selectors.matches(selector, workload.labels) for workload in workloads)
