"""Works out every write of an install, an upgrade or an uninstall. It talks to no cluster."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from postrender.analysis import endpoints, failure_policies, ownership
from postrender.analysis.certificates import issuance, pem_fields, placeholders
from postrender.analysis.live import Live
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.cluster import builtin
from postrender.cluster.reader import ObjectRef
from postrender.deploy import operator_restart
from postrender.deploy.reading import dropped_objects
from postrender.deploy.writes import (
    Adopt,
    Delete,
    DeletePolicy,
    FailUntilRestart,
    FieldAddress,
    OwnedField,
    Owner,
    ReleaseFieldOwnership,
    RemoveKeepPolicy,
    RemoveWebhooks,
    Restore,
    RestoreCA,
    Write,
    has_our_keep_policy,
)
from postrender.kube import hooks, managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, same_field, service_of
from postrender.manifests import data
from postrender.rules.live_release import dropped_webhooks, filled_values, other_field_managers


class Plan(NamedTuple):
    """The writes before Helm applies, while it runs, and after it has succeeded.

    Those in `until_restart` follow the ones in `before`, and Helm runs even if they are refused.
    """

    before: Sequence[Write] = ()
    during: Sequence[Restore] = ()
    after: Sequence[Write] = ()
    until_restart: Sequence[FailUntilRestart] = ()

    def lines(self) -> list[str]:
        """The plan in words, for a dry run."""
        return [
            f"would {each.verbs.present} {each.subject}, if {each.condition}"
            for each in (*self.before, *self.until_restart, *self.during, *self.after)
        ]


class Update(NamedTuple):
    """An object that Helm updates: as it is rendered, as it was deployed, and as it is now."""

    rendered: Resource
    deployed: Resource
    in_cluster: Resource


def for_deploy(release: Release, live: Live, failed: Sequence[Release] = ()) -> Plan:
    """The writes of an install or an upgrade. `failed` are the revisions since the deployed one."""
    namespace = live.deployed.release.namespace
    before: list[Write] = [*_adoptions(release, live)]
    before += [
        RemoveKeepPolicy(ObjectRef.of(each, namespace), live.owner)
        for each in dropped_objects(release, live.deployed.release)
    ]
    if live.apply.server_side:
        before += field_ownership_releases(release, live)
    emptied = filled_values.emptied_secrets(release, live) if live.apply.keeps_values else []
    if live.apply.replaces:
        emptied += registrations(release)
    during = restorations(emptied, live.cluster.objects, live.owner)
    if live.apply.keeps_values and live.apply.replaces:
        during += ca_restorations(release, live)
    elif live.apply.keeps_values and live.apply.is_atomic:
        # Helm's own rollback would write the deployed revision's placeholders.
        during += ca_restorations(live.deployed.release, live, only_rendered=True)
    after: list[Write] = [
        RemoveWebhooks(ObjectRef.of(configuration), live.owner, names, only_without_rules=True)
        for configuration, names in dropped_webhooks.stubs(release).items()
    ]
    deletes = [
        *_left_by_keep_policy(release, live),
        *left_by_failed_revisions(failed, release, live.owner),
        *_under_old_names(release, live),
    ]
    after += {delete.target: delete for delete in deletes}.values()
    after += forgotten_policies(failed, release, live.owner)
    until_restart = list(operator_restart.writes(release, live, failed))
    return Plan(needed(before, live.cluster.objects), during, after, until_restart)


def ca_restorations(release: Release, live: Live, only_rendered: bool = False) -> list[Restore]:
    """The writes that put a live CA back where `release` has a placeholder for it.

    With `only_rendered`, a caBundle that the release leaves out does not count.
    """
    placeholder_fields = [
        field
        for field, service in release.analysis(endpoints.ca_bundles)
        if service and placeholders.is_placeholder(release, field)
        if field.written or not only_rendered
    ]
    restores = []
    for rendered, _, in_cluster in updates(release, live):
        overwritten = [
            field
            for field in placeholder_fields
            if field.resource is rendered
            if (ca := same_field(field, in_cluster)) and pem_fields.has_content(ca)
            if ca.value != field.value
        ]
        if overwritten:
            addresses = [FieldAddress.of(field) for field in overwritten]
            values = [field.text() for field in overwritten]
            write = RestoreCA(ObjectRef.of(rendered), live.owner, "", addresses, values)
            restores.append(write.remembering(in_cluster))
    return restores


def needed(writes: Sequence[Write], objects: Release) -> list[Write]:
    """The writes whose precondition holds for these live objects."""
    return [w for w in writes for found in w.target.among(objects) if w.request(found, objects)]


class Leftovers(NamedTuple):
    """The webhook configurations that call only the Services of a release that is uninstalled.

    postrender deletes those in `ours`: it may delete them, and the release owns them or could have
    made them. For those in `others` it only prints the command.
    """

    ours: list[Delete]
    others: list[Delete]


def for_uninstall(revision: Release, objects: Release, owner: Owner) -> Leftovers:
    """Finds the live webhook configurations that Helm's uninstall of that revision leaves."""
    rendered = {(revision.namespace_of(each), each.name) for each in revision.of_kind("Service")}
    leftovers = Leftovers([], [])
    for found in objects.configurations:
        is_marked = managers.owner_of(found) == owner
        services = [
            service
            for service in _called_services(found, objects)
            if is_marked or (service.namespace, service.name) in rendered
        ]
        delete = Delete(ObjectRef.of(found), owner, services)
        if delete.may_delete(found) and (is_marked or _could_have_made(revision, found)):
            leftovers.ours.append(delete)
        elif delete.calls_only_our_services(found):
            leftovers.others.append(delete)
    return leftovers


