"""Checks that a server still has the ServiceAccount and the RBAC objects of its release."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Problem
from postrender.analysis.rbac import Permissions, ServiceAccountRef
from postrender.cluster import builtin
from postrender.cluster.kubectl import ApiError
from postrender.cluster.reader import LiveResource
from postrender.cluster.snapshot import Snapshot
from postrender.doctor import commands, remedies
from postrender.hazards import doctor as hazards
from postrender.kube import hooks, kinds
from postrender.kube.workloads import Workload


def problems(snapshot: Snapshot, servers: list[Workload]) -> Iterator[Problem]:
    """Reports each server's missing ServiceAccount, roles and bindings."""
    controllers = [server for server in servers if server.resource.kind != "Pod"]
    for server in controllers or servers[:1]:
        try:
            yield from _missing_service_account(snapshot, server)
            yield from _lost_permissions(snapshot, server)
        except ApiError as error:
            message = f"Could not check the server's ServiceAccount and permissions: {error}."
            remedy = "Run again with the ClusterRole postrender-doctor."
            yield hazards.SKIPPED.at(server.resource.root, message, remedy)


def _missing_service_account(snapshot: Snapshot, server: Workload) -> Iterator[Problem]:
    """Reports a ServiceAccount that the server's pods name and that does not exist."""
    name, namespace = server.service_account, server.namespace
    if name == "default" or snapshot.connection.get(builtin.ACCOUNTS, namespace, name):
        return
    history = snapshot.history_of(server.resource)
    rendered = history.render.find("ServiceAccount", name, namespace) if history else []
    # As a hook, it may be made on a first install only.
    create = commands.run(snapshot, "create", "serviceaccount", name, namespace=namespace)
    restore = commands.DEPLOY if rendered and not hooks.is_hook(rendered[0]) else create
    yield hazards.NO_ACCOUNT.at(
        server.pod / "serviceAccountName",
        f"The ServiceAccount {name} is gone, so the server has no access and no new pod starts.",
        commands.in_order(restore, remedies.restart(snapshot, [server])),
    )


def _lost_permissions(snapshot: Snapshot, server: Workload) -> Iterator[Problem]:
    """Reports the server's roles and bindings that Helm deployed and the cluster now lacks.

    A binding that no longer names the ServiceAccount counts too: another install may have taken it.
    A hook counts only if it runs on install, and is not deleted once the hooks have succeeded.
    """
    if (history := snapshot.history_of(server.resource)) is None:
        return
    permissions = history.render.analysis(Permissions)
    account = ServiceAccountRef(server.namespace, server.service_account)
    bindings = permissions.bindings.get(account, [])
    lost, other_installs = [], set[str]()
    for rbac_object in (
        each for binding in bindings for each in (binding, *permissions.roles_of(binding))
    ):
        is_for_jobs = hooks.is_hook(rbac_object) and hooks.INSTALL.isdisjoint(
            hooks.events(rbac_object)
        )
        if is_for_jobs or hooks.is_short_lived(rbac_object):
            continue
        namespace = history.render.namespace_of(rbac_object)
        live = snapshot.connection.get(
            builtin.collection(f"{kinds.RBAC_GROUP}/v1", rbac_object.kind),
            namespace,
            rbac_object.name,
        )
        subjects = (LiveResource(live) / "subjects").items() if live else []
        bound_accounts = {
            ServiceAccountRef(each.as_str("namespace") or namespace, each.as_str("name"))
            for each in subjects
        }
        if live is None:
            lost.append(f"{rbac_object.title} is gone")
        elif rbac_object in bindings and account not in bound_accounts:
            bound_namespaces = {each.namespace for each in bound_accounts} - {account.namespace}
            other_installs |= bound_namespaces
            state = (
                f"now serves the install in {min(bound_namespaces)}"
                if bound_namespaces
                else "no longer names it"
            )
            lost.append(f"{rbac_object.title} {state}")
    restart = remedies.restart(snapshot, [server])
    steps = [commands.DEPLOY, restart]
    if other_installs:
        deploy = f"{commands.DEPLOY} with `--option unique-names.scope=cluster`"
        steps = [deploy, restart, remedies.repair_other(min(other_installs))]
    if lost:
        message = f"The ServiceAccount {account.name} has lost permissions: {', '.join(lost)}."
        yield hazards.NO_BINDING.at(
            server.pod / "serviceAccountName", message, commands.in_order(*steps)
        )
