"""Hands over each certificate of a release in one fix, or says why not."""

from collections.abc import Iterator

from postrender.analysis import certificates, closing, issuance, restarts
from postrender.analysis.outcomes import Fix, Objection, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import kinds
from postrender.kube.resource import KEEP_NAME, Edit, Field
from postrender.rules.base import Chosen
from postrender.rules.cert_manager import automatic, issuers, leftovers, readers, supplies
from postrender.rules.cert_manager.declarations import CHECKSUM, ID, REFUSED, UNMANAGED, Options
from postrender.rules.cert_manager.supplies import Refusal, Supply
from postrender.schemas.declared import build

_OWN_SWITCH = "Use the chart's own switch for cert-manager, or turn this rule off."


def plan(release: Release, chosen: Chosen) -> Iterator[Outcome]:
    options, is_auto = build(Options, chosen.options.get(ID, {})), ID in chosen.automatic
    if is_auto and not automatic.shows_cert_manager(release):
        return
    found = supplies.find(release)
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
            yield from _require_cert_manager(release, supply.place)
            yield fix
    if not is_auto:
        yield from _unconverted(release, found)


def _refused(place: Field, objection: Objection) -> Problem:
    return REFUSED.at(place, f"Not handed to cert-manager: {objection.reason}.", objection.remedy)


def _require_cert_manager(release: Release, place: Field) -> Iterator[Problem]:
    if release.live and release.live.has_cert_manager is False:
        objection = Objection("the cluster does not have it", "Install cert-manager first.")
        yield _refused(place, objection).fatal_if(True)


def _conversion(release: Release, supply: Supply, options: Options) -> Fix:
    serving = supplies.serving(release, supply)
    gone = leftovers.of(release, supply)
    readers.require_no_others(release, supply, serving, gone)
    edits = issuers.objects(release, serving, options)
    for each in serving:
        edits += readers.repointed(release, each, gone)
    source = f"{serving[0].namespace}/{serving[0].new_name}"
    for bundle in supply.bundles:
        holder = bundle.field.resource
        edits += bundle.field.remove() + holder.annotation(certificates.INJECT_FROM).update(source)
        if holder.kind in kinds.CONFIGURATIONS:
            edits += holder.annotation(KEEP_NAME).update("true")
    edits += _policies(release, supply)
    notes = []
    for workload in restarts.readers(release, supply.secrets):
        proved = restarts.checksums_of(release, workload, [*supply.secrets, *supply.holders])
        edits += [edit for field in proved for edit in field.remove()]
        paths = [field.path for field in proved]
        notes += [_may_drift(f) for f in restarts.checksums(workload) if f.path not in paths]
    edits += [Edit("drop", resource) for resource in gone]
    reason = "nothing would renew the certificate, or keep it and its caBundles in step"
    return Fix(UNMANAGED, supply.place, reason, _once(edits), notes)


def _once(edits: list[Edit]) -> list[Edit]:
    return list({(edit.action, edit.resource, edit.path): edit for edit in edits}.values())


def _policies(release: Release, supply: Supply) -> list[Edit]:
    """What the Job that goes would have set."""
    closed = release.analysis(closing.closed_by_jobs) if supply.jobs else set()
    edits = []
    for holder in supply.holders:
        for webhook in release.webhooks_of.get(holder, ()):
            if holder.name in closed and not webhook.fails_closed:
                if blocked := next(closing.lockouts(release, webhook), None):
                    raise Refusal(
                        f"its Job also closes the webhooks after each install, and closed from the "
                        f"start they would block {blocked.what}"
                    )
                edits += (webhook.field / "failurePolicy").update("Fail")
    return edits


def _may_drift(field: Field) -> Problem:
    return CHECKSUM.at(
        field,
        f"The pod annotation {field.path[-1]} may hash the old certificate, and would then differ "
        "on each render.",
        "Render twice. If it differs, set it to a fixed value with a patch.",
    )


def _unconverted(release: Release, found: list[Supply]) -> Iterator[Problem]:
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
        for field, service in release.analysis(certificates.bundles)
        if service and not service.is_api_server and field.resource not in covered
        if not certificates.is_injected(field.resource)
    ]
    reason = "a controller, or something outside the render, manages the certificate"
    remedy = _OWN_SWITCH
    if not release.host.shows_hooks:
        reason = (
            "a controller manages the certificate, or hooks that are hidden and would still run"
        )
        remedy = "If the chart has certificate Jobs, run `postrender helm`, which sees hooks."
    yield from (_refused(place, Objection(reason, remedy)) for place in places)
