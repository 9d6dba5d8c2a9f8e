"""Cluster-wide objects of the render that another install already holds."""

from collections.abc import Iterator

from postrender.analysis.outcomes import Outcome
from postrender.analysis.release import Live, Release
from postrender.kube import hooks, kinds
from postrender.kube.managers import owner_of
from postrender.kube.resource import Resource
from postrender.rules.live_release.hazards import TAKEN

_RBAC = ("ClusterRole", "ClusterRoleBinding")


def plan(release: Release, live: Live) -> Iterator[Outcome]:
    for resource in release.of_kind(*_RBAC, *kinds.CONFIGURATIONS):
        for found in live.objects.find(resource.kind, resource.name):
            if holder := _other_holder(live, resource, found):
                effect = "this one takes it over" if hooks.is_hook(resource) else "Helm refuses"
                remedy = "Use another release name" + (
                    ", or pass --set unique-names.scope=cluster before Helm's command."
                    if resource.kind in _RBAC
                    else ", or give the configuration another name in the chart's values."
                )
                message = f"A cluster-wide object of this name belongs to {holder}, so {effect}."
                yield TAKEN.at(resource / "metadata" / "name", message, remedy)


def _other_holder(live: Live, rendered: Resource, found: Resource) -> str:
    name, namespace = owner = owner_of(found)
    if name:
        return "" if owner == live.owner else f"the release {name} in {namespace}"
    # Helm does not mark a hook as its own, so only a binding's subjects tell whose it is.
    theirs, ours = _namespaces(found), _namespaces(rendered)
    return f"an install in {min(theirs)}" if theirs and theirs.isdisjoint(ours) else ""


def _namespaces(binding: Resource) -> set[str]:
    return {subject.word("namespace") for subject in (binding / "subjects").items()} - {""}
