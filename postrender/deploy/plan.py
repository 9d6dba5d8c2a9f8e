"""Works out every write of a deploy or an uninstall. It talks to no cluster."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from postrender.analysis import certificates, keys, ownership, policies
from postrender.analysis.release import Live, Release
from postrender.deploy.reading import Target, dropped
from postrender.deploy.writes import (
    Claim,
    Delete,
    DropWebhooks,
    EndClaims,
    LetGo,
    Owner,
    Place,
    Restore,
    RestoreCA,
    TakeOver,
    Write,
)
from postrender.kube import hooks, managers
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import ServiceRef, same_place, service_of
from postrender.manifests import data
from postrender.rules.live_release import filled_values, other_writers


class Plan(NamedTuple):
    """The writes before Helm applies, while it runs, and after it has succeeded."""

    before: Sequence[Write] = ()
    during: Sequence[Restore] = ()
    after: Sequence[Delete] = ()

    def lines(self) -> list[str]:
        writes: list[Write] = [*self.before, *self.during, *self.after]
        return [f"would {each.verbs[0]} {each.subject}, if {each.condition}" for each in writes]


def for_deploy(release: Release, live: Live) -> Plan:
    before: list[Write] = [*_takeovers(release, live)]
    before += [
        LetGo(Target.of(r, live.owner[1]), live.owner) for r in dropped(release, live.stored)
    ]
    if live.server_side:
        before += [*dropped_webhooks(release, live), *ended_claims(release, live)]
    emptied = filled_values.emptied_secrets(release, live) if live.keeps_values else []
    emptied += registrations(release) if live.replaces else []
    during = restoring(emptied, live.objects, live.owner)
    during += _emptied_bundles(release, live) if live.replaces and live.keeps_values else []
    return Plan(needed(before, live.objects), during, list(_stale(release, live)))


def _emptied_bundles(release: Release, live: Live) -> Iterator[Restore]:
    blank = [
        f for f, service in release.analysis(certificates.bundles) if service and keys.is_blank(f)
    ]
    for holder, (_, now) in _applied(release, live).items():
        places = [
            Place.of(f)
            for f in blank
            if f.resource is holder and (ca := same_place(f, now)) and keys.is_real(ca)
        ]
        if places:
            yield RestoreCA(Target.of(holder), live.owner, places=places).seeing(now)


def needed(writes: Sequence[Write], objects: Release) -> list[Write]:
    return [w for w in writes for found in _find(objects, w.target) if w.request(found, objects)]


def for_uninstall(stored: Release, objects: Release, owner: Owner) -> Plan:
    rendered = [ServiceRef(stored.namespace_of(s), s.name) for s in stored.of_kind("Service")]
    deletes = []
    for found in objects.configurations:
        called = {w.service[:2] for w in objects.webhooks_of[found] if w.service}
        delete = Delete(Target.of(found), owner, [s for s in rendered if s[:2] in called])
        deletes += [delete] if delete.is_ours(found) else []
    return Plan(after=deletes)


def forgotten(failed: Sequence[Release], release: Release, owner: Owner) -> list[Delete]:
    """Helm forgets what only a failed revision held, and a closed operator does not deregister."""
    wanted = {(kind, operator.name) for operator in release.operators for kind in operator.kinds}
    deletes = {
        Target.of(each): [operator.service for operator in earlier.operators]
        for earlier in failed
        for each in registrations(earlier)
        if (each.kind, each.name) not in wanted and not release.find(each.kind, each.name)
    }
    reason = "a failed deploy had left"
    return [Delete(target, owner, services, reason=reason) for target, services in deletes.items()]


def registrations(release: Release) -> list[Resource]:
    """The empty configurations that the release owns, and that its operators fill."""
    owned = (c for op in release.operators for k in op.kinds for c in release.find(k, op.name))
    return [each for each in owned if not release.webhooks_of[each]]


def restoring(emptied: list[Resource], objects: Release, owner: Owner) -> list[Restore]:
    writes = (Restore(Target.of(each, owner[1]), owner) for each in emptied)
    return [write.seeing(found) for write in writes for found in _find(objects, write.target)]


def _find(objects: Release, target: Target) -> list[Resource]:
    return objects.find(target.collection.kind, target.name, target.namespace)


def _takeovers(release: Release, live: Live) -> Iterator[TakeOver]:
    for made in ownership.made_by_hooks(release, live.stored):
        yield TakeOver(Target.of(made, live.owner[1]), live.owner)
    for operator in release.operators if all(live.owner) else ():
        for kind in operator.kinds:
            if not live.stored.find(kind, operator.name):
                for owned in release.find(kind, operator.name):
                    yield TakeOver(Target.of(owned), live.owner, [operator.service])


def _applied(release: Release, live: Live) -> dict[Resource, tuple[Resource, Resource]]:
    """For each object with a caBundle or a webhook that Helm updates, its stored and live form."""
    holders = [bundle.field.resource for bundle in release.analysis(certificates.bundles)]
    return {
        holder: (before, now)
        for holder in dict.fromkeys([*release.configurations, *holders])
        if (before := live.before(holder)) and (now := live.now(holder))
        if before.name == holder.name and not hooks.is_hook(holder)
    }


def dropped_webhooks(release: Release, live: Live) -> Iterator[DropWebhooks]:
    for holder, (_, now) in _applied(release, live).items():
        new = {each.word("name") for each in (holder / "webhooks").items()}
        old = [e.word("name") for e in (now / "webhooks").items() if managers.helm_claims(e)]
        yield DropWebhooks(Target.of(holder), live.owner, [n for n in old if n not in new])


def ended_claims(release: Release, live: Live) -> Iterator[EndClaims]:
    bundles = [bundle.field for bundle in release.analysis(certificates.bundles)]
    shared = [w.field / key for w in release.webhooks for key in other_writers.SHARED_FIELDS]
    for holder, (before, now) in _applied(release, live).items():
        own = (field for field in (*shared, *bundles) if field.resource is holder)
        claims = [claim for field in own if (claim := _claim(release, field, before, now))]
        takes_ca = any(
            whose == "others" and place.path[-1] == "caBundle" for place, whose in claims
        )
        was, stays = (bool(each.annotation(certificates.INJECT_FROM)) for each in (now, holder))
        # cert-manager would claim the field again at once.
        yield EndClaims(Target.of(holder), live.owner, claims, takes_ca and was and not stays)


def _claim(release: Release, field: Field, before: Resource, now: Resource) -> Claim | None:
    current, earlier = same_place(field, now), same_place(field, before)
    if not current or earlier is None or data.same(current.value, field.value):
        return None
    place = Place.of(field)
    is_ca, rivals = field.path[-1] == "caBundle", managers.rival_claims(current)
    if field:
        is_changed = not data.same(*map(policies.as_rendered, (field, earlier)))
        is_throwaway = is_ca and certificates.is_placeholder(release, field)
        return Claim(place, "others") if rivals and is_changed and not is_throwaway else None
    # A webhook with a URL may rely on the system's CAs instead.
    is_filled_later = is_ca and service_of(field.resource.at(field.path[:-1])) is not None
    is_needed = is_filled_later and keys.is_real(current) and not rivals
    return Claim(place, "helm") if is_needed else None


def lasting_names(release: Release) -> dict[tuple[str, str], str]:
    """By kind and the chart's name, the name that each configuration has from now on."""
    names = {
        (each.kind, each.original_name): each.name
        for each in release.configurations
        if hooks.DELETE.isdisjoint(hooks.events(each))
    }
    return names | {(k, op.original_name): op.name for op in release.operators for k in op.kinds}


def _stale(release: Release, live: Live) -> Iterator[Delete]:
    """Configurations under a name that the release has given up, and that Helm will not remove."""
    names = lasting_names(release)
    services = [s for s in release.called_services if release.find("Service", s.name, s.namespace)]
    registered = {name: op.original_name for op in live.stored.operators for name in op.names}
    for found in live.objects.configurations:
        successor = names.get((found.kind, registered.get(found.name, found.original_name)))
        if successor and successor != found.name and not release.find(found.kind, found.name):
            delete = Delete(Target.of(found), live.owner, services, successor)
            if delete.is_ours(found):
                yield delete
