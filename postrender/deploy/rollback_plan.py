"""Works out what blocks a rollback, and the writes that it needs. It talks to no cluster."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.analysis import endpoints, failure_policies, restarts
from postrender.analysis.certificates import issuance, pem_fields, placeholders, server_secrets
from postrender.analysis.certificates.cert_jobs import cert_jobs
from postrender.analysis.live import ClusterState, Deployed, Live
from postrender.analysis.ownership import KEEP
from postrender.analysis.rbac import Permissions
from postrender.analysis.release import Release
from postrender.cluster.reader import CONFIGURATIONS, ObjectRef
from postrender.deploy import plan
from postrender.deploy.reading import dropped_objects
from postrender.deploy.writes import (
    Delete,
    FieldAddress,
    OwnedField,
    Owner,
    ReleaseFieldOwnership,
    RemoveKeepPolicy,
    RemoveWebhooks,
    RestartPods,
    Write,
)
from postrender.kube import hooks, kinds, managers
from postrender.kube.resource import KEEP_NAME, Field, Resource
from postrender.kube.webhooks import same_field
from postrender.kube.workloads import Workload
from postrender.manifests import data
from postrender.rules.live_release import dropped_webhooks, inherited_secrets
from postrender.rules.live_release.other_field_managers import SHARED_FIELDS

_ROLLBACK_EVENTS = {"pre-rollback", "post-rollback"}


def objects_to_read(current: Release, target: Release) -> list[ObjectRef]:
    """The live objects that bear on a rollback from one revision to another."""
    holders = [bundle.field.resource for bundle in target.analysis(endpoints.ca_bundles)]
    if not (holders or target.operators or current.operators):
        return []
    wanted = [*_accounts_and_roles(target), *_serving_secrets(target), *holders]
    wanted += dropped_objects(target, current)
    named = (
        ObjectRef.of(r, target.namespace) for r in wanted if r.kind not in kinds.CONFIGURATIONS
    )
    return [*CONFIGURATIONS, *dict.fromkeys(named)]


def _accounts_and_roles(revision: Release) -> list[Resource]:
    """The ServiceAccounts, roles and bindings of the revision's webhook servers."""
    permissions = revision.analysis(Permissions)
    return [
        each
        for server in revision.servers
        for each in (*revision.service_accounts_of(server), *permissions.rbac_objects_of(server))
    ]


def _serving_secrets(revision: Release) -> list[Resource]:
    return [s for used in revision.analysis(server_secrets.serving_secrets) for s in used.objects]


def may_clear_ca(current: Release, target: Release, *, replaces: bool) -> bool:
    """Whether the rollback may write over a CA that was filled in at run time.

    That takes a placeholder caBundle in the target, for a Service and not in a hook. Helm writes
    over the live CA if it `replaces` objects, if the target has the field, or if only the current
    revision has it.
    """
    for field, service in target.analysis(endpoints.ca_bundles):
        holder = field.resource
        if service and not hooks.is_hook(holder) and placeholders.is_placeholder(target, field):
            later = (same_field(field, each) for each in current.find(holder.kind, holder.name))
            if replaces or field.written or any(later):
                return True
    return False


def reopened(current: Release, target: Release) -> list[str]:
    """The names of the webhooks that the rollback returns from Fail to Ignore."""
    after = failure_policies.failing_open(target)
    return [
        webhook or configuration
        for (configuration, webhook), subject in failure_policies.webhooks_by_key(current).items()
        if subject.fails_closed and (configuration, webhook) in after
    ]