def _could_have_made(revision: Release, configuration: Resource) -> bool:
    """Whether the revision renders that webhook configuration, or could have created it.

    It could if one of its operators registers that name, or if RBAC lets any of its workloads
    create objects of that kind.
    """
    if revision.find(configuration.kind, configuration.name):
        return True
    if any(configuration.name in operator.names for operator in revision.operators):
        return True
    access = revision.analysis(Permissions)
    return any(access.may_create(each, configuration.kind) for each in revision.workloads.values())


def _called_services(configuration: Resource, objects: Release) -> list[ServiceRef]:
    """The Services that a configuration's webhooks call, without their ports."""
    called = (each.service for each in objects.webhooks_of[configuration] if each.service)
    return list(dict.fromkeys(ServiceRef(each.namespace, each.name) for each in called))


def uses_configuration(release: Release, kind: str, name: str) -> bool:
    """Whether the release renders that webhook configuration, or its operator registers it."""
    is_registered = any(kind in each.kinds and name in each.names for each in release.operators)
    return is_registered or bool(release.find(kind, name))


def left_by_failed_revisions(
    failed: Sequence[Release], release: Release, owner: Owner
) -> list[Delete]:
    """Deletes of the operators' configurations that only a failed revision held.

    Helm forgets them, and an operator that fails closed does not deregister.
    """
    services = {
        ObjectRef.of(each): [operator.service for operator in revision.operators]
        for revision in failed
        for each in registrations(revision)
        if not uses_configuration(release, each.kind, each.name)
    }
    reason = "a failed deploy had left"
    return [Delete(target, owner, called, reason=reason) for target, called in services.items()]


def forgotten_policies(
    earlier: Sequence[Release], latest: Release, owner: Owner
) -> list[DeletePolicy]:
    """Deletes of the admission policies, and their bindings, that only `earlier` revisions hold.

    After a failed revision, Helm compares with one earlier revision and forgets the others. A
    policy that stayed would reject pods for good.
    """
    names = {operator.admission_policy for each in earlier for operator in each.operators} - {""}
    return [
        DeletePolicy(ObjectRef(collection, "", name), owner)
        for name in sorted(names)
        for collection in (builtin.POLICY_BINDINGS, builtin.ADMISSION_POLICIES)
        if not latest.find(collection.kind, name)
    ]


def _left_by_keep_policy(release: Release, live: Live) -> Iterator[Delete]:
    """Deletes of the webhook configurations that only postrender's keep policy has kept.

    They belong to this release, and neither the render nor the deployed revision uses them.
    """
    for found in live.cluster.objects.configurations:
        is_ours = has_our_keep_policy(found) and managers.owner_of(found) == live.owner
        if is_ours and not any(
            uses_configuration(each, found.kind, found.name)
            for each in (release, live.deployed.release)
        ):
            services = _called_services(found, live.cluster.objects)
            yield Delete(
                ObjectRef.of(found), live.owner, services, reason="the release has dropped"
            )


def registrations(release: Release) -> list[Resource]:
    """The empty webhook configurations that the release owns, and that its operators fill."""
    owned = (
        c
        for op in release.operators
        for k in op.kinds
        for c in release.find(k, op.configuration_name)
    )
    return [each for each in owned if not release.webhooks_of[each]]


def restorations(emptied: list[Resource], objects: Release, owner: Owner) -> list[Restore]:
    """The writes that put back the live contents of these objects once Helm has emptied them.

    `emptied` are rendered Secrets and webhook configurations, and `objects` the live objects. One
    that is not among those gets no write.
    """
    _, namespace = owner
    writes = (Restore(ObjectRef.of(each, namespace), owner) for each in emptied)
    return [write.remembering(found) for write in writes for found in write.target.among(objects)]


