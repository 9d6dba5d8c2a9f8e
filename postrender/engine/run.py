"""Runs the patches, the rules and the checks over one release, each on the result of the last."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.analysis.release import Release
from postrender.checks import CHECKS
from postrender.engine import patches
from postrender.engine.catalogue import OPTED_OUT, SILENCEABLE, SKIPPABLE
from postrender.engine.editor import Editor
from postrender.engine.settings import Settings
from postrender.errors import ConfigError, RefusalError
from postrender.kube import hooks, kinds, opt_out
from postrender.kube.host import Host
from postrender.kube.kustomize import builds
from postrender.kube.resource import SILENCE, SKIP, Edit, Field, Resource
from postrender.manifests.data import dotted
from postrender.profiles.matching import Profiles
from postrender.results import Change, Finding, Location, grouped
from postrender.rules import RULES
from postrender.rules.base import RuleSettings

# What a `Change` calls an `Edit.action`, where the two differ.
_PUBLIC_ACTIONS = {
    "update": "set",
    "substitute": "set",
    "insert": "add",
    "add": "create",
    "drop": "delete",
}


# A host's filter. Given one step's outcomes, its rule and its author, it returns those to keep.
# The author is the rule's id too, except for a patch, where it is a label such as `patches[0]`.
Screen = Callable[[Iterable[Outcome], str, str], Iterable[Outcome]]


class Run(NamedTuple):
    """Everything that one run produced.

    `resources` are the input's objects, and `release` is what the last rule left. `problems` pairs
    each single finding with its remedy's arguments, and `findings` are the same, grouped.
    `fixes` and `reported` are the outcomes behind `changes` and `findings`.
    """

    resources: list[Resource]
    release: Release
    added: list[Resource]
    dropped: list[Resource]
    changes: list[Change]
    problems: list[tuple[Finding, tuple[str, ...]]]
    findings: list[Finding]
    fixes: list[Fix]
    reported: list[Problem]


def release_of(resources: list[Resource], settings: Settings) -> Release:
    """A Release of these objects. If the settings name no hook mode, it is detected from them."""
    host = settings.host._replace(hooks=settings.host.hooks or hooks.detect(resources))
    return Release(resources, settings.namespace, host, Profiles(settings.profiles))


def run(
    resources: list[Resource],
    settings: Settings,
    *,
    auditing: bool = False,
    screen: Screen = lambda outcomes, rule, author: outcomes,
) -> Run:
    """Applies the patches and the enabled rules to the objects, and then runs the checks.

    The objects are edited in place. If the settings can read the live release, that happens after
    the patches. With `auditing`, each fix of a rule is also a finding, and the checks' problems of
    severity `info` are included. Raises RefusalError for a fatal problem: a rule cannot do what the
    user has demanded, or has to stop a deploy.
    """
    preview = builds.preview_of(resources)
    editor = Editor(preview.resources if preview else resources)
    release = release_of(editor.resources, settings)
    _require_known_ids(editor.resources)
    changes: list[Change] = []
    fixes: list[Fix] = []
    reported: list[tuple[Problem, str]] = []

    def step(planned: Iterable[Outcome], rule: str, author: str) -> Release:
        """Applies one patch's or rule's fixes, records its problems, and returns the release."""
        edits: list[Edit] = []
        for outcome in _without_opt_outs(screen(planned, rule, author), rule):
            if isinstance(outcome, Fix):
                edits += outcome.edits
                fixes.append(outcome)
                changes.extend(_change(edit, outcome, rule) for edit in outcome.edits)
            reported.extend(
                (each, rule) for each in _problems_to_report(outcome, rule, release, auditing)
            )
        if not edits:
            return release
        editor.apply(edits, author)
        return release.after(editor.resources)

    enabled_patches = settings.patches if patches.ID in settings.enabled else ()
    for index, patch in enumerate(enabled_patches):
        label = f"patches[{index}]"
        release = step(patches.plan(release, patch, label), patches.ID, label)
        if editor.dropped and not editor.resources:
            raise ConfigError(
                f"{label} deletes the last object, and a host reads empty output as an order to "
                "delete the whole release; narrow its target"
            )
    if settings.read_live:
        release.live = settings.read_live(release)
    rule_settings = RuleSettings(
        settings.enabled, settings.options, settings.automatic, settings.turned_off
    )
    for rule in RULES:
        if rule.id in settings.enabled:
            release = step(rule.plan(release, rule_settings), rule.id, rule.id)
    checked = (problem for check in CHECKS for problem in check(release))
    reported += [(problem, "") for problem in checked if auditing or problem.severity != "info"]
    reported = [
        (problem, rule)
        for problem, rule in reported
        if problem.report_if is None or problem.report_if(release)
    ]
    problems = [each for problem, rule in reported for each in finding_for(problem, rule, settings)]
    if preview:
        preview.undo(editor.dropped)
    return Run(
        resources=resources,
        release=release,
        added=editor.added,
        dropped=editor.dropped,
        changes=changes,
        problems=problems,
        findings=grouped(problems),
        fixes=fixes,
        reported=[problem for problem, _ in reported],
    )


def _require_known_ids(resources: list[Resource]) -> None:
    """Raises if a skip or silence annotation names an unknown rule or finding."""
    for resource in resources:
        if resource.kind != kinds.CRD and resource.may_contain(b"postrender/s"):
            opt_out.require_known(resource, SKIP, SKIPPABLE)
            opt_out.require_known(resource, SILENCE, SILENCEABLE)


def _without_opt_outs(outcomes: Iterable[Outcome], rule: str) -> Iterator[Outcome]:
    """The outcomes, without those about an object that opts out of the rule.

    A fix that would also have to edit such an object becomes a finding.
    """
    for outcome in outcomes:
        if opt_out.skips(outcome.field.resource, rule):
            continue
        if isinstance(outcome, Problem):
            yield outcome
        elif opted_out := [
            edit.resource for edit in outcome.edits if opt_out.skips(edit.resource, rule)
        ]:
            message = (
                f"{rule} changed nothing here, since it would also have to edit "
                f"{opted_out[0].title}, which opts out."
            )
            yield OPTED_OUT.at(outcome.field, message, f"Remove {SKIP} there to get the fix.")
        elif outcome.edits:
            yield outcome


def _change(edit: Edit, fix: Fix, rule: str) -> Change:
    """The public record of one edit."""
    resource, action = edit.resource, _PUBLIC_ACTIONS.get(edit.action, edit.action)
    field, source = dotted(edit.path), resource.document.source
    return Change(rule, action, resource.title, resource.namespace, field, source, fix.reason)


def _problems_to_report(
    outcome: Outcome, rule: str, release: Release, auditing: bool
) -> Sequence[Problem]:
    """What to report for an outcome: a problem itself, or a fix's notes.

    When auditing, a rule's fix is reported as a problem in place of its notes, and a patch's fix is
    not reported. Raises RefusalError for a fatal problem.
    """
    if isinstance(outcome, Problem):
        if outcome.is_fatal:
            place = locate(outcome.field)
            where = f"{place.file}:{place.line}: {place.resource} {place.field}: {rule}: "
            # A deploy's input is no file that its user could open.
            raise RefusalError(f"{'' if release.live else where}{outcome.message} {outcome.remedy}")
        return [outcome]
    if not auditing:
        return outcome.notes
    message = outcome.reason[0].upper() + outcome.reason[1:] + "."
    remedy = (
        f"{outcome.remedy or _default_remedy(outcome, rule, release.host)} {outcome.advice}".strip()
    )
    problem = outcome.hazard.at(outcome.field, message, remedy)
    return [] if rule == patches.ID else [problem.as_advice() if outcome.is_minor else problem]


def _default_remedy(fix: Fix, rule: str, host: Host) -> str:
    """What `check` advises for a fix: the way to run postrender that would apply it."""
    helm_runs_hooks = host.runs_hooks and not host.repeats_install_hooks
    if helm_runs_hooks and any(hooks.events(edit.resource) for edit in fix.edits):
        return (
            f"Deploy with `postrender helm`: its rule {rule} repairs this. A plain "
            "post-renderer cannot on Helm 3, which hides hooks."
        )
    return f"Render through postrender: its rule {rule} repairs this."


def finding_for(
    problem: Problem, rule: str, settings: Settings
) -> list[tuple[Finding, tuple[str, ...]]]:
    """The problem as a public finding with its remedy's arguments, or nothing if it is silenced."""
    hazard = problem.hazard
    if hazard.id in settings.silenced or opt_out.lists_id(
        problem.field.resource, SILENCE, hazard.id
    ):
        return []
    places = (locate(problem.field),)
    finding = Finding(
        hazard.id, problem.severity, problem.message, problem.remedy, places, rule, problem.is_step
    )
    return [(finding, problem.remedy_arguments)]


def locate(field: Field) -> Location:
    """The object, file and line of a field."""
    resource, document = field.resource, field.resource.document
    line = resource.line_of(field.path)
    return Location(
        resource.title, resource.namespace, dotted(field.path), document.file, line, document.source
    )
