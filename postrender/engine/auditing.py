"""Findings for one or more releases, with nothing rewritten."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.checks import collisions
from postrender.engine.run import finding_for, release_of, run
from postrender.engine.settings import Settings
from postrender.errors import InputError
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests.stream import Stream
from postrender.results import Finding, grouped

# By API group, the kinds that only point at what is to be rendered.
_POINTERS = {
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "argoproj.io": ("Application", "ApplicationSet"),
}
_NO_OBJECT = "holds text but no Kubernetes object"


class Render(NamedTuple):
    """One release: a single stream, or the files of a folder."""

    name: str
    streams: Sequence[Stream]

    def resources(self) -> list[Resource]:
        """Fresh ones each time, since a run edits them."""
        return [resource for stream in self.streams for resource in resources_of(stream)]


class Audit(NamedTuple):
    """`gaps` tells of input that was not examined, such as what a failed render has left."""

    findings: list[Finding]
    gaps: list[str]


def audit(renders: Sequence[Render], settings: Settings, share_a_cluster: bool = True) -> Audit:
    problems, claims, gaps = [], [], []
    for render in renders:
        resources = render.resources()
        gaps += _gaps(render, resources) + _unexamined(resources)
        problems += run(resources, settings, auditing=True).problems
        if len(renders) > 1 and share_a_cluster:
            # Collisions are judged on the renders as they were given, before any rename.
            claims.append(collisions.claims(release_of(render.resources(), settings)))
    for problem in collisions.across(claims):
        problems += finding_for(problem, "", settings)
    return Audit(grouped(problems), gaps)


def _gaps(render: Render, resources: list[Resource]) -> list[str]:
    used = {resource.document.file for resource in resources}
    foreign = [s.file for s in render.streams if s.file not in used and _holds_other_text(s)]
    if resources:
        # Helm itself writes files that hold only comments, but none that holds nothing.
        empty = [f"{stream.file} is empty." for stream in render.streams if not stream.documents]
        return empty + [f"{file} {_NO_OBJECT}, and was skipped." for file in foreign]
    if foreign:
        raise InputError(f"{foreign[0]} {_NO_OBJECT}; did the render fail?")
    return [f"{render.name} is empty."]


def _unexamined(resources: list[Resource]) -> list[str]:
    return [
        f"No chart was examined for {each.title} in {each.document.file}. Check what "
        "`helm template` or `kustomize build` prints for it."
        for each in resources
        if each.kind in _POINTERS.get(each.api_version.partition("/")[0], ())
    ]


def _holds_other_text(stream: Stream) -> bool:
    """Comments and Lists without items are how a render says that it has nothing."""
    return any(document.data and not document.data.get("kind") for document in stream.documents)
