"""What has no purpose once cert-manager has the certificate."""

from postrender.analysis.rbac import Permissions, ServiceAccountRef
from postrender.analysis.release import Release
from postrender.kube import selectors
from postrender.kube.resource import Resource
from postrender.kube.workloads import Workload
from postrender.rules.cert_manager.sources import CertificateSource


def of(release: Release, supply: CertificateSource) -> list[Resource]:
    """The Secrets, or the Jobs with the accounts, roles and policies that only they use."""
    if not supply.jobs:
        return supply.secrets
    access = release.analysis(Permissions)
    staying = [workload for workload in release.workloads.values() if workload not in supply.jobs]
    accounts = dict.fromkeys(map(access.account_of, supply.jobs))
    for workload in staying:
        accounts.pop(access.account_of(workload), None)
    # Anything outside the release may run as a namespace's default account.
    idle = [account for account in accounts if account.name != "default"]
    bindings = [
        binding
        for account in idle
        for binding in access.bindings.get(account, ())
        if _subjects(release, binding) <= set(idle)
    ]
    still_bound = {
        role
        for binding in release.of_kind("RoleBinding", "ClusterRoleBinding")
        if binding not in bindings
        for role in access.roles_of(binding)
    }
    gone = [job.resource for job in supply.jobs] + bindings
    gone += [r for each in idle for r in release.find("ServiceAccount", each.name, each.namespace)]
    gone += [r for binding in bindings for r in access.roles_of(binding) if r not in still_bound]
    gone += [
        policy
        for policy in release.of_kind("NetworkPolicy")
        if _selects(policy, supply.jobs) and not _selects(policy, staying)
    ]
    return list(dict.fromkeys(gone))


def _subjects(release: Release, binding: Resource) -> set[ServiceAccountRef]:
    return {
        ServiceAccountRef(
            each.as_str("namespace") or release.namespace_of(binding), each.as_str("name")
        )
        for each in (binding / "subjects").items()
    }


def _selects(policy: Resource, workloads: list[Workload]) -> bool:
    selector = selectors.read(policy / "spec" / "podSelector")
    return any(selectors.matches(selector, workload.labels) for workload in workloads)
