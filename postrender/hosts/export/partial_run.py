"""Runs the rules without the fixes that patches cannot make.

When a rule plans such a fix, the run starts again. This time the host says that it cannot carry
that rule's edits to that object, so that later rules judge what will really be deployed.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from postrender.analysis.outcomes import Fix, Objection, Outcome, Problem
from postrender.engine.run import Run, finding_for, run
from postrender.engine.settings import Settings
from postrender.hazards.hosts import LEFT_OUT
from postrender.hosts.export.deployed import Names, existing_renames
from postrender.hosts.export.flux_spec import ARGO_ANNOTATIONS
from postrender.hosts.export.patchability import USE_RENDER, Patchability
from postrender.hosts.export.secret_guard import SecretGuard
from postrender.hosts.export.users_patches import UsersEdits
from postrender.kube import opt_out
from postrender.kube.loading import resources_of
from postrender.kube.resource import Edit, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import grouped
from postrender.rules.fail_closed import admission_policy
from postrender.rules.fail_closed.owning import UNOWNED
from postrender.rules.unique_names import rule as unique_names


class PatchLimits(NamedTuple):
    """Everything that limits what the patches for one render may do.

    `originals` are the stream's resources, which no run edits. `kept_names` are the only renames to
    make, or None if any rename is allowed.
    """

    originals: list[Resource]
    patchability: Patchability
    secret_guard: SecretGuard
    users_edits: UsersEdits
    kept_names: Names | None


class _Exclusion(NamedTuple):
    """Why a fix is left out. If the user's patches are the cause, that is advice and no warning."""

    objection: Objection
    is_users_doing: bool = False


class _UnpatchableError(Exception):
    """Stops a run in which `author`, a rule or one of its steps, planned unpatchable fixes.

    `problems` has the objects to exclude, each with what to tell the user.
    """

    def __init__(self, author: str, rule: str, problems: dict[Resource, list[Problem]]) -> None:
        self.author = author
        self.rule = rule
        self.problems = problems


def run_patchable_fixes(stream: Stream, settings: Settings, limits: PatchLimits) -> Run:
    """Runs the rules until every fix can be a patch. Each fix left out becomes a finding."""
    excluded: dict[str, set[Resource]] = defaultdict(set)
    warnings = []
    while True:
        resources = resources_of(stream)
        original = dict(zip(resources, limits.originals, strict=True))
        fix_filter = _FixFilter(limits, original, excluded)
        host = settings.host._replace(cannot_carry=fix_filter.cannot_carry)
        try:
            result = run(resources, settings._replace(host=host), screen=fix_filter.screen)
        except _UnpatchableError as error:
            excluded[error.author].update(error.problems)
            for problems in error.problems.values():
                warnings += [
                    finding
                    for problem in problems
                    for finding in finding_for(problem, error.rule, settings)
                ]
        else:
            return result._replace(findings=grouped([*warnings, *result.problems]))


