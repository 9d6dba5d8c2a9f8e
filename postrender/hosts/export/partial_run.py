"""Runs the rules without the fixes that patches cannot carry.

One fix may be safe only with another, as failing closed is with the object that uninstall removes.
Rules already keep their own fixes together when an object opts out. So a fix is left out by opting
its object out of that rule and starting again, and later rules judge what is really there. If one
of them then warns about an object, and did not with all the fixes, its own fix there goes too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from postrender.analysis.outcomes import Fix, Outcome, Problem
from postrender.engine.catalogue import LEFT_OUT
from postrender.engine.run import Run, finding_for, run
from postrender.engine.settings import Settings
from postrender.hosts.export.reach import Obstacle, Reach
from postrender.hosts.export.secrecy import Secrecy
from postrender.kube import opt_out
from postrender.kube.loading import resources_of
from postrender.kube.resource import SKIP, Edit, Resource
from postrender.manifests import data
from postrender.manifests.stream import Stream
from postrender.results import grouped

_Warnings = set[tuple[str, Resource | None]]


class Limits(NamedTuple):
    """`originals` are the stream's resources, which no run edits."""

    originals: list[Resource]
    reach: Reach
    secrecy: Secrecy


class _OutOfReachError(Exception):
    def __init__(self, author: str, rule: str, left: dict[Resource, list[Problem]]) -> None:
        self.author, self.rule, self.left = author, rule, left


def run_within(stream: Stream, settings: Settings, limits: Limits) -> Run:
    excused: dict[str, list[Resource]] = defaultdict(list)
    warnings = []
    expected = _warnings_of_full_run(resources_of(stream), settings, limits.originals)
    while True:
        resources = resources_of(stream)
        original = dict(zip(resources, limits.originals, strict=True))
        sieve = _Sieve(limits, original, expected, excused)
        try:
            done = run(resources, settings, screen=sieve.screen)
        except _OutOfReachError as stop:
            excused[stop.author] += stop.left
            for problems in stop.left.values():
                warnings += [f for each in problems for f in finding_for(each, stop.rule, settings)]
        else:
            return done._replace(findings=grouped([*warnings, *done.problems]))


def _warnings_of_full_run(
    resources: list[Resource], settings: Settings, originals: list[Resource]
) -> _Warnings:
    """Those that rules give when nothing is left out, silenced ones too."""
    original, seen = dict(zip(resources, originals, strict=True)), list[Outcome]()

    def note(outcomes: Iterable[Outcome], rule: str, author: str) -> list[Outcome]:
        seen.extend(planned := list(outcomes))
        return planned

    run(resources, settings, screen=note)
    return {(each.hazard.id, original.get(each.field.resource)) for each in _warnings(seen)}


class _Sieve(NamedTuple):
    limits: Limits
    original: dict[Resource, Resource]
    expected: _Warnings
    excused: dict[str, list[Resource]]

    def screen(self, outcomes: Iterable[Outcome], rule: str, author: str) -> list[Outcome]:
        originals = set(self.excused[author])
        excused = {own for own, original in self.original.items() if original in originals}
        with _opted_out(excused, rule):
            # A fix that needs an excused object has had its warning.
            planned = [
                outcome
                for outcome in outcomes
                if isinstance(outcome, Problem) or excused.isdisjoint(_objects(outcome))
            ]
            fixes = [
                fix
                for fix in planned
                if isinstance(fix, Fix) and fix.edits
                if not any(opt_out.skips(resource, rule) for resource in _objects(fix))
            ]
            if left := self._left_out(fixes, _warnings(planned), rule):
                raise _OutOfReachError(author, rule, left)
            return [each for each in planned if each.field.resource not in excused]

    def _left_out(
        self, fixes: list[Fix], warnings: list[Problem], rule: str
    ) -> dict[Resource, list[Problem]]:
        """The objects to excuse, each with a warning for every fix that is lost with it."""
        own = [next(filter(None, map(self._obstacle, fix.edits)), None) for fix in fixes]
        blocked = {_objects(fix)[0]: why for fix, why in zip(fixes, own, strict=True) if why}
        unsupported = {
            warning.field.resource: Obstacle(
                "it builds on another that is left out, and alone would bring the fault "
                f"{warning.hazard.id}"
            )
            for warning in warnings
            if (warning.hazard.id, self.original.get(warning.field.resource)) not in self.expected
        }
        shared = unsupported | {
            resource: why._replace(cause=f"it goes with another fix, and {why.cause}")
            for resource, why in blocked.items()
        }
        left: dict[Resource, list[Problem]] = defaultdict(list)
        for fix, obstacle in zip(fixes, own, strict=True):
            if resource := next((each for each in _objects(fix) if each in shared), None):
                why = obstacle or shared[resource]
                message = f"A fix of {rule} ({fix.reason}) is left out, since {why.cause}."
                left[self.original[resource]].append(LEFT_OUT.at(fix.field, message, why.remedy))
        return left

    def _obstacle(self, edit: Edit) -> Obstacle | None:
        resource = edit.resource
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


def _warnings(outcomes: list[Outcome]) -> list[Problem]:
    problems = (each.notes if isinstance(each, Fix) else [each] for each in outcomes)
    return [problem for own in problems for problem in own if problem.severity != "info"]


@contextmanager
def _opted_out(resources: set[Resource], rule: str) -> Iterator[None]:
    earlier = {resource: resource.edited for resource in resources}
    for resource in resources:
        words = ",".join([*resource.annotation(SKIP).commas(), rule])
        resource.edited = data.with_value(resource.data, resource.annotation(SKIP).path, words)
    yield
    for resource, content in earlier.items():
        resource.edited = content
