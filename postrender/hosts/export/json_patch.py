"""The difference between two versions of an object as a JSON patch, with tests before it."""

from collections.abc import Container, Iterator
from typing import Any

from postrender.analysis.certificates import pem_fields
from postrender.hosts.export import preconditions
from postrender.hosts.export.secret_guard import SecretGuard, leaves
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.align import align
from postrender.manifests.data import KeyPath

Operation = dict[str, Any]

_ANNOTATIONS = ("metadata", "annotations")


class JsonPatch:
    """Builds JSON patch operations for one object of the chart.

    `test` operations come first, so that the patch fails on a chart version that it does not fit.
    """

    def __init__(self, resource: Resource, secret_guard: SecretGuard) -> None:
        self._resource = resource
        self._secret_guard = secret_guard
        self._old = _with_annotations(resource.data)

    def tests(self, paths: list[KeyPath]) -> list[Operation]:
        """The operations that test that the name and these paths are as in the chart's object.

        A test for null also passes if the field is absent.
        """
        requested = dict.fromkeys([("metadata", "name"), *paths])
        outermost = [
            path
            for path in requested
            if not any(path[:end] in requested for end in range(len(path)))
        ]
        name_test, *others = (
            [*self._tests_of_value(path, data.get(self._old, path), requested)]
            for path in outermost
        )
        return [*name_test, *self._with_stale_message([test for tests in others for test in tests])]

    def _with_stale_message(self, tests: list[Operation]) -> list[Operation]:
        """Wraps the tests so that a failure says that the export is stale.

        kustomize reports only the path of a test that fails. So the tests run on a temporary copy
        of the object's fields, under a key that is the message.
        """
        key = f"postrender export is stale for {self._resource.kind} {self._resource.name}"
        copies, moved = {}, []
        for test in tests:
            top_key, *_ = test["path"].removeprefix("/").split("/")
            # Only what exists can be copied.
            if self._old.get(top_key) is not None:
                copies[top_key] = {
                    **_operation("copy", (key, top_key)),
                    "from": data.pointer((top_key,)),
                }
                test = {**test, "path": data.pointer((key,)) + test["path"]}
            moved.append(test)
        if not copies:
            return tests
        scratch = _operation("add", (key,), value={})
        return [scratch, *copies.values(), *moved, _operation("remove", (key,))]

    def _tests_of_value(
        self, path: KeyPath, value: Any, requested: Container[KeyPath]
    ) -> Iterator[Operation]:
        """One test for the value, or else one for each part of it that can be tested."""
        if not any(self._is_untestable(*leaf, requested) for leaf in leaves(path, value)):
            yield _operation("test", path, value=value)
        elif isinstance(value, dict | list):
            for step, child in data.children(value):
                yield from self._tests_of_value((*path, step), child, requested)

    def _is_untestable(self, path: KeyPath, value: Any, requested: Container[KeyPath]) -> bool:
        """Whether a scalar may differ from render to render, or must not be shown in a patch."""
        # Helm may hand a post-renderer other line breaks than `helm template` prints.
        if isinstance(value, str) and "\n" in value and path not in requested:
            return True
        # Many charts make a new CA on each render.
        if path[-1] == "caBundle" and isinstance(value, str):
            return not pem_fields.is_blank(Field(self._resource, path, value))
        return self._secret_guard.forbids_testing(self._resource, path, value)

    def operations_to(self, content: Any, also_tested: list[KeyPath]) -> list[Operation]:
        """The tests and edits that turn the chart's object into `content`.

        `also_tested` are further paths to test. With no such path and no edit, the list is empty.
        """
        edited_paths: list[KeyPath] = []
        edits = list(_edits((), self._old, _with_annotations(content), edited_paths))
        if not (edits or also_tested):
            return []
        required = [
            precondition
            for path in edited_paths
            for precondition in preconditions.in_same_object(self._resource, path)
        ]
        return [*self.tests([*also_tested, *required, *edited_paths]), *edits]


def _with_annotations(content: Any) -> Any:
    """The content with `metadata.annotations`, empty if the chart has none.

    Helm and kustomize keep annotations there while patches run, so a patch must add single keys and
    never replace the mapping.
    """
    return data.with_value(content, _ANNOTATIONS, data.get(content, _ANNOTATIONS) or {})


def _operation(name: str, path: KeyPath, **value: Any) -> Operation:
    return {"op": name, "path": data.pointer(path), **value}


def _edits(path: KeyPath, old: Any, new: Any, edited_paths: list[KeyPath]) -> Iterator[Operation]:
    """The operations that turn `old` into `new`. Appends each changed path to `edited_paths`."""
    if data.same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            child_path = (*path, key)
            if key in old and key in new:
                yield from _edits(child_path, old[key], new[key], edited_paths)
                continue
            edited_paths.append(child_path)
            yield (
                _operation("add", child_path, value=new[key])
                if key in new
                else _operation("remove", child_path)
            )
    elif isinstance(old, list) and isinstance(new, list):
        kept = align(old, new)
        for before, after in kept.items():
            yield from _edits((*path, before), old[before], new[after], edited_paths)
        removed = [index for index in reversed(range(len(old))) if index not in kept]
        added = sorted(set(range(len(new))) - set(kept.values()))
        if removed or added:
            edited_paths.append(path)
        yield from (_operation("remove", (*path, index)) for index in removed)
        yield from (_operation("add", (*path, index), value=new[index]) for index in added)
    else:
        edited_paths.append(path)
        yield _operation("replace", path, value=new)
