"""What a deploy has changed for its user, in a few plain lines. The report has the rest."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from postrender.analysis import failure_policies
from postrender.analysis.live import Live
from postrender.analysis.operators import Operator
from postrender.analysis.outcomes import Fix
from postrender.analysis.release import Release
from postrender.engine.run import Run
from postrender.kube import kinds
from postrender.kube.resource import Edit, Resource
from postrender.kube.webhooks import AdmissionWebhook
from postrender.manifests import data
from postrender.manifests.data import KeyPath
from postrender.results import Finding
from postrender.rules.live_release import rule as live_release

MOST_LINES = 8
# What the user gains from a fix, as a clause, by the id of the finding that it prevents.
_GAINS_AT_ONCE = {
    "cert-rotation-hook": "upgrades no longer replace the certificate under the running server",
    "service-account-recreated": "upgrades no longer take the running server's token away",
    "cert-job-rerun": "the certificate Job runs once, and again only if it changes",
    "placeholder-wipes-certificate": "upgrades no longer wipe the webhook's certificate",
    "shared-name": "the webhook has a name of its own, which no other install can take",
    "shared-cluster-objects": "the cluster-wide permissions have names of their own",
    "survives-uninstall": "an uninstall removes the webhook that the operator registers",
}
# The same, for the fixes that take effect only once the new pods run.
_GAINS_WITH_NEW_PODS = {
    "certificate-not-managed": "the webhook's certificate comes from cert-manager (roll back past "
    "this only with `postrender helm rollback`)",
    "stale-ca-unnoticed": "the operator restarts if its CA changes",
    "rollout-drops-calls": "a rollout keeps the old pod serving until calls go to the new one",
    "replicas-split-ca": "the operator has one replica, since each would make its own CA",
    "operator-restarted": "the operator's registration, which was out of date, is renewed",
}
# These have a line of their own, or no effect that a user would notice.
_NOT_WORTH_A_LINE = {
    *("fails-open", "operator-fails-open", "certificate-replaced", "permissions-recreated"),
    *("operator-deregisters", "runtime-field-drift", "live-value-replaced"),
}
_ALWAYS_SHOWN = (
    "certificate-kept",
    "certificate-replaced",
    "fails-open-again",
    "rollout-unprotected",
)

# How far a deploy is known to have come: only planned, applied by Helm, or seen to answer calls.
Progress = Literal["dry-run", "applied", "running"]


class Gain(NamedTuple):
    """Something that is better after the deploy, as a clause."""

    clause: str
    needs_new_pods: bool = False

    def sentence(self, progress: Progress) -> str:
        """The gain in words that claim no more than is known."""
        if progress == "dry-run":
            return f"After a real deploy, {self.clause}."
        if self.needs_new_pods and progress != "running":
            return f"Once the new pods run, {self.clause}."
        return f"From now on, {self.clause}."


class Summary(NamedTuple):
    """What a deploy tells its user. `old_warnings` are the ids of the warnings that are not new."""

    gains: Sequence[Gain] = ()
    notes: Sequence[str] = ()
    old_warnings: frozenset[str] = frozenset()
    progress: Progress = "applied"


def of_run(done: Run, live: Live) -> Summary:
    """What is new in this run of the rules, compared with the deployed revision."""
    newly_closed = failure_policies.newly_fail_closed(done.release).values()
    gains = [_fails_closed(done.release, each) for each in newly_closed]
    gains += [
        _gain(fix)
        for fix in done.fixes
        if fix.hazard.id not in _NOT_WORTH_A_LINE
        if any(_is_new(live, edit, done.dropped) for edit in fix.edits)
    ]
    notes = [f"{f.message} {f.remedy}" for f in done.findings if f.id in _ALWAYS_SHOWN]
    on_changed_fields = {
        problem.hazard.id
        for problem in done.reported
        if _differs(live, problem.field.resource, problem.field.path or ("spec",))
    }
    # A finding on the live release is always shown in full, as is every finding of a first deploy
    # with postrender.
    known = [
        f.id
        for f in done.findings
        if f.rule != live_release.RULE.id and live.deployed.made_by != "helm"
    ]
    old_warnings = frozenset(known) - on_changed_fields
    return Summary(list(dict.fromkeys(gains)), list(dict.fromkeys(notes)), old_warnings)


def lines(
    summary: Summary, findings: Sequence[Finding], remarks: Sequence[str], most_lines: int
) -> list[str]:
    """The lines of the summary, at most `most_lines` of them, or two if that is more.

    What the user has to do comes first, and what does not fit is counted.
    """
    warnings = [each for each in findings if each.reaches("warning")]
    new_warnings = [each for each in warnings if each.id not in summary.old_warnings]
    all_lines = [
        f"{f.severity} [{f.id}] {f.resource}: {f.message} {f.remedy}" for f in new_warnings
    ]
    all_lines += [
        *remarks,
        *summary.notes,
        *(gain.sentence(summary.progress) for gain in summary.gains),
    ]
    if ids := dict.fromkeys(each.id for each in warnings if each.id in summary.old_warnings):
        all_lines.append(f"as before: {', '.join(ids)} (see `postrender rules ID`)")
    most_lines = max(most_lines, 2)
    if len(all_lines) <= most_lines:
        return all_lines
    shown = all_lines[: most_lines - 1]
    rest = f"and {len(all_lines) - len(shown)} more"
    if len(new_warnings) > len(shown):
        rest += f", among them the warning {new_warnings[len(shown)].id}"
    return [*shown, f"{rest}; --report FILE has all"]


def _gain(fix: Fix) -> Gain:
    if clause := _GAINS_WITH_NEW_PODS.get(fix.hazard.id):
        return Gain(clause, needs_new_pods=True)
    changed = f"{fix.field.resource.title} differs from the chart's, since {fix.reason}"
    return Gain(_GAINS_AT_ONCE.get(fix.hazard.id, changed))


def _fails_closed(release: Release, webhook: AdmissionWebhook) -> Gain:
    """The gain from setting Fail: which requests are rejected while the webhook is down."""
    coverage = webhook.coverage
    resources = list(dict.fromkeys(name for rule in coverage.rules for name in rule.resources))
    what = ", ".join("objects" if name.startswith("*") else name for name in resources)
    if isinstance(webhook, Operator):
        product = webhook.container.profile.product
    else:
        product = release.profile_of(webhook.resource).product
    what = f"{product or 'labelled'} {what}" if coverage.objects else f"all {what}"
    named = [t for t in coverage.namespaces if t.key == kinds.NAME_LABEL and t.operator == "In"]
    selected = " in the selected namespaces" if coverage.namespaces else ""
    where = f" in {', '.join(named[0].values)}" if named else selected
    changed = "started incomplete" if resources == ["pods"] else "stored unchanged"
    otherwise = changed if webhook.is_mutating else "let through unchecked"
    clause = f"{what}{where} are rejected, not {otherwise}, while the webhook is down"
    # An operator's flag takes effect when a new pod registers the webhook.
    return Gain(clause, isinstance(webhook, Operator) and not webhook.admission_policy)


def _is_new(live: Live, edit: Edit, dropped: list[Resource]) -> bool:
    """Whether an edit changes something, compared with the deployed revision."""
    if edit.action in ("add", "drop"):
        was_deployed = live.in_deployed(edit.resource) is not None
        return not live.is_upgrade or was_deployed == (edit.action == "drop")
    return edit.resource not in dropped and _differs(live, edit.resource, edit.path)


def _differs(live: Live, resource: Resource, path: KeyPath) -> bool:
    """Whether a rendered field differs from both the deployed revision and the live object."""
    if (before := live.in_deployed(resource)) is None:
        return True
    forms = [each.data for each in (before, live.in_cluster(resource)) if each]
    value = data.get(resource.data, path)
    if path and isinstance(path[-1], int):
        # An item's position depends on the edits beside it.
        return not any(value is None or value in (data.get(f, path[:-1]) or ()) for f in forms)
    return not any(data.same(value, data.get(form, path)) for form in forms)
