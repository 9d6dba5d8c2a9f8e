"""What stands in the way of a rollback, and the writes that it takes. It talks to no cluster."""

from typing import NamedTuple

from postrender.analysis import certificates, keys
from postrender.analysis.cert_jobs import cert_jobs
from postrender.analysis.ownership import KEEP
from postrender.analysis.rbac import Access
from postrender.analysis.release import Live, Release
from postrender.deploy import plan
from postrender.deploy.reading import CONFIGURATIONS, Target
from postrender.deploy.writes import Delete, Owner, Write
from postrender.kube import hooks
from postrender.kube.resource import KEEP_NAME, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.rules.live_release import inherited_secrets

_ROLLBACK_EVENTS = {"pre-rollback", "post-rollback"}


def targets(revision: Release) -> list[Target]:
    named = (Target.of(each, revision.namespace) for each in _needs(revision) + _secrets(revision))
    return [*CONFIGURATIONS, *dict.fromkeys(named)] if revision.servers else []


def _needs(revision: Release) -> list[Resource]:
    """The accounts and permissions of its webhooks' servers."""
    access, found = revision.analysis(Access), []
    for server, namespace in revision.servers.items():
        bindings = access.bindings_of(access.account_of(server))
        found += [*revision.find("ServiceAccount", server.account, namespace), *bindings]
        found += [role for binding in bindings for role in access.roles_of(binding)]
    return found


def _secrets(revision: Release) -> list[Resource]:
    return [s for used in revision.analysis(certificates.serving_secrets) for s in used.rendered]


class Move(NamedTuple):
    """`adopts`: Helm can update an object that exists and that the current revision lacks."""

    current: Release
    target: Release
    now: Release
    adopts: bool

    def _live(self, wanted: Resource) -> list[Resource]:
        return self.now.find(wanted.kind, wanted.name, self.target.namespace_of(wanted))

    def _is_current(self, wanted: Resource) -> bool:
        found = self.current.find(wanted.kind, wanted.name, self.target.namespace_of(wanted))
        return not all(map(hooks.is_hook, found))

    def _is_stray(self, wanted: Resource) -> bool:
        return (
            not hooks.is_hook(wanted) and bool(self._live(wanted)) and not self._is_current(wanted)
        )

    def lost(self) -> list[Resource]:
        """What a server needs from a hook that will not run, or where Helm finds it taken."""
        return [
            need
            for need in _needs(self.target)
            if self._is_lost_hook(need) or (self._is_stray(need) and not self.adopts)
        ]

    def _taken_back(self) -> list[Field]:
        """The target's caBundles that the cert-manager rule has since handed over."""
        return [
            field
            for field, _ in self.target.analysis(certificates.bundles)
            for later in self.current.find(field.resource.kind, field.resource.name)
            if later.annotation(KEEP_NAME) and certificates.is_injected(later)
            if not certificates.is_injected(field.resource)
        ]

    def stranded(self) -> list[Resource]:
        """Where a hook had written the CA, and cert-manager has not kept it beside its own."""
        return [
            field.resource
            for field in self._taken_back()
            for found in self._live(field.resource)
            if (now := same_place(field, found)) and not keys.is_real(field)
            if (keys.content_of(now) or b"").count(b"BEGIN CERTIFICATE") < 2
        ]

    def _is_lost_hook(self, need: Resource) -> bool:
        is_remade = not _ROLLBACK_EVENTS.isdisjoint(hooks.events(need))
        if not hooks.is_hook(need) or is_remade or hooks.is_short_lived(need):
            return False
        return all(
            self._is_current(need) and not each.annotation(KEEP) for each in self._live(need)
        )

    def misnamed(self) -> list[str]:
        """Secrets that a Job makes only if they are missing, and that now are another Service's."""
        hosts = inherited_secrets.hosts
        if hosts(self.target) <= hosts(self.current):
            return []
        now = {used.name for used in self.current.analysis(certificates.serving_secrets)}
        jobs = (job for job in self.target.analysis(cert_jobs) if job.role == "creates")
        return [name for job in jobs for name in job.secrets if name in now]

    def in_the_way(self) -> list[Target]:
        """Secrets that the running server has made, where the target renders its own."""
        return [
            Target.of(secret, self.target.namespace)
            for secret in filter(self._is_stray, _secrets(self.target))
            if not self.adopts or any(map(keys.is_blank, keys.certificate_values(secret)))
        ]

    def _against_claims(self, owner: Owner) -> list[Write]:
        """What other writers' claims would keep a server-side rollback from doing."""
        live = Live(owner, self.current, self.now)
        back = {Target.of(field.resource) for field in self._taken_back() if keys.is_real(field)}
        claims = [each for each in plan.ended_claims(self.target, live) if each.target in back]
        return plan.needed([*plan.dropped_webhooks(self.target, live), *claims], self.now)

    def plan(self, owner: Owner, *, replaces: bool, server_side: bool) -> plan.Plan:
        owned = plan.registrations(self.target)
        remade = [each for each in owned if self._is_stray(each) and not self.adopts]
        services = [operator.service for operator in self.target.operators]
        before = self._against_claims(owner) if server_side else []
        before += [Delete(Target.of(r), owner, services, reason="Helm makes anew") for r in remade]
        return plan.Plan(before, plan.restoring(owned if replaces else remade, self.now, owner))
