"""Findings for one or more renders, with nothing rewritten."""

from collections.abc import Sequence

from postrender.checks import collisions
from postrender.engine.run import Run, finding_for, release_of
from postrender.engine.settings import Settings
from postrender.kube.loading import resources_of
from postrender.manifests.stream import Stream
from postrender.results import Finding, grouped


def audit(streams: Sequence[Stream], settings: Settings) -> list[Finding]:
    problems, claims = [], []
    for stream in streams:
        run = Run(resources_of(stream), settings, auditing=True)
        problems += run.problems
        if len(streams) > 1:
            # Collisions are judged on the renders as they were given, before any rename.
            claims.append(collisions.claims(release_of(resources_of(stream), settings)))
    for problem in collisions.across(claims):
        problems += finding_for(problem, "", settings)
    return grouped(problems)
