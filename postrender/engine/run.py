"""Runs the patches, the rules and the checks over one release, each on the result of the last."""

from collections.abc import Iterable

from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.analysis.release import Release
from postrender.checks import CHECKS
from postrender.engine import patches
from postrender.engine.catalogue import HAZARDS, OPTED_OUT, SKIPPABLE
from postrender.engine.editor import Editor
from postrender.engine.news import News, is_at_something_new, is_new
from postrender.engine.settings import Settings
from postrender.errors import RefusalError
from postrender.kube import hooks, kinds, kustomize, opt_out
from postrender.kube.resource import SILENCE, SKIP, Edit, Field, Resource
from postrender.manifests.data import dotted
from postrender.profiles import Profiles
from postrender.results import Change, Finding, Location, grouped
from postrender.rules import RULES
from postrender.rules.base import Chosen

_ACTIONS = {
    "update": "set",
    "substitute": "set",
    "insert": "add",
    "add": "create",
    "drop": "delete",
}


def release_of(resources: list[Resource], settings: Settings) -> Release:
    host = hooks.HOSTS[settings.hooks or hooks.detect(resources)]
    return Release(resources, settings.namespace, host, Profiles(settings.profiles))


class Run:
    """With `auditing`, each fix is also a finding, and advice is included."""

    def __init__(
        self, resources: list[Resource], settings: Settings, *, auditing: bool = False
    ) -> None:
        if preview := kustomize.preview_of(resources):
            resources = preview.resources
        self.editor = Editor(resources)
        self.changes: list[Change] = []
        self._auditing = auditing
        self._edits: list[Edit] = []
        self._reported: list[tuple[Problem, str]] = []
        self.release = release_of(resources, settings)
        self._require_known_ids(resources)
        if patches.ID in settings.enabled:
            for index, patch in enumerate(settings.patches):
                label = f"patches[{index}]"
                self._step(patches.ID, patches.plan(self.release, patch, label), label)
        if settings.read_live:
            self.release.live = settings.read_live(self.release)
        chosen = Chosen(settings.enabled, settings.options)
        for rule in RULES:
            if rule.id in settings.enabled:
                self._step(rule.id, rule.plan(self.release, chosen), rule.id)
        for check in CHECKS:
            for problem in check.find(self.release):
                if auditing or problem.severity != "info":
                    self._report(problem, "")
        self._reported = [
            (problem, rule)
            for problem, rule in self._reported
            if problem.provided is None or problem.provided(self.release)
        ]
        self.problems = [each for pair in self._reported for each in finding_for(*pair, settings)]
        self.findings = grouped(self.problems)
        if preview:
            preview.undo(self.editor.dropped)

    def _require_known_ids(self, resources: list[Resource]) -> None:
        for resource in resources:
            if resource.kind != kinds.CRD and resource.may_contain(b"postrender/s"):
                opt_out.require_known(resource, SKIP, SKIPPABLE)
                opt_out.require_known(resource, SILENCE, HAZARDS)

    def _step(self, rule: str, outcomes: Iterable[Outcome], author: str) -> None:
        edits: list[Edit] = []
        for outcome in outcomes:
            if opt_out.skips(outcome.field.resource, rule):
                continue
            if isinstance(outcome, Problem):
                self._report(outcome, rule)
            elif outcome.edits and self._is_allowed(outcome, rule):
                edits += outcome.edits
                self._record(outcome, rule)
        if edits:
            self.editor.apply(edits, author)
            self.release = self.release.after(self.editor.resources, {e.resource for e in edits})

    def _is_allowed(self, fix: Fix, rule: str) -> bool:
        for resource in dict.fromkeys(edit.resource for edit in fix.edits):
            if opt_out.skips(resource, rule):
                message = (
                    f"{rule} changed nothing here, since it would also have to edit "
                    f"{resource.title}, which opts out."
                )
                self._report(
                    OPTED_OUT.at(fix.field, message, f"Remove {SKIP} there to get the fix."), rule
                )
                return False
        return True

    def _record(self, fix: Fix, rule: str) -> None:
        for edit in fix.edits:
            resource, action = edit.resource, _ACTIONS.get(edit.action, edit.action)
            where = (
                resource.title,
                resource.namespace,
                dotted(edit.path),
                resource.document.source,
            )
            self._edits.append(edit)
            self.changes.append(Change(rule, action, *where, fix.reason))
        if not self._auditing:
            for note in fix.notes:
                self._report(note, rule)
        elif rule != patches.ID:
            message = fix.reason[0].upper() + fix.reason[1:] + "."
            remedy = f"{self._repair(fix, rule)} {fix.advice}".strip()
            self._report(fix.hazard.at(fix.field, message, remedy), rule)

    def _repair(self, fix: Fix, rule: str) -> str:
        host = self.release.host
        if fix.remedy:
            return fix.remedy
        helm_runs_hooks = host.runs_hooks and not host.repeats_install_hooks
        if helm_runs_hooks and any(hooks.events(edit.resource) for edit in fix.edits):
            return (
                f"Deploy with `postrender helm`: its rule {rule} repairs this. A plain "
                "post-renderer cannot on Helm 3, which hides hooks."
            )
        return f"Render through postrender: its rule {rule} repairs this."

    def _report(self, problem: Problem, rule: str) -> None:
        if problem.is_fatal:
            place = locate(problem.field)
            where = f"{place.file}:{place.line}: {place.resource} {place.field}"
            raise RefusalError(f"{where}: {rule}: {problem.message} {problem.remedy}")
        self._reported.append((problem, rule))

    def news(self) -> News | None:
        """None where no deployed release is known, so that everything is new."""
        live = self.release.live
        if live is None or not live.is_upgrade:
            return None
        made = zip(self.changes, self._edits, strict=True)
        gone = set(self.editor.dropped)
        return News(
            [
                change
                for change, edit in made
                if (edit.action == "drop" or edit.resource not in gone) and is_new(live, edit)
            ],
            frozenset(p.hazard.id for p, _ in self._reported if is_at_something_new(live, p.field)),
        )


def finding_for(
    problem: Problem, rule: str, settings: Settings
) -> list[tuple[Finding, tuple[str, ...]]]:
    """Nothing when the user has silenced it."""
    hazard = problem.hazard
    if hazard.id in settings.silenced or opt_out.names(problem.field.resource, SILENCE, hazard.id):
        return []
    places = (locate(problem.field),)
    finding = Finding(
        hazard.id, problem.severity, problem.message, problem.remedy, places, rule, problem.is_step
    )
    return [(finding, problem.operands)]


def locate(field: Field) -> Location:
    resource, document = field.resource, field.resource.document
    line = resource.line_of(field.path)
    return Location(
        resource.title, resource.namespace, dotted(field.path), document.file, line, document.source
    )
