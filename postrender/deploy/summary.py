"""What a deploy has changed for its user, in a few plain lines. The report has the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.analysis import policies
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix
from postrender.analysis.release import Live, Release
from postrender.engine.run import Run
from postrender.kube import kinds
from postrender.kube.resource import Edit, Resource
from postrender.manifests import data
from postrender.manifests.data import KeyPath
from postrender.results import Finding
from postrender.rules import live_release

MOST_LINES = 8
_OWNED = "An uninstall now removes the webhook that the operator registers."
# By the id of what a fix prevents. None is for what has a line of its own, or no effect to notice.
_GAINS = {
    "cert-rotation-hook": "Upgrades no longer replace the certificate under the running server.",
    "service-account-recreated": "Upgrades no longer take the running server's token away.",
    "certificate-not-managed": "cert-manager now issues the webhook's certificate. Roll back past "
    "this only with `postrender helm rollback`.",
    "stale-ca-unnoticed": "The operator now restarts if its CA changes.",
    "rollout-drops-calls": "A rollout now keeps the old pod serving until calls go to the new one.",
    "cert-job-rerun": "The certificate Job now runs once, and again only if it changes.",
    "placeholder-wipes-certificate": "Upgrades no longer wipe the webhook's certificate.",
    "replicas-split-ca": "The operator now runs one replica, since each would make its own CA.",
    "shared-name": "The webhook has a name of its own, which no other install can take.",
    "shared-cluster-objects": "Its cluster-wide permissions have names of their own.",
    "survives-uninstall": _OWNED,
    **dict.fromkeys(("fails-open", "operator-fails-open", "certificate-replaced")),
    "permissions-recreated": None,
    "operator-deregisters": None,
    "operator-restarted": "The operator's pod is replaced, since its registration was out of date.",
    **dict.fromkeys(("runtime-field-drift", "live-value-replaced", "hook-has-run")),
}
_ALWAYS_TOLD = (
    "certificate-kept",
    "certificate-replaced",
    "fails-open-again",
    "rollout-unprotected",
)


class News(NamedTuple):
    """`standing` are the ids of warnings that the release already had."""

    gains: Sequence[str] = ()
    standing: frozenset[str] = frozenset()


def news_of(done: Run, live: Live) -> News:
    closed = [_closed(done.release, each) for each in policies.newly_closed(done.release).values()]
    told = [f"{f.message} {f.remedy}" for f in done.findings if f.id in _ALWAYS_TOLD]
    new = [fix for fix in done.fixes if any(_is_new(live, e, done.dropped) for e in fix.edits)]
    gains = [line for fix in new if (line := _GAINS.get(fix.hazard.id, _prevented(fix)))]
    at_news = {
        problem.hazard.id
        for problem in done.reported
        if _differs(live, problem.field.resource, problem.field.path or ("spec",))
    }
    # What the cluster shows is always news, and so is everything to one who has just adopted.
    known = [
        f.id for f in done.findings if f.rule != live_release.RULE.id and live.made_by != "helm"
    ]
    standing = frozenset(known) - at_news
    return News(list(dict.fromkeys([*closed, *told, *gains])), standing)


def lines(news: News, findings: Sequence[Finding], remarks: Sequence[str], room: int) -> list[str]:
    """At most `room` of them. What has to be done comes first, and what does not fit is counted."""
    warnings = [each for each in findings if each.reaches("warning")]
    fresh = [each for each in warnings if each.id not in news.standing]
    said = [f"{f.severity} [{f.id}] {f.resource}: {f.message} {f.remedy}" for f in fresh]
    said += [*remarks, *news.gains]
    if ids := dict.fromkeys(each.id for each in warnings if each.id in news.standing):
        said.append(f"as before: {', '.join(ids)} (see `postrender rules ID`)")
    if len(said) <= (room := max(room, 2)):
        return said
    unsaid = "".join(f", among them the warning {each.id}" for each in fresh[room - 1 : room])
    return [*said[: room - 1], f"and {len(said) - room + 1} more{unsaid}; --report FILE has all"]


def _prevented(fix: Fix) -> str:
    return f"{fix.field.resource.title} was changed, since {fix.reason}."


def _closed(release: Release, subject: policies.Subject) -> str:
    coverage = policies.coverage_of(subject)
    resources = list(dict.fromkeys(name for rule in coverage.rules for name in rule.resources))
    what = ", ".join("objects" if name.startswith("*") else name for name in resources)
    if isinstance(subject, Operator):
        product, is_mutating = subject.container.profile.product, True
    else:
        product = release.profile_of(subject.resource).product
        is_mutating = subject.resource.kind == kinds.MUTATING
    what = f"{product or 'Labelled'} {what}" if coverage.objects else f"All {what}"
    homes = [t.values for t in coverage.namespaces if t[:2] == (kinds.NAME_LABEL, "In")]
    selected = " in the selected namespaces" if coverage.namespaces else ""
    where = f" in {', '.join(homes[0])}" if homes else selected
    changed = "started incomplete" if resources == ["pods"] else "stored unchanged"
    otherwise = changed if is_mutating else "let through unchecked"
    return f"{what}{where} are now rejected, not {otherwise}, while the webhook is down."


def _is_new(live: Live, edit: Edit, dropped: list[Resource]) -> bool:
    if edit.action in ("add", "drop"):
        return (live.before(edit.resource) is None) == (edit.action == "add") or not live.is_upgrade
    return edit.resource not in dropped and _differs(live, edit.resource, edit.path)


def _differs(live: Live, resource: Resource, path: KeyPath) -> bool:
    if (before := live.before(resource)) is None:
        return True
    forms = [each.data for each in (before, live.now(resource)) if each]
    value = data.get(resource.data, path)
    if path and isinstance(path[-1], int):
        # An item's position depends on the edits beside it.
        return not any(value is None or value in (data.get(f, path[:-1]) or ()) for f in forms)
    return not any(data.same(value, data.get(form, path)) for form in forms)
