"""The difference between two versions of an object as a JSON patch, with tests before it."""

from collections.abc import Container, Iterator
from typing import Any

from postrender.analysis.certificates import pem_fields
from postrender.hosts.export import preconditions
from postrender.hosts.export.secrecy import Secrecy, leaves
from postrender.kube.resource import Field, Resource
from postrender.manifests import data
from postrender.manifests.align import align
from postrender.manifests.data import KeyPath

Operation = dict[str, Any]

_ANNOTATIONS = ("metadata", "annotations")


class JsonPatch:
    def __init__(self, resource: Resource, secrecy: Secrecy) -> None:
        self._resource = resource
        self._secrecy = secrecy
        self._old = _with_annotations(resource.data)

    def tests(self, paths: list[KeyPath]) -> list[Operation]:
        """That the name and these places are as in the input. Null stands for absent too."""
        wanted = dict.fromkeys([("metadata", "name"), *paths])
        outermost = [p for p in wanted if not any(p[:end] in wanted for end in range(len(p)))]
        name_test, *others = (
            [*self._test(path, data.get(self._old, path), wanted)] for path in outermost
        )
        return [*name_test, *self._explained([test for tests in others for test in tests])]

    def _explained(self, tests: list[Operation]) -> list[Operation]:
        """The tests, run on a copy under a key that says what a failure means.

        kustomize reports only the path of a test that fails, so the words have to be in the path.
        """
        key = f"postrender export is stale for {self._resource.kind} {self._resource.name}"
        copies, moved = {}, []
        for test in tests:
            top = test["path"].split("/")[1]
            # Only what exists can be copied.
            if self._old.get(top) is not None:
                copies[top] = {**_operation("copy", (key, top)), "from": data.pointer((top,))}
                test = {**test, "path": data.pointer((key,)) + test["path"]}
            moved.append(test)
        if not copies:
            return tests
        scratch = _operation("add", (key,), value={})
        return [scratch, *copies.values(), *moved, _operation("remove", (key,))]

    def _test(self, path: KeyPath, value: Any, wanted: Container[KeyPath]) -> Iterator[Operation]:
        """One test for the value, or else one for each part of it that can be tested."""
        if not any(self._is_untestable(*leaf, wanted) for leaf in leaves(path, value)):
            yield _operation("test", path, value=value)
        elif isinstance(value, dict | list):
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._test((*path, step), child, wanted)

    def _is_untestable(self, path: KeyPath, value: Any, wanted: Container[KeyPath]) -> bool:
        # Helm may hand a post-renderer other line breaks than `helm template` prints.
        if isinstance(value, str) and "\n" in value and path not in wanted:
            return True
        # Many charts make a new CA on each render.
        if path[-1] == "caBundle" and isinstance(value, str):
            return not pem_fields.is_blank(Field(self._resource, path, value))
        return self._secrecy.forbids_testing(self._resource, path, value)

    def to(self, content: Any, also_tested: list[KeyPath]) -> list[Operation]:
        relied_on: list[KeyPath] = []
        edits = list(_edits((), self._old, _with_annotations(content), relied_on))
        if not (edits or also_tested):
            return []
        own = [
            ground for path in relied_on for ground in preconditions.within(self._resource, path)
        ]
        return [*self.tests([*also_tested, *own, *relied_on]), *edits]


def _with_annotations(content: Any) -> Any:
    """Helm and kustomize keep notes there while patches run, so it must not be replaced whole."""
    return data.with_value(content, _ANNOTATIONS, data.get(content, _ANNOTATIONS) or {})


def _operation(name: str, path: KeyPath, **value: Any) -> Operation:
    return {"op": name, "path": data.pointer(path), **value}


def _edits(path: KeyPath, old: Any, new: Any, relied_on: list[KeyPath]) -> Iterator[Operation]:
    """Also adds each place that it changes to `relied_on`."""
    if data.same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            place = (*path, key)
            if key in old and key in new:
                yield from _edits(place, old[key], new[key], relied_on)
                continue
            relied_on.append(place)
            yield (
                _operation("add", place, value=new[key])
                if key in new
                else _operation("remove", place)
            )
    elif isinstance(old, list) and isinstance(new, list):
        kept = align(old, new)
        for before, after in kept.items():
            yield from _edits((*path, before), old[before], new[after], relied_on)
        removed = [index for index in reversed(range(len(old))) if index not in kept]
        added = sorted(set(range(len(new))) - set(kept.values()))
        if removed or added:
            relied_on.append(path)
        yield from (_operation("remove", (*path, index)) for index in removed)
        yield from (_operation("add", (*path, index), value=new[index]) for index in added)
    else:
        relied_on.append(path)
        yield _operation("replace", path, value=new)
