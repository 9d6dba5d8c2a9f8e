"""Produces the findings of `postrender check` for one or more releases, and rewrites nothing."""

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
_CHART_REFERENCE_KINDS = {
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "argoproj.io": ("Application", "ApplicationSet"),
}
_NO_OBJECT = "holds text but no Kubernetes object"


class Render(NamedTuple):
    """One release: a single stream, or the files of a folder."""

    name: str
    streams: Sequence[Stream]

    def resources(self) -> list[Resource]:
        """The render's objects, as fresh copies each time, since a run edits them."""
        return [resource for stream in self.streams for resource in resources_of(stream)]


class Audit(NamedTuple):
    """The result of a check.

    `gaps` tells of input that was not examined, such as what a failed render has left.
    """

    findings: list[Finding]
    gaps: list[str]


def audit(renders: Sequence[Render], settings: Settings, share_a_cluster: bool = True) -> Audit:
    """Checks each render and, if they share a cluster, the cluster-scoped names across them."""
    problems, cluster_names, gaps = [], [], []
    for render in renders:
        resources = render.resources()
        gaps += _empty_files(render, resources) + _unrendered_charts(resources)
        problems += run(resources, settings, auditing=True).problems
        if len(renders) > 1 and share_a_cluster:
            # Collisions are judged on the renders as they were given, before any rename.
            cluster_names.append(collisions.cluster_names(release_of(render.resources(), settings)))
    for problem in collisions.across(cluster_names):
        problems += finding_for(problem, "", settings)
    return Audit(grouped(problems), gaps)


def _empty_files(render: Render, resources: list[Resource]) -> list[str]:
    """A sentence for each file that is empty, or that holds text but no Kubernetes object.

    A render with no object at all gets one sentence, or raises InputError if it holds such text.
    """
    used = {resource.document.file for resource in resources}
    not_manifests = [
        stream.file
        for stream in render.streams
        if stream.file not in used and _holds_other_text(stream)
    ]
    if resources:
        # Helm itself writes files that hold only comments, but none that holds nothing.
        empty = [f"{stream.file} is empty." for stream in render.streams if not stream.documents]
        return empty + [f"{file} {_NO_OBJECT}, and was skipped." for file in not_manifests]
    if not_manifests:
        raise InputError(f"{not_manifests[0]} {_NO_OBJECT}; did the render fail?")
    return [f"{render.name} is empty."]


def _unrendered_charts(resources: list[Resource]) -> list[str]:
    """A sentence for each HelmRelease or Application, whose chart is not in the input."""
    return [
        f"No chart was examined for {each.title} in {each.document.file}. Check what "
        "`helm template` or `kustomize build` prints for it."
        for each in resources
        if each.kind in _CHART_REFERENCE_KINDS.get(each.api_version.partition("/")[0], ())
    ]


def _holds_other_text(stream: Stream) -> bool:
    """Whether the stream holds data that is no Kubernetes object.

    Comments and Lists without items are how a render says that it has nothing.
    """
    return any(document.data and not document.data.get("kind") for document in stream.documents)
