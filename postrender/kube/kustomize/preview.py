"""Shows rules the end of a kustomize build, and then hands the build back as it was."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from postrender.kube.kustomize import history
from postrender.kube.kustomize.history import NameHistory
from postrender.kube.kustomize.references import Reference, ReferenceTargets, references_of
from postrender.kube.resource import Resource
from postrender.manifests import data

_OWN_NAME = Reference("", ("metadata", "name"))


class _Followed(NamedTuple):
    reference: Reference
    target: Resource
    before: Any
    after: Any


class Preview:
    """Adds hashes to generated names, follows renames, and hides local objects."""

    def __init__(self, resources: list[Resource]) -> None:
        self.resources = [resource for resource in resources if not history.is_local(resource)]
        self._followed: dict[Resource, list[_Followed]] = defaultdict(list)
        targets = ReferenceTargets(resources)
        views = {resource: self._view(resource, targets) for resource in self.resources}
        self._views = {resource: view for resource, view in views.items() if view is not None}
        for resource, view in self._views.items():
            resource.edited = view

    def _view(self, resource: Resource, targets: ReferenceTargets) -> Any:
        if history.is_hashed(resource):
            name = NameHistory(resource).final_name
            self._followed[resource].append(_Followed(_OWN_NAME, resource, resource.name, name))
            return data.with_value(resource.data, _OWN_NAME.route, name)
        view = None
        for reference in references_of(resource):
            for path, value in reference.places(view or resource.data):
                target = targets.find(resource, reference, value)
                if target and (new := _pointing_at(target, value)) != value:
                    view = data.with_value(view or resource.data, path, new)
                    self._followed[resource].append(
                        _Followed(reference, target.resource, value, new)
                    )
        return view

    def undo(self, dropped: Collection[Resource]) -> None:
        """Keeps the rules' edits. An outer overlay can only follow a reference in its old form."""
        gone = set(dropped)
        for resource, view in self._views.items():
            lost = any(each.target in gone for each in self._followed[resource])
            if resource.edited is view and not lost:
                resource.edited = None
                continue
            for reference, target, before, after in reversed(self._followed[resource]):
                # kustomize cannot follow a reference to an object that a rule has removed.
                if target in gone:
                    continue
                for path, value in reference.places(resource.data):
                    if _address(value) == _address(after):
                        resource.edited = data.with_value(
                            resource.data, path, _put_back(value, before)
                        )
        history.note_renames(self.resources)


def _pointing_at(target: NameHistory, value: Any) -> Any:
    if not isinstance(value, dict):
        return target.final_name
    namespace = target.resource.namespace
    return {**value, "name": target.final_name} | ({"namespace": namespace} if namespace else {})


def _address(value: Any) -> Any:
    return (value.get("name"), value.get("namespace")) if isinstance(value, dict) else value


def _put_back(value: Any, before: Any) -> Any:
    if not isinstance(value, dict):
        return before
    return {
        key: before[key] if key in ("name", "namespace") else item
        for key, item in value.items()
        if key != "namespace" or key in before
    }
