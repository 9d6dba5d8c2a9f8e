"""Finds the patches that a previous export left in a HelmRelease, and reads what they change."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from postrender.hosts.export import patches
from postrender.hosts.export.flux_spec import DRIFT_COMMENT, MARKER_COMMENT
from postrender.hosts.export.targets import escape_regex
from postrender.hosts.export.users_patches import documents_of
from postrender.kube import argo
from postrender.kube.resource import ORIGINAL_NAME, Field, Resource
from postrender.manifests import data, text

_UNMARKED_LAYOUT = r"- \{op: test, path: /metadata/name, .*\}(\n- \{op: \w+, path: .*\})+\n?"


class ExportedPatch(NamedTuple):
    """A JSON patch that postrender exported, for the object with this kind and name.

    `values` are what the patch writes, by JSON pointer. `drift_rules` are the entries of
    `driftDetection.ignore` that were exported with it.
    """

    kind: str
    name: str
    values: dict[str, Any]
    drift_rules: list[Any]

    @property
    def new_name(self) -> str:
        """The name that the rule unique-names gave the object, or an empty string.

        A Job's new name does not count. Another rule gives it, so that a changed Job runs again.
        """
        is_renamed = self.kind != "Job" and annotation_pointer(ORIGINAL_NAME) in self.values
        return str(self.values.get("/metadata/name", "")) if is_renamed else ""


def find_patches(entries: list[Field], render: list[Resource]) -> list[Field]:
    """The entries of a HelmRelease's `patches` lists that postrender wrote.

    They start with the marker comment. Only if none does are they recognised by their layout.
    """
    marked = [entry for entry in entries if entry.as_str("patch").startswith(f"{MARKER_COMMENT}\n")]
    return marked or list(_find_unmarked(entries, render))


def _find_unmarked(entries: list[Field], render: list[Resource]) -> Iterator[Field]:
    """The entries that version 0.1.0 wrote, which have no marker comment.

    They are recognised by the layout of the JSON patch and by the merge patch after it, which only
    names the object. The export left that one out for an object with a list whose keys repeat,
    since any merge patch makes kustomize drop the repeated items.
    """
    for patch, following in zip(entries, [*entries[1:], None], strict=False):
        if not re.fullmatch(_UNMARKED_LAYOUT, patch.as_str("patch")):
            continue
        kind = patch.as_str("target", "kind")
        # The first operation of the first document tests the name.
        name = data.get(documents_of(patch), (0, 0, "value"))
        if following and _is_presence_patch(documents_of(following), kind, name):
            yield from (patch, following)
        elif any(
            patches.merge_would_change(resource.data)
            for resource in render
            if resource.title == f"{kind}/{name}"
        ):
            yield patch


def _is_presence_patch(documents: list[Any], kind: str, name: Any) -> bool:
    """Whether a merge patch only names this object, to require it or to delete it."""
    return any(
        (data.get(document, ("kind",)), data.get(document, ("metadata", "name"))) == (kind, name)
        and {"apiVersion", "kind", "metadata", "$patch"}.issuperset(document)
        and {"name", "namespace"}.issuperset(document["metadata"])
        for document in documents
    )


def read(entries: Iterable[Field]) -> Iterator[ExportedPatch]:
    """Parses the JSON patches among postrender's entries. Merge patches have no target."""
    for patch in (each for each in entries if each / "target"):
        operations = [each.mapping() for each in _operations(patch)]
        values = {
            operation.get("path", ""): operation.get("value")
            for operation in operations
            if operation.get("op") != "test"
        }
        name = str(data.get(operations, (0, "value")))
        comments = re.findall(f"(?m)^{DRIFT_COMMENT}(.*)", patch.as_str("patch"))
        drift_rules = list(map(text.load, comments))
        # Version 0.1.0 left the list in Argo CD's annotation.
        if argo_rules := values.get(annotation_pointer(argo.IGNORE_DIFFERENCES)):
            target = (patch / "target").mapping()
            target = {**target, "name": escape_regex(str(values.get("/metadata/name", name)))}
            drift_rules = [
                {"target": target, "paths": data.get(text.load(argo_rules), ("jsonPointers",))}
            ]
        yield ExportedPatch(patch.as_str("target", "kind"), name, values, drift_rules)


def _operations(patch: Field) -> list[Field]:
    """The operations of an entry's JSON patch, as fields that can locate an error."""
    return Field(
        patch.resource, (*patch.path, "patch"), data.get(documents_of(patch), (0,))
    ).items()


def annotation_pointer(key: str) -> str:
    return data.pointer(("metadata", "annotations", key))
