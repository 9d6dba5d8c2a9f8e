"""Hands over each certificate of a release in one fix, or says why not."""

from collections.abc import Iterator

from postrender.analysis import fail_closed, lockout
from postrender.analysis.certificates import ca_bundles, issuance
from postrender.analysis.outcomes import Fix, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import KEEP_NAME, Edit, Field
from postrender.rules.base import RuleSettings
from postrender.rules.cert_manager import automatic, checksums, issuers, leftovers, readers, sources
from postrender.rules.cert_manager.declarations import ID, REFUSED, UNMANAGED, Options
from postrender.rules.cert_manager.sources import CertificateSource, Refusal
from postrender.schemas.declared import build

_OWN_SWITCH = "Use the chart's own switch for cert-manager, or turn this rule off."
# What has to be written before a certificate is issued.
_ISSUANCE = (
    ("", "secrets"),
    *((issuance.GROUP, name) for name in ("issuers", "certificates", "certificaterequests")),
)


def plan(release: Release, chosen: RuleSettings) -> Iterator[Outcome]:
    options, is_auto = build(Options, chosen.options.get(ID, {})), ID in chosen.automatic
    if is_auto and not automatic.shows_cert_manager(release):
        return
    found = sources.find(release)
    if is_auto:
        found = [each for each in found if automatic.is_generated_by_this_render(release, each)]
    for supply in found:
        try:
            fix = _conversion(release, supply, options)
        except Refusal as refusal:
            problem = _refused(supply.place, Objection(str(refusal), _OWN_SWITCH))
            # A deploy that reads the cluster keeps the live certificate, so nothing is left to do.
            yield problem.as_advice() if is_auto and release.live else problem
        else:
            if missing := _missing_in_cluster(release, supply, options):
                yield _refused(supply.place, missing).fatal_if(True)
            yield fix
    if not is_auto:
        yield from _unconverted(release, found)


def _refused(place: Field, objection: Objection) -> Problem:
    return REFUSED.at(place, f"Not handed to cert-manager: {objection.reason}.", objection.remedy)


def _missing_in_cluster(
    release: Release, supply: CertificateSource, options: Options
) -> Objection | None:
    """Without cert-manager or the named issuer, the new pods would never get their Secret."""
    if (live := release.live) is None:
        return None
    if live.cluster.has_cert_manager is False:
        return Objection("the cluster does not have it", "Install cert-manager first.")
    kind = options.issuer_kind
    if not options.issuer or kind not in live.cluster.kinds_read:
        return None
    namespace = sources.serving(release, supply)[0].namespace
    for each in (*live.cluster.objects.resources, *release.resources):
        is_named = (each.group, each.kind) == (issuance.GROUP, kind) and each.name == options.issuer
        if is_named and (kind == "ClusterIssuer" or release.namespace_of(each) == namespace):
            return None
    where = f"the namespace {namespace}" if kind == "Issuer" else "the cluster"
    return Objection(
        f"{where} has no {kind} named {options.issuer}",
        "Create it first, or correct cert-manager.issuer and cert-manager.issuerKind.",
    )


def _require_issuance_can_pass(release: Release, supply: CertificateSource, namespace: str) -> None:
    """The server waits for its Secret, so its own webhooks must not have to admit that."""
    for holder in supply.holders:
        for webhook in release.webhooks_of.get(holder, ()):
            coverage = webhook.coverage
            blocked = [name for group, name in _ISSUANCE if coverage.intercepts(group, name)]
            if blocked and webhook.fails_closed and lockout.reaches(release, coverage, namespace):
                raise Refusal(
                    f"the webhook {webhook.name} fails closed on {blocked[0]} in {namespace}, so "
                    "cert-manager could not issue the certificate that its server waits for"
                )


def _conversion(release: Release, supply: CertificateSource, options: Options) -> Fix:
    serving = sources.serving(release, supply)
    _require_issuance_can_pass(release, supply, serving[0].namespace)
    gone = leftovers.of(release, supply)
    readers.require_no_others(release, supply, serving, gone)
    edits = issuers.objects(release, serving, options)
    for each in serving:
        edits += readers.repointed(release, each, each.secret_name(options), gone)
    source = f"{serving[0].namespace}/{serving[0].certificate_name}"
    for bundle in supply.bundles:
        holder = bundle.field.resource
        edits += bundle.field.remove() + holder.annotation(issuance.INJECT_FROM).update(source)
        if holder.kind in kinds.CONFIGURATIONS:
            edits += holder.annotation(KEEP_NAME).update("true")
    edits += _policies(release, supply)
    settled, notes = checksums.settled(release, supply)
    edits += settled
    edits += [Edit("drop", resource) for resource in gone]
    reason = "nothing would renew the certificate, or keep it and its caBundles in step"
    return Fix(UNMANAGED, supply.place, reason, _once(edits), notes)


def _once(edits: list[Edit]) -> list[Edit]:
    return list({(edit.action, edit.resource, edit.path): edit for edit in edits}.values())


def _policies(release: Release, supply: CertificateSource) -> list[Edit]:
    """What the Job that goes would have set."""
    closed = release.analysis(fail_closed.closed_by_jobs) if supply.jobs else set()
    edits = []
    for holder in supply.holders:
        for webhook in release.webhooks_of.get(holder, ()):
            if holder.name in closed and not webhook.fails_closed:
                if blocked := next(fail_closed.lockouts(release, webhook), None):
                    raise Refusal(
                        f"its Job also closes the webhooks after each install, and closed from the "
                        f"start they would block {blocked.what}"
                    )
                edits += (webhook.field / "failurePolicy").update("Fail")
    return edits


def _unconverted(release: Release, found: list[CertificateSource]) -> Iterator[Problem]:
    """Whatever needs a CA, and is neither among the supplies nor cert-manager's already."""
    covered = {holder for supply in found for holder in supply.holders}
    servers = {server for supply in found for server in supply.operators}
    places = [
        operator.name_flag.field
        for operator in release.operators
        if operator not in servers and not issuance.issues_for(release, operator.workload)
    ]
    places += [
        field.resource / "metadata" / "name"
        for field, service in release.analysis(ca_bundles.bundles)
        if service and not service.is_api_server and field.resource not in covered
        if not issuance.is_injected(field.resource)
    ]
    reason = "a controller, or something outside the render, manages the certificate"
    remedy = _OWN_SWITCH
    if not release.host.shows_hooks:
        reason = (
            "a controller manages the certificate, or hooks that are hidden and would still run"
        )
        remedy = "If the chart has certificate Jobs, run `postrender helm`, which sees hooks."
    yield from (_refused(place, Objection(reason, remedy)) for place in places)