def _adoptions(release: Release, live: Live) -> Iterator[Adopt]:
    """The writes that let Helm take over live objects that a hook or an operator has made."""
    for made in ownership.made_by_hooks(release, live.deployed.release):
        yield Adopt(ObjectRef.of(made, live.deployed.release.namespace), live.owner)
    if not all(live.owner):
        return
    for operator in release.operators:
        for kind in operator.kinds:
            if not live.deployed.release.find(kind, operator.configuration_name):
                for owned in release.find(kind, operator.configuration_name):
                    yield Adopt(ObjectRef.of(owned), live.owner, [operator.service])


def updates(release: Release, live: Live) -> list[Update]:
    """The objects with a caBundle or a webhook that Helm updates in place."""
    holders = [bundle.field.resource for bundle in release.analysis(endpoints.ca_bundles)]
    return [
        Update(holder, deployed, in_cluster)
        for holder in dict.fromkeys([*release.configurations, *holders])
        if (deployed := live.in_deployed(holder)) and (in_cluster := live.in_cluster(holder))
        if deployed.name == holder.name and not hooks.is_hook(holder)
    ]


def field_ownership_releases(release: Release, live: Live) -> Iterator[ReleaseFieldOwnership]:
    """The writes without which server-side apply would conflict, or delete a CA that is needed."""
    bundles = [bundle.field for bundle in release.analysis(endpoints.ca_bundles)]
    shared = [w.field / key for w in release.webhooks for key in other_field_managers.SHARED_FIELDS]
    for update in updates(release, live):
        candidates = (field for field in (*shared, *bundles) if field.resource is update.rendered)
        fields = [
            each for field in candidates if (each := _field_to_release(release, field, update))
        ]
        takes_ca = any(
            each.managers == "others" and each.address.path[-1] == "caBundle" for each in fields
        )
        was_injected = bool(update.in_cluster.annotation(issuance.INJECT_FROM))
        stays_injected = bool(update.rendered.annotation(issuance.INJECT_FROM))
        stops_injection = takes_ca and was_injected and not stays_injected
        yield ReleaseFieldOwnership(
            ObjectRef.of(update.rendered), live.owner, fields, stops_injection
        )


def _field_to_release(release: Release, field: Field, update: Update) -> OwnedField | None:
    """A rendered field with the field managers whose ownership has to end, or None.

    Other managers lose a field that the chart has changed since the deployed revision, unless the
    new value is a placeholder CA. Helm loses a caBundle that the render leaves out, if the webhook
    calls a Service and no other manager owns that CA. There is nothing to end where the live value
    is absent, or equals the rendered one.
    """
    current, earlier = same_field(field, update.in_cluster), same_field(field, update.deployed)
    if not current or earlier is None or data.same(current.value, field.value):
        return None
    is_ca, has_other_managers = field.path[-1] == "caBundle", bool(managers.other_managers(current))
    if field:
        is_changed = not data.same(
            failure_policies.as_rendered(field), failure_policies.as_rendered(earlier)
        )
        is_placeholder = is_ca and placeholders.is_placeholder(release, field)
        if has_other_managers and is_changed and not is_placeholder:
            return OwnedField(FieldAddress.of(field), "others")
        return None
    # A webhook with a URL may rely on the system's CAs instead.
    is_filled_later = is_ca and service_of(field.resource.at(field.path[:-1])) is not None
    if is_filled_later and pem_fields.has_content(current) and not has_other_managers:
        return OwnedField(FieldAddress.of(field), "helm")
    return None


def lasting_names(release: Release) -> dict[tuple[str, str], str]:
    """The name that each webhook configuration has from now on, by kind and the chart's name.

    Those that operators register are included. Those that are delete hooks are not.
    """
    names = {
        (each.kind, each.original_name): each.name
        for each in release.configurations
        if hooks.DELETE.isdisjoint(hooks.events(each))
    }
    return names | {
        (k, op.original_name): op.configuration_name for op in release.operators for k in op.kinds
    }


def _under_old_names(release: Release, live: Live) -> Iterator[Delete]:
    """Deletes of the configurations under a name that the release gave up, which Helm leaves."""
    names = lasting_names(release)
    services = [s for s in release.called_services if release.find("Service", s.name, s.namespace)]
    registered = {
        name: op.original_name for op in live.deployed.release.operators for name in op.names
    }
    for found in live.cluster.objects.configurations:
        successor = names.get((found.kind, registered.get(found.name, found.original_name)))
        if successor and successor != found.name and not release.find(found.kind, found.name):
            delete = Delete(ObjectRef.of(found), live.owner, services, successor)
            if delete.may_delete(found):
                yield delete
