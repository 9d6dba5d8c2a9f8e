"""Keeps each apply from wiping certificate fields that are filled at run time.

- A caBundle that is absent or a placeholder, and a webhook's Secret without real data, are listed
  in the annotation `argocd.argoproj.io/ignore-differences`.
- That only hides a diff, so the placeholders (`""`, `Cg==`) are removed too. A Secret keeps
  `data: {}` and gains Argo CD's `ServerSideApply=true`.
- Certificates that are made at render time are ignored as a unit, the Secret with every caBundle
  that trusts it, or not at all.

No Secret is dropped, and no real value or required key is removed.
"""

from collections import defaultdict
from collections.abc import Iterator

from postrender.analysis import certificates
from postrender.analysis.certificates import Unit, is_blank, is_real
from postrender.analysis.outcomes import Fix, Hazard, Outcome, Problem
from postrender.analysis.release import Release
from postrender.kube import argo, hooks
from postrender.kube.opt_out import skips
from postrender.kube.resource import Edit, Field, Resource
from postrender.manifests.data import pointer
from postrender.rules.base import NoOptions, rule

ID = "ignore-differences"
PLACEHOLDER = Hazard(
    "placeholder-wipes-certificate",
    "warning",
    "Each apply writes a placeholder over the live certificate.",
)
DRIFT = Hazard(
    "runtime-field-drift", "info", "A field that is filled at run time can show as drift."
)
CLEARED = Hazard(
    "cleared-on-adoption",
    "info",
    "The first apply without the placeholder can clear the value once.",
)
MINTED = Hazard(
    "render-time-certificate",
    "warning",
    "Each render makes new certificates, which the running server does not load.",
)

_DRIFTS = "the field is filled at run time, and would show as drift"
_WIPES = "each apply would write the placeholder over the live certificate"


def plan(release: Release, options: NoOptions) -> Iterator[Outcome]:
    blank: dict[Resource, list[Field]] = defaultdict(list)
    for bundle in release.analysis(certificates.bundles):
        if is_blank(bundle.field):
            blank[bundle.field.resource].append(bundle.field)
    for unit in release.analysis(certificates.units):
        yield from _render_time(release, unit, blank)
    for resource, fields in blank.items():
        removals = _removals(fields)
        edits = argo.ignore(resource, [pointer(field.path) for field in fields]) + removals
        if removals:
            yield Fix(PLACEHOLDER, fields[0], _WIPES, edits, [_cleared(fields[0])])
        else:
            yield Fix(DRIFT, fields[0], _DRIFTS, edits)
    required: dict[Resource, set[str]] = {}
    for used in release.analysis(certificates.webhook_secrets):
        for secret in used.rendered:
            keys = required.setdefault(secret, set())
            keys |= used.server.required_keys(used.name) if used.server else set()
    for secret, keys in required.items():
        can_be_filled = not (secret / "immutable").value
        if can_be_filled and all(map(is_blank, certificates.certificate_values(secret))):
            yield from _empty_secret(secret, keys)


def _removals(fields: list[Field]) -> list[Edit]:
    return [edit for field in fields for edit in field.remove()]


def _cleared(field: Field) -> Problem:
    return CLEARED.at(
        field,
        "On an existing release, Helm 3 and client-side apply clear the live value once, on the "
        "first upgrade without the placeholder.",
        "After that upgrade, restart the webhook's pods unless they were just replaced.",
    ).step()


def _empty_secret(secret: Resource, required: set[str]) -> Iterator[Outcome]:
    values, placeholders = certificates.values_of(secret), certificates.certificate_values(secret)
    if (secret / "type").text() == certificates.TLS_TYPE:
        required = required | {"tls.crt", "tls.key"}
    kept = [field for field in placeholders if field.path[-1] in required]
    removed = [field for field in placeholders if field.path[-1] not in required]
    data = secret / "data"
    if len(values) == len(placeholders):
        edits = argo.ignore(secret, ["/data"])
    else:
        edits = argo.ignore(secret, [pointer(("data", field.path[-1])) for field in placeholders])
    if kept:
        yield PLACEHOLDER.at(
            kept[0],
            "Each apply writes empty values over the live certificate, and they were kept because "
            "the Secret's type or a pod requires those keys.",
            "Under Argo CD, set RespectIgnoreDifferences=true (see `postrender argocd "
            "ignore-differences`). Otherwise create the Secret outside the chart.",
        )
    # `data: null` wipes too, and leaving `data` out would take keys that the chart never listed.
    emptied = data.update({}) if not data and (removed or data.written) else []
    if removed or emptied:
        edits += _removals(removed) + emptied + argo.apply_server_side(secret)
        yield Fix(PLACEHOLDER, data, _WIPES, edits, [_cleared(data)])
    else:
        yield Fix(DRIFT, data, _DRIFTS, edits)


def _render_time(
    release: Release, unit: Unit, blank: dict[Resource, list[Field]]
) -> Iterator[Outcome]:
    if not unit.secrets or any(skips(member, ID) for member in unit.members):
        return
    place = unit.secrets[0] / "data"
    if not unit.can_freeze(release):
        hook = next(filter(hooks.is_hook, unit.members))
        yield MINTED.at(
            place,
            "Each render makes new certificates, and they cannot be ignored as a unit because "
            f"the hook {hook.title} is made anew.",
            "Let cert-manager issue them, or restart the server after each upgrade.",
        )
        return
    pointers: dict[Resource, list[str]] = defaultdict(list)
    for secret in unit.secrets:
        values = certificates.values_of(secret)
        own = [field for field in certificates.certificate_values(secret) if is_real(field)]
        whole = len(own) == len(values) or any(field.path[0] == "stringData" for field in own)
        pointers[secret] = ["/data"] if whole else [pointer(field.path) for field in own]
    fillers = [field for member in unit.members for field in blank.pop(member, ())]
    for field in (*unit.bundles, *fillers):
        pointers[field.resource].append(pointer(field.path))
    edits = [edit for resource, own in pointers.items() for edit in argo.ignore(resource, own)]
    note = MINTED.at(
        place,
        "The certificates come with the render. They are now ignored as a unit, but Helm, and Argo "
        "CD without RespectIgnoreDifferences, still replace them under the running server.",
        "Under Argo CD, apply `postrender argocd ignore-differences`. If you supply the "
        "certificate "
        "yourself, annotate its Secret postrender/skip=ignore-differences so that renewals apply.",
    )
    reason = "each render makes new certificates, which the running server would not load"
    yield Fix(MINTED, place, reason, edits + _removals(fillers), [note.step()])


RULE = rule(ID, __doc__, plan, NoOptions, (PLACEHOLDER, DRIFT, CLEARED, MINTED))
