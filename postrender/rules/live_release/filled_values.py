"""Values that are filled at run time, where Helm would clear them or conflict with them."""

from collections.abc import Iterator

from postrender.analysis import restarts
from postrender.analysis.certificates import ca_bundles, pem_fields, placeholders, server_secrets
from postrender.analysis.certificates.pem_fields import is_blank, is_real
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_place
from postrender.rules.live_release.hazards import REPLACED, UNREGISTERED

_REASON = "the upgrade would clear the value that was filled in at run time"


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    for field, service in release.analysis(ca_bundles.bundles):
        if placeholders.is_placeholder(release, field) and not hooks.is_hook(field.resource):
            yield from _bundle(live, field, has_url=service is None)
    for secret in _empty_secrets(release):
        edits = [e for value in _at_risk(live, secret) for e in _spared(live, secret, value)]
        yield Fix(REPLACED, secret / "data", _REASON, edits)
    yield from _lost_registrations(release, live)


def emptied_secrets(release: Release, live: Live) -> list[Resource]:
    """Those of the final render whose live keys Helm clears, since the render may not hold them."""
    return [secret for secret in _empty_secrets(release) if any(_at_risk(live, secret))]


def _empty_secrets(release: Release) -> list[Resource]:
    used = release.analysis(server_secrets.serving_secrets)
    return [
        secret
        for secret in dict.fromkeys(secret for each in used for secret in each.rendered)
        if not hooks.is_hook(secret)
        and not any(map(is_real, pem_fields.certificate_values(secret)))
    ]


def _is_cleared(live: Live, earlier: Field | None) -> bool:
    """Client-side, Helm removes what its last revision listed.

    Server-side, it removes only what no one else claims, and the host sees to that. A value in the
    stored revision would make a later rollback conflict with its writer.
    """
    return earlier is not None and earlier.written and not live.apply.server_side


def _bundle(live: Live, field: Field, *, has_url: bool) -> Iterator[Outcome]:
    before, now = (
        live.in_deployed(field.resource),
        same_place(field, live.in_cluster(field.resource)),
    )
    if before is None or now is None or not is_real(now):
        return
    # With a URL, no caBundle means the system's CAs, unless someone else has filled it in.
    if has_url and not managers.other_managers(now):
        return
    is_new = before.name != field.resource.name or (live.apply.replaces and has_url)
    if is_new or field.written or _is_cleared(live, same_place(field, before)):
        yield Fix(REPLACED, field, _REASON, field.update(now.value))


def _at_risk(live: Live, secret: Resource) -> Iterator[Field]:
    before, now = live.in_deployed(secret), live.in_cluster(secret)
    if before is None or now is None:
        return
    for value in filter(is_real, pem_fields.certificate_values(now)):
        field, as_text = (secret / part / str(value.path[-1]) for part in ("data", "stringData"))
        is_hit = field.written or as_text.written or _is_cleared(live, before.at(value.path))
        if (is_hit or live.apply.replaces) and is_blank(field) and is_blank(as_text):
            yield value


def _spared(live: Live, secret: Resource, value: Field) -> list[Edit]:
    """A key goes into the render only where nothing else saves it, and if that stays secret."""
    field, as_text = (secret / part / str(value.path[-1]) for part in ("data", "stringData"))
    if live.apply.server_side and managers.other_managers(value):
        return field.remove() + as_text.remove()
    if live.apply.is_exposed or live.apply.replaces:
        return []
    return field.update(value.value) + as_text.remove()


def replaced_registrations(release: Release) -> Iterator[Outcome]:
    """A plain post-renderer cannot put back what Helm's --force empties, but a new pod does."""
    for operator in release.operators if release.host.replaces_at else ():
        if release.find(operator.kinds[0], operator.name):
            edits = restarts.restart(operator.workload, "registration", release.host.replaces_at)
            note = UNREGISTERED.at(
                operator.resource.root,
                "Helm's --force empties the operator's configuration, so its pod is replaced.",
                "Use `postrender helm`, which keeps the pod, or leave --force out.",
            )
            reason = "only a new pod registers the webhook again"
            yield Fix(UNREGISTERED, note.field, reason, edits, [note.step()])


def _lost_registrations(release: Release, live: Live) -> Iterator[Outcome]:
    """An operator registers only when it starts."""
    for operator in release.operators:
        kind = operator.kinds[0]
        if kind not in live.cluster.kinds_read or not live.deployed.release.find(
            kind, operator.name
        ):
            continue
        found = live.cluster.objects.find(kind, operator.name)
        # One that has never changed is still waiting for its first pod.
        state = [(each / "metadata" / "generation").integer(1) for each in found] or [
            live.apply.started
        ]
        if state != [1] and not any(live.cluster.objects.webhooks_of[each] for each in found):
            edits = restarts.restart(operator.workload, "registration", state)
            reason = "the operator's registration is gone, and only a new pod makes it again"
            yield Fix(UNREGISTERED, operator.resource.root, reason, edits)
