"""Runs the rules without the fixes that patches cannot carry.

When a fix turns out to be out of reach, the run starts again. This time the host says that it
cannot carry that rule's edits to that object, so that later rules judge what is really there.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.engine.run import Run, finding_for, run
from postrender.engine.settings import Settings
from postrender.hazards.hosts import LEFT_OUT
from postrender.hosts.export import names
from postrender.hosts.export.fragment import ARGO_ONLY
from postrender.hosts.export.reach import Obstacle, Reach
from postrender.hosts.export.secrecy import Secrecy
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


class Limits(NamedTuple):
    """`originals` are the stream's resources, which no run edits.

    `kept_names` are the only renames to make, unless it is None.
    """

    originals: list[Resource]
    reach: Reach
    secrecy: Secrecy
    users: UsersEdits
    kept_names: names.Names | None


class _OutOfReachError(Exception):
    def __init__(self, author: str, rule: str, left: dict[Resource, list[Problem]]) -> None:
        self.author, self.rule, self.left = author, rule, left


def run_within(stream: Stream, settings: Settings, limits: Limits) -> Run:
    excused: dict[str, set[Resource]] = defaultdict(set)
    warnings = []
    while True:
        resources = resources_of(stream)
        original = dict(zip(resources, limits.originals, strict=True))
        sieve = _Sieve(limits, original, excused)
        host = settings.host._replace(cannot_carry=sieve.cannot_carry)
        try:
            done = run(resources, settings._replace(host=host), screen=sieve.screen)
        except _OutOfReachError as stop:
            excused[stop.author].update(stop.left)
            for problems in stop.left.values():
                warnings += [f for each in problems for f in finding_for(each, stop.rule, settings)]
        else:
            return done._replace(findings=grouped([*warnings, *done.problems]))


class _Sieve(NamedTuple):
    limits: Limits
    original: dict[Resource, Resource]
    excused: dict[str, set[Resource]]

    def cannot_carry(self, resource: Resource, author: str) -> bool:
        """Whether an earlier run has shown that patches cannot carry these edits to the object."""
        return self.original.get(resource) in self.excused[author]

    def screen(self, outcomes: Iterable[Outcome], rule: str, author: str) -> list[Outcome]:
        if rule == unique_names.ID and self.limits.kept_names is not None:
            outcomes = names.only(self.limits.kept_names, outcomes)
        # A fix that needs an excused object has had its warning.
        planned = [
            outcome
            for outcome in outcomes
            if isinstance(outcome, Problem)
            or not any(self.cannot_carry(each, author) for each in _objects(outcome))
        ]
        fixes = [
            fix
            for fix in planned
            if isinstance(fix, Fix) and fix.edits
            if not any(opt_out.skips(resource, rule) for resource in _objects(fix))
        ]
        if left := self._left_out(fixes, rule):
            raise _OutOfReachError(author, rule, left)
        return [each for each in planned if not self.cannot_carry(each.field.resource, author)]

    def _left_out(self, fixes: list[Fix], rule: str) -> dict[Resource, list[Problem]]:
        """The objects to excuse, each with a finding for every fix that is lost with it."""
        # Closing an operator and owning its configuration are one wish, with one warning.
        unowned = {
            fix.field.resource: fix.edits[0].resource for fix in fixes if fix.hazard is UNOWNED
        }
        closed = {fix.field.resource for fix in fixes if fix.hazard is not UNOWNED}
        fixes = [f for f in fixes if f.hazard is not UNOWNED or f.field.resource not in closed]
        own = [self._first_obstacle(fix, rule, unowned.get(fix.field.resource)) for fix in fixes]
        shared = {
            _objects(fix)[0]: why._replace(cause=f"it goes with another fix, and {why.cause}")
            for fix, why in zip(fixes, own, strict=True)
            if why
        }
        left: dict[Resource, list[Problem]] = defaultdict(list)
        for fix, obstacle in zip(fixes, own, strict=True):
            if resource := next((each for each in _objects(fix) if each in shared), None):
                why = obstacle or shared[resource]
                message = f"A fix of {rule} ({fix.reason}) is left out, since {why.cause}."
                problem = LEFT_OUT.at(fix.field, message, why.remedy)
                left[self.original[resource]].append(
                    problem.as_advice() if why.is_wish else problem
                )
        return left

    def _first_obstacle(self, fix: Fix, rule: str, needed: Resource | None) -> Obstacle | None:
        if needed:
            return Obstacle(
                f"a patch cannot create {needed.title}, without which an uninstall would leave a "
                "webhook that rejects pods",
                "To fail closed all the same, and delete that configuration yourself after an "
                f"uninstall, export with --option failure-policy.webhooks={needed.name}",
            )
        if found := next(filter(None, map(self._obstacle, fix.edits)), None):
            return found
        # A name that the release has stays, whatever the user's patches do.
        if rule == unique_names.ID and self.limits.kept_names:
            return None
        for edit in (e for e in fix.edits if e.path not in ARGO_ONLY and not e.resource.anchor):
            if self.limits.users.touch(self.original[edit.resource], edit.resource.name, edit.path):
                cause = f"your own post-renderer changes what it rests on in {edit.resource.title}"
                return Obstacle(cause, "To get it, make that change in the chart's values.", True)
        return None

    def _obstacle(self, edit: Edit) -> Obstacle | None:
        resource = edit.resource
        if resource.kind in admission_policy.KINDS and resource.anchor:
            # `export --format policy` gives these, to be applied beside the patches.
            return None
        if resource.anchor:
            return Obstacle(f"a patch cannot create {resource.title}")
        # A patch can only replace a string whole.
        written = data.get(resource.data, edit.path) if edit.action == "substitute" else edit.value
        if written is not None and self.limits.secrecy.forbids_writing(
            resource, edit.path, written
        ):
            return Obstacle(f"the patch for {resource.title} would show a Secret's value")
        return self.limits.reach.obstacle(self.original[resource], edit.path)


def _objects(fix: Fix) -> list[Resource]:
    """First the one that it is about. A new object counts as the one that it is put beside."""
    own = (fix.field.resource, *(edit.resource for edit in fix.edits))
    return [resource.anchor or resource for resource in own]
