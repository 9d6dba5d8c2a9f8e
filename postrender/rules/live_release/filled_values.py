"""Values that are filled at run time, where Helm would clear them or conflict with them."""

from collections.abc import Iterator

from postrender.analysis import certificates
from postrender.analysis.certificates import is_blank, is_real
from postrender.analysis.outcomes import Fix, Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import hooks
from postrender.kube.resource import Field, Resource
from postrender.kube.webhooks import same_place
from postrender.rules.live_release.hazards import REPLACED

_REASON = "the upgrade would clear the value that was filled in at run time"


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    for field, _ in release.analysis(certificates.bundles):
        if certificates.is_placeholder(release, field) and not hooks.is_hook(field.resource):
            yield from _bundle(live, field)
    used = release.analysis(certificates.serving_secrets)
    for secret in dict.fromkeys(secret for each in used for secret in each.rendered):
        if not hooks.is_hook(secret) and not any(
            map(is_real, certificates.certificate_values(secret))
        ):
            yield from _secret(live, secret)


def _is_cleared(live: Live, earlier: Field | None) -> bool:
    """Client-side, Helm removes what its last revision listed.

    Server-side, it removes only what no one else claims, and the host sees to that. A value in the
    stored revision would make a later rollback conflict with its writer.
    """
    return earlier is not None and earlier.written and not live.server_side


def _bundle(live: Live, field: Field) -> Iterator[Outcome]:
    before, now = live.before(field.resource), same_place(field, live.now(field.resource))
    if before is None or now is None or not is_real(now):
        return
    is_renamed = before.name != field.resource.name
    if is_renamed or field.written or _is_cleared(live, same_place(field, before)):
        yield Fix(REPLACED, field, _REASON, field.update(now.value))


def _secret(live: Live, secret: Resource) -> Iterator[Outcome]:
    before, now = live.before(secret), live.now(secret)
    if before is None or now is None:
        return
    edits = []
    for key, value in (now / "data").entries().items():
        field, as_text = secret / "data" / key, secret / "stringData" / key
        if not is_real(value) or not (is_blank(field) and is_blank(as_text)):
            continue
        if field.written or as_text.written or _is_cleared(live, before / "data" / key):
            edits += field.update(value.value) + as_text.remove()
    yield Fix(REPLACED, secret / "data", _REASON, edits)
