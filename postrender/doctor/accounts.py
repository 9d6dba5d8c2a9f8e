"""Whether a server still has the account and the permissions that its release gave it."""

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
    for server in [each for each in servers if each.resource.kind != "Pod"] or servers[:1]:
        try:
            yield from _account(snapshot, server)
            yield from _permissions(snapshot, server)
        except ApiError as error:
            message = f"Could not check the server's account and permissions: {error}."
            remedy = "Run again with the ClusterRole postrender-doctor."
            yield hazards.SKIPPED.at(server.resource.root, message, remedy)


def _account(snapshot: Snapshot, server: Workload) -> Iterator[Problem]:
    name, home = server.service_account, server.namespace
    if name == "default" or snapshot.connection.get(builtin.ACCOUNTS, home, name):
        return
    history = snapshot.history_of(server.resource)
    rendered = history.render.find("ServiceAccount", name, home) if history else []
    # As a hook, it may be made on a first install only.
    create = commands.run(snapshot, "create", "serviceaccount", name, namespace=home)
    restore = commands.DEPLOY if rendered and not hooks.is_hook(rendered[0]) else create
    yield hazards.NO_ACCOUNT.at(
        server.pod / "serviceAccountName",
        f"The ServiceAccount {name} is gone, so the server has no access and no new pod starts.",
        commands.in_order(restore, remedies.restart(snapshot, [server])),
    )


def _permissions(snapshot: Snapshot, server: Workload) -> Iterator[Problem]:
    if (history := snapshot.history_of(server.resource)) is None:
        return
    access, account = (
        history.render.analysis(Permissions),
        ServiceAccountRef(server.namespace, server.service_account),
    )
    bindings = access.bindings.get(account, [])
    lost, others = [], set[str]()
    for given in (each for binding in bindings for each in (binding, *access.roles_of(binding))):
        is_for_jobs = hooks.is_hook(given) and hooks.INSTALL.isdisjoint(hooks.events(given))
        if is_for_jobs or hooks.is_short_lived(given):
            continue
        home = history.render.namespace_of(given)
        found = snapshot.connection.get(
            builtin.collection(f"{kinds.RBAC_GROUP}/v1", given.kind), home, given.name
        )
        subjects = (LiveResource(found) / "subjects").items() if found else []
        held = {
            ServiceAccountRef(each.as_str("namespace") or home, each.as_str("name"))
            for each in subjects
        }
        if found is None:
            lost.append(f"{given.title} is gone")
        elif given in bindings and account not in held:
            others |= (theirs := {each.namespace for each in held} - {account.namespace})
            state = f"now serves the install in {min(theirs)}" if theirs else "no longer names it"
            lost.append(f"{given.title} {state}")
    steps = [commands.DEPLOY, remedies.restart(snapshot, [server])]
    if others:
        steps[0] += " with `--option unique-names.scope=cluster`"
        steps.append(remedies.repair_other(min(others)))
    if lost:
        message = f"The account {account.name} has lost permissions: {', '.join(lost)}."
        yield hazards.NO_BINDING.at(
            server.pod / "serviceAccountName", message, commands.in_order(*steps)
        )