class _FixFilter(NamedTuple):
    """Checks each rule's fixes before they are applied, during one run.

    `original` maps the run's objects to the unedited ones. `excluded` has, for each author of
    edits, the unedited objects that earlier runs showed it cannot patch.
    """

    limits: PatchLimits
    original: dict[Resource, Resource]
    excluded: dict[str, set[Resource]]

    def cannot_carry(self, resource: Resource, author: str) -> bool:
        """Whether an earlier run has shown that patches cannot carry these edits to the object."""
        return self.original.get(resource) in self.excluded[author]

    def screen(self, outcomes: Iterable[Outcome], rule: str, author: str) -> list[Outcome]:
        """The outcomes of a rule that may go ahead.

        Raises _UnpatchableError for a fix that patches cannot make and no earlier run has excluded.
        """
        if rule == unique_names.ID and self.limits.kept_names is not None:
            outcomes = existing_renames(self.limits.kept_names, outcomes)
        # A fix that needs an excluded object has had its warning.
        planned = [
            outcome
            for outcome in outcomes
            if isinstance(outcome, Problem)
            or not any(self.cannot_carry(each, author) for each in _objects_of(outcome))
        ]
        fixes = [
            fix
            for fix in planned
            if isinstance(fix, Fix) and fix.edits
            if not any(opt_out.skips(resource, rule) for resource in _objects_of(fix))
        ]
        if problems := self._left_out(fixes, rule):
            raise _UnpatchableError(author, rule, problems)
        return [each for each in planned if not self.cannot_carry(each.field.resource, author)]

    def _left_out(self, fixes: list[Fix], rule: str) -> dict[Resource, list[Problem]]:
        """The objects to exclude, each with a problem for every fix that is lost with it."""
        # Making an operator fail closed and rendering its webhook configuration go together, and
        # get one warning.
        configurations_to_create = {
            fix.field.resource: fix.edits[0].resource for fix in fixes if fix.hazard is UNOWNED
        }
        otherwise_fixed = {fix.field.resource for fix in fixes if fix.hazard is not UNOWNED}
        fixes = [
            fix
            for fix in fixes
            if fix.hazard is not UNOWNED or fix.field.resource not in otherwise_fixed
        ]
        exclusions = [
            self._exclusion(fix, rule, configurations_to_create.get(fix.field.resource))
            for fix in fixes
        ]
        by_object = {
            _objects_of(fix)[0]: exclusion
            for fix, exclusion in zip(fixes, exclusions, strict=True)
            if exclusion
        }
        problems: dict[Resource, list[Problem]] = defaultdict(list)
        for fix, direct in zip(fixes, exclusions, strict=True):
            resource = next((each for each in _objects_of(fix) if each in by_object), None)
            if not resource:
                continue
            objection, is_users_doing = direct or by_object[resource]
            reason = objection.reason
            if not direct:
                reason = f"it goes with another fix, and {reason}"
            message = f"A fix of {rule} ({fix.reason}) is left out, since {reason}."
            problem = LEFT_OUT.at(fix.field, message, objection.remedy)
            problems[self.original[resource]].append(
                problem.as_advice() if is_users_doing else problem
            )
        return problems

    def _exclusion(self, fix: Fix, rule: str, to_create: Resource | None) -> _Exclusion | None:
        """Why the fix must be left out, or None if patches can make it.

        `to_create` is the webhook configuration that would have to be rendered with the fix.
        """
        if to_create:
            reason = (
                f"a patch cannot create {to_create.title}, without which an uninstall would leave "
                "a webhook that rejects pods"
            )
            remedy = (
                "To fail closed all the same, and delete that configuration yourself after an "
                f"uninstall, export with --option failure-policy.webhooks={to_create.name}"
            )
            return _Exclusion(Objection(reason, remedy))
        for edit in fix.edits:
            if objection := self._edit_objection(edit):
                return _Exclusion(objection)
        # A name that the release has stays, whatever the user's patches do.
        if rule == unique_names.ID and self.limits.kept_names:
            return None
        for edit in fix.edits:
            edited = edit.resource
            if edit.path in ARGO_ANNOTATIONS or edited.added_before:
                continue
            if self.limits.users_edits.interfere_with(
                self.original[edited], edited.name, edit.path
            ):
                reason = f"your own post-renderer changes what it rests on in {edited.title}"
                remedy = "To get it, make that change in the chart's values."
                return _Exclusion(Objection(reason, remedy), is_users_doing=True)
        return None

    def _edit_objection(self, edit: Edit) -> Objection | None:
        """Why no patch can make this edit, or None if one can."""
        resource = edit.resource
        if resource.kind in admission_policy.KINDS and resource.added_before:
            # `export --format policy` gives these, to be applied beside the patches.
            return None
        if resource.added_before:
            return Objection(f"a patch cannot create {resource.title}", USE_RENDER)
        # A patch can only replace a string whole.
        written = data.get(resource.data, edit.path) if edit.action == "substitute" else edit.value
        if written is not None and self.limits.secret_guard.forbids_writing(
            resource, edit.path, written
        ):
            return Objection(
                f"the patch for {resource.title} would show a Secret's value", USE_RENDER
            )
        return self.limits.patchability.objection(self.original[resource], edit.path)


def _objects_of(fix: Fix) -> list[Resource]:
    """The objects that a fix involves, starting with the one that it is about.

    A new object counts as the existing one that it is put beside.
    """
    involved = (fix.field.resource, *(edit.resource for edit in fix.edits))
    return [resource.added_before or resource for resource in involved]