class Rollback(NamedTuple):
    """A rollback from the `current` revision to the `target` one, given what is `in_cluster`.

    `helm_adopts`: this Helm can update an object that exists and that the current revision lacks.
    """

    current: Release
    target: Release
    in_cluster: Release
    owner: Owner
    helm_adopts: bool

    def _live_forms(self, wanted: Resource) -> list[Resource]:
        return self.in_cluster.find(wanted.kind, wanted.name, self.target.namespace_of(wanted))

    def _is_in_current(self, wanted: Resource) -> bool:
        """Whether the current revision has the object as an ordinary one, and not as a hook."""
        found = self.current.find(wanted.kind, wanted.name, self.target.namespace_of(wanted))
        return not all(map(hooks.is_hook, found))

    def _exists_outside_current(self, wanted: Resource) -> bool:
        """Whether an object of the target is live, but no ordinary object of the current revision.

        It is false for a hook of the target.
        """
        if hooks.is_hook(wanted):
            return False
        return bool(self._live_forms(wanted)) and not self._is_in_current(wanted)

    def missing_permissions(self) -> list[Resource]:
        """The ServiceAccounts and roles that the target's servers need, and Helm cannot give."""
        return [
            each
            for each in _accounts_and_roles(self.target)
            if self._is_lost_hook(each)
            or (self._exists_outside_current(each) and not self.helm_adopts)
        ]

    def _is_lost_hook(self, wanted: Resource) -> bool:
        """Whether it is a hook that a rollback does not run, and that is gone or about to go."""
        is_remade = not _ROLLBACK_EVENTS.isdisjoint(hooks.events(wanted))
        if not hooks.is_hook(wanted) or is_remade or hooks.is_short_lived(wanted):
            return False
        return all(
            self._is_in_current(wanted) and not each.annotation(KEEP)
            for each in self._live_forms(wanted)
        )

    def _bundles_now_injected(self) -> list[Field]:
        """The target's caBundles that the cert-manager rule has since handed to cert-manager."""
        return [
            field
            for field, _ in self.target.analysis(endpoints.ca_bundles)
            for later in self.current.find(field.resource.kind, field.resource.name)
            if later.annotation(KEEP_NAME) and issuance.is_injected(later)
            if not issuance.is_injected(field.resource)
        ]

    def holders_of_lost_ca(self) -> list[Resource]:
        """The objects where a hook had written the CA, and cert-manager has not kept it.

        The target has no CA for them, and a rollback does not run the hook again. The old CA is
        taken to be lost if the live caBundle holds fewer than two certificates.
        """
        from postrender.analysis.certificates import x509

        return [
            field.resource
            for field in self._bundles_now_injected()
            for found in self._live_forms(field.resource)
            if (bundle := same_field(field, found)) and not pem_fields.has_content(field)
            if len(x509.in_field(bundle)) < 2
        ]

    def secrets_for_another_service(self) -> list[str]:
        """The Secrets that the target would reuse, though their certificate is for another Service.

        The target calls a Service that the current revision does not. Its certificate Job makes the
        Secret only if that is missing, and the current revision uses a Secret of the same name.
        """
        if inherited_secrets.called_hosts(self.target) <= inherited_secrets.called_hosts(
            self.current
        ):
            return []
        in_use = {used.name for used in self.current.analysis(server_secrets.serving_secrets)}
        jobs = (job for job in self.target.analysis(cert_jobs) if job.role == "creates")
        return [name for job in jobs for name in job.secrets if name in in_use]

    def secrets_in_the_way(self) -> list[ObjectRef]:
        """The live Secrets that the target renders, and that the current revision does not hold.

        The running server has made them. If this Helm can adopt objects, one is in the way only if
        the target renders a blank certificate or key in it.
        """
        return [
            ObjectRef.of(secret, self.target.namespace)
            for secret in filter(self._exists_outside_current, _serving_secrets(self.target))
            if not self.helm_adopts
            or any(map(pem_fields.is_blank, pem_fields.certificate_values(secret)))
        ]

    def conflicts_that_keep_a_wrong_ca(self, writes: plan.Plan) -> list[Field]:
        """The live fields on which server-side apply would refuse an object that needs its old CA.

        Helm goes on with the other objects, so the server would get a certificate that the webhook
        configuration does not trust. A field that one of the `writes` releases is no conflict.
        """
        released = {
            (write.target, owned.address)
            for write in writes.before
            if isinstance(write, ReleaseFieldOwnership)
            for owned in write.fields
        }
        conflicts = []
        for configuration in self.target.configurations:
            webhooks = self.target.webhooks_of[configuration]
            for in_cluster in self._live_forms(configuration):
                bundles = (webhook.client / "caBundle" for webhook in webhooks)
                if not any(self._changes_ca(bundle, in_cluster) for bundle in bundles):
                    continue
                for field in (webhook.field / key for webhook in webhooks for key in SHARED_FIELDS):
                    current = same_field(field, in_cluster)
                    if not field or not current or data.same(field.value, current.value):
                        continue
                    is_released = (ObjectRef.of(configuration), FieldAddress.of(field)) in released
                    if managers.other_managers(current) and not is_released:
                        conflicts.append(current)
        return conflicts

    def _changes_ca(self, bundle: Field, in_cluster: Resource) -> bool:
        """Whether the target renders a real CA in that field, and the live object has another."""
        current = same_field(bundle, in_cluster)
        is_ca = pem_fields.has_content(bundle) and not placeholders.is_placeholder(
            self.target, bundle
        )
        return is_ca and current is not None and current.value != bundle.value

    def plan(self, *, replaces: bool, server_side: bool, time: str) -> plan.Plan:
        """The rollback's writes. `replaces` is Helm's --force, and `time` is now in RFC 3339."""
        live = Live(self.owner, Deployed(self.current), ClusterState(self.in_cluster))
        before: list[Write] = [*self._keep_policies_to_remove()]
        if server_side:
            before += self._for_server_side_apply(live)
        before = plan.needed(before, self.in_cluster)
        owned = plan.registrations(self.target)
        remade = [r for r in owned if self._exists_outside_current(r) and not self.helm_adopts]
        services = [operator.service for operator in self.target.operators]
        before += [
            Delete(ObjectRef.of(each), self.owner, services, reason="Helm makes anew")
            for each in remade
        ]
        during = plan.restorations(owned if replaces else remade, self.in_cluster, self.owner)
        if may_clear_ca(self.current, self.target, replaces=replaces):
            during += plan.ca_restorations(self.target, live)
        after = [
            RestartPods(ObjectRef.of(server.resource, self.target.namespace), self.owner, time)
            for server in self._servers_left_with_old_certificate()
        ]
        return plan.Plan(before, during, after)

    def _keep_policies_to_remove(self) -> Iterator[RemoveKeepPolicy]:
        """Removes the keep policy from the objects that the target neither renders nor uses.

        On the others the policy stays, so that Helm does not delete them.
        """
        secrets = {used.name for used in self.target.analysis(server_secrets.serving_secrets)}
        for each in dropped_objects(self.target, self.current):
            is_used = each.kind == "Secret" and each.name in secrets
            if not (is_used or plan.uses_configuration(self.target, each.kind, each.name)):
                yield RemoveKeepPolicy(ObjectRef.of(each, self.target.namespace), self.owner)

    def _for_server_side_apply(self, live: Live) -> Iterator[Write]:
        """The writes without which another field manager would block the rollback."""
        for rendered, _, in_cluster in plan.updates(self.target, live):
            names = [each.as_str("name") for each in dropped_webhooks.find(rendered, in_cluster)]
            yield RemoveWebhooks(ObjectRef.of(rendered), self.owner, names)
        taken_back = {
            ObjectRef.of(field.resource)
            for field in self._bundles_now_injected()
            if pem_fields.has_content(field)
        }
        for write in plan.field_ownership_releases(self.target, live):
            if write.target in taken_back:
                yield write
        by_object: dict[ObjectRef, list[OwnedField]] = {}
        for field, service in self.target.analysis(endpoints.ca_bundles):
            if service and field.written and placeholders.is_placeholder(self.target, field):
                owned = OwnedField(FieldAddress.of(field), "others")
                by_object.setdefault(ObjectRef.of(field.resource), []).append(owned)
        for target, fields in by_object.items():
            yield ReleaseFieldOwnership(target, self.owner, fields)

    def _servers_left_with_old_certificate(self) -> list[Workload]:
        """The servers whose certificate the rollback changes, and whose pods it leaves running."""
        swapped = [
            secret
            for secret in _serving_secrets(self.target)
            if not hooks.is_hook(secret)
            for found in self._live_forms(secret)
            if any(_differs(value, found) for value in pem_fields.certificate_values(secret))
        ]
        return [
            server
            for server in restarts.workloads_mounting(self.target, swapped)
            for later in self.current.find(server.resource.kind, server.resource.name)
            if self.current.workloads[later].template.value == server.template.value
        ]


def _differs(rendered: Field, live_secret: Resource) -> bool:
    """Whether a Secret's rendered key holds something, and the live Secret something else."""
    current = live_secret / "data" / str(rendered.path[-1])
    return pem_fields.has_content(rendered) and pem_fields.content_of(
        rendered
    ) != pem_fields.content_of(current)
