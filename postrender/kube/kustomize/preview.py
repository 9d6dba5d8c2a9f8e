"""Shows rules the end of a kustomize build, and then hands the build back as it was."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from postrender.kube.kustomize import history
from postrender.kube.kustomize.history import NameHistory
from postrender.kube.kustomize.references import Reference, ReferenceTargets, references_of
from postrender.kube.resource import Resource
from postrender.manifests import data

_METADATA_NAME = Reference("", ("metadata", "name"))


class _UpdatedReference(NamedTuple):
    """A reference to `target` that the preview changed, with its value before and after."""

    reference: Reference
    target: Resource
    before: Any
    after: Any


class Preview:
    """Edits the objects of an unfinished build to be as kustomize will finish them, until `undo`.

    Generated names get their hash suffix, and references follow renames. `resources` leaves out the
    objects that only configure the build.
    """

    def __init__(self, resources: list[Resource]) -> None:
        self.resources = [
            resource for resource in resources if not history.is_local_config(resource)
        ]
        self._updated: dict[Resource, list[_UpdatedReference]] = defaultdict(list)
        targets = ReferenceTargets(resources)
        by_resource = {resource: self._finish(resource, targets) for resource in self.resources}
        self._finished_data = {
            resource: finished for resource, finished in by_resource.items() if finished is not None
        }
        for resource, finished in self._finished_data.items():
            resource.edited = finished

    def _finish(self, resource: Resource, targets: ReferenceTargets) -> Any:
        """The object's data at the end of the build, or None if it will not change.

        Each change is recorded in `_updated`, for `undo`.
        """
        if history.needs_hash_suffix(resource):
            name = NameHistory(resource).final_name
            self._updated[resource].append(
                _UpdatedReference(_METADATA_NAME, resource, resource.name, name)
            )
            return data.with_value(resource.data, _METADATA_NAME.route, name)
        finished = None
        for reference in references_of(resource):
            for path, value in reference.places(finished or resource.data):
                target = targets.find(resource, reference, value)
                if target and (new := _pointing_at(target, value)) != value:
                    finished = data.with_value(finished or resource.data, path, new)
                    self._updated[resource].append(
                        _UpdatedReference(reference, target.resource, value, new)
                    )
        return finished

    def undo(self, dropped: Collection[Resource]) -> None:
        """Puts the unfinished names and references back, and keeps the rules' edits.

        An outer overlay can follow a reference only in its old form. Renames that the rules made
        are recorded in kustomize's annotations. `dropped` are the objects that the rules removed.
        """
        gone = set(dropped)
        for resource, finished in self._finished_data.items():
            has_lost_target = any(each.target in gone for each in self._updated[resource])
            if resource.edited is finished and not has_lost_target:
                resource.edited = None
                continue
            for reference, target, before, after in reversed(self._updated[resource]):
                # kustomize cannot follow a reference to an object that a rule has removed.
                if target in gone:
                    continue
                for path, value in reference.places(resource.data):
                    if _name_and_namespace(value) == _name_and_namespace(after):
                        resource.edited = data.with_value(
                            resource.data, path, _with_old_name(value, before)
                        )
        history.record_renames(self.resources)


def _pointing_at(target: NameHistory, value: Any) -> Any:
    """A reference's value, a name or a mapping, with the target's final name and namespace."""
    if not isinstance(value, dict):
        return target.final_name
    namespace = target.resource.namespace
    return {**value, "name": target.final_name} | ({"namespace": namespace} if namespace else {})


def _name_and_namespace(value: Any) -> Any:
    """The part of a reference's value that identifies its target."""
    return (value.get("name"), value.get("namespace")) if isinstance(value, dict) else value


def _with_old_name(value: Any, before: Any) -> Any:
    """A reference's value with the name and namespace of `before`, and its other keys kept."""
    if not isinstance(value, dict):
        return before
    return {
        key: before[key] if key in ("name", "namespace") else item
        for key, item in value.items()
        if key != "namespace" or key in before
    }
