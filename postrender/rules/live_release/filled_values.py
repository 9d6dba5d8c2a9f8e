"""Keeps values that were filled at run time, where Helm would clear them or conflict with them."""

from collections.abc import Iterator

from postrender.analysis import endpoints, restarts
from postrender.analysis.certificates import pem_fields, placeholders, server_secrets
from postrender.analysis.certificates.pem_fields import has_content, is_blank
from postrender.analysis.live import Live
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Release
from postrender.kube import hooks, managers
from postrender.kube.resource import Edit, Field, Resource
from postrender.kube.webhooks import same_field
from postrender.rules.live_release.hazards import LIVE_VALUE_AT_RISK, UNREGISTERED

_REASON = "the upgrade would clear the value that was filled in at run time"


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    """Keeps the live caBundles and Secret keys, and restarts an operator that lost its webhook."""
    for field, service in release.analysis(endpoints.ca_bundles):
        if placeholders.is_placeholder(release, field) and not hooks.is_hook(field.resource):
            yield from _keep_ca_bundle(live, field, has_url=service is None)
    for secret in _empty_secrets(release):
        edits = [
            edit
            for value in _values_at_risk(live, secret)
            for edit in _keep_secret_value(live, secret, value)
        ]
        yield Fix(LIVE_VALUE_AT_RISK, secret / "data", _REASON, edits)
    yield from _lost_registrations(release, live)


def emptied_secrets(release: Release, live: Live) -> list[Resource]:
    """The Secrets of the final render whose live keys Helm will still clear.

    `plan` leaves a key out where the render would expose it, or under `--force`.
    """
    return [secret for secret in _empty_secrets(release) if any(_values_at_risk(live, secret))]


def _empty_secrets(release: Release) -> list[Resource]:
    """The servers' Secrets that are rendered without a certificate, and are not hooks."""
    used = release.analysis(server_secrets.serving_secrets)
    return [
        secret
        for secret in dict.fromkeys(secret for each in used for secret in each.objects)
        if not hooks.is_hook(secret)
        and not any(map(has_content, pem_fields.certificate_values(secret)))
    ]


def _is_cleared_by_helm(live: Live, deployed: Field | None) -> bool:
    """Whether Helm removes the field because the deployed revision lists it, and this one does not.

    `deployed` is the field in that revision. Only client-side apply does this. Server-side apply
    keeps a field that another field manager owns, and copying its value into the stored revision
    would make a later rollback conflict with that manager.
    """
    return deployed is not None and deployed.written and not live.apply.server_side


def _keep_ca_bundle(live: Live, field: Field, *, has_url: bool) -> Iterator[Outcome]:
    """Copies the live caBundle into a placeholder field, if the upgrade would otherwise lose it."""
    deployed = live.in_deployed(field.resource)
    in_cluster = same_field(field, live.in_cluster(field.resource))
    if deployed is None or in_cluster is None or not has_content(in_cluster):
        return
    # With a URL, no caBundle means the system's CAs, unless someone else has filled it in.
    if has_url and not managers.other_managers(in_cluster):
        return
    is_new = deployed.name != field.resource.name or (live.apply.replaces and has_url)
    if is_new or field.written or _is_cleared_by_helm(live, same_field(field, deployed)):
        yield Fix(LIVE_VALUE_AT_RISK, field, _REASON, field.update(in_cluster.value))


def _values_at_risk(live: Live, secret: Resource) -> Iterator[Field]:
    """The live Secret's certificate values that applying the rendered Secret would clear."""
    deployed, in_cluster = live.in_deployed(secret), live.in_cluster(secret)
    if deployed is None or in_cluster is None:
        return
    for value in filter(has_content, pem_fields.certificate_values(in_cluster)):
        field, in_string_data = (
            secret / part / str(value.path[-1]) for part in ("data", "stringData")
        )
        is_overwritten = (
            field.written
            or in_string_data.written
            or _is_cleared_by_helm(live, deployed.at(value.path))
        )
        if (is_overwritten or live.apply.replaces) and is_blank(field) and is_blank(in_string_data):
            yield value


def _keep_secret_value(live: Live, secret: Resource, value: Field) -> list[Edit]:
    """The edits that keep the upgrade from clearing one live value of a Secret.

    Under server-side apply, if another field manager owns the value, the placeholder is removed.
    Otherwise the live value goes into the render. There are no such edits under `--force`, or if
    the render would be printed or stored outside a Secret.
    """
    field, in_string_data = (secret / part / str(value.path[-1]) for part in ("data", "stringData"))
    if live.apply.server_side and managers.other_managers(value):
        return field.remove() + in_string_data.remove()
    if live.apply.is_exposed or live.apply.replaces:
        return []
    return field.update(value.value) + in_string_data.remove()


def replaced_registrations(release: Release) -> Iterator[Outcome]:
    """Restarts each operator whose webhook configuration Helm's `--force` is about to empty.

    A plain post-renderer cannot put the webhooks back, but a new pod registers them again.
    """
    if not release.host.replaces_at:
        return
    for operator in release.operators:
        if release.find(operator.kinds[0], operator.configuration_name):
            edits = restarts.restart(operator.workload, "registration", release.host.replaces_at)
            note = UNREGISTERED.at(
                operator.resource.root,
                "Helm's --force empties the operator's webhook configuration, so its pod is "
                "replaced.",
                "Use `postrender helm`, which keeps the pod, or leave --force out.",
            )
            reason = "only a new pod registers the webhook again"
            yield Fix(UNREGISTERED, note.field, reason, edits, [note.as_manual_step()])


def _lost_registrations(release: Release, live: Live) -> Iterator[Outcome]:
    """Restarts each operator whose live webhook configuration is empty or gone.

    An operator registers only when it starts. This covers a webhook configuration that is in the
    deployed revision, and `stale_pods` covers one that is not.
    """
    for operator in release.operators:
        kind = operator.kinds[0]
        is_in_release = bool(live.deployed.release.find(kind, operator.configuration_name))
        if kind not in live.cluster.kinds_read or not is_in_release:
            continue
        found = live.cluster.objects.find(kind, operator.configuration_name)
        generations = [(each / "metadata" / "generation").integer(1) for each in found]
        # A webhook configuration that has never changed is still waiting for its first pod.
        is_untouched = generations == [1]
        if not is_untouched and not any(live.cluster.objects.webhooks_of[each] for each in found):
            edits = restarts.restart(
                operator.workload, "registration", generations or [live.apply.started]
            )
            reason = "the operator's registration is gone, and only a new pod makes it again"
            yield Fix(UNREGISTERED, operator.resource.root, reason, edits)
