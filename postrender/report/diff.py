"""What a run would change, as a diff with reasons. Secrets are shown without their values."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Any, NamedTuple

from postrender.engine.rendering import Rendering
from postrender.kube.resource import Resource
from postrender.manifests import data, emit
from postrender.manifests.data import KeyPath
from postrender.report.colours import style
from postrender.results import printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_ANNOTATIONS = ("metadata", "annotations")
# Other tools copy a Secret's values into its metadata, so only these are known to hold none.
_NOT_SECRET = (
    ("apiVersion",),
    ("kind",),
    ("type",),
    ("immutable",),
    ("metadata", "name"),
    ("metadata", "namespace"),
)


class _Section(NamedTuple):
    """One part of the diff: the YAML of these resources before and after the run."""

    resources: list[Resource]
    before: str
    after: str


def diff(rendering: Rendering) -> list[str]:
    """The lines of a coloured unified diff, with the rules' reasons above each changed object."""
    reasons: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for change in rendering.run.changes:
        reason = printable(f"# {change.rule}: {change.reason}")
        reasons[change.resource, change.namespace, change.source][reason] = None
    lines = []
    for resources, before, after in _sections(rendering):
        document = resources[0].document
        titles = ", ".join(dict.fromkeys(resource.title for resource in resources))
        lines.append(style(printable(f"--- {titles} ({document.source or document.file})"), "bold"))
        lines.append(style(printable(f"+++ {titles}"), "bold"))
        lines += dict.fromkeys(
            reason
            for resource in resources
            for namespace in _namespaces(resource)
            for reason in reasons[resource.title, namespace, document.source]
        )
        hunks = unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2)
        # difflib's first two lines are a header, which the lines above replace.
        for line in map(printable, islice(hunks, 2, None)):
            colour = _COLOURS.get(line[0])
            lines.append(style(line, colour) if colour else line)
    return lines


def _sections(rendering: Rendering) -> Iterator[_Section]:
    """A section for each changed document, or for each changed item of a List.

    A List is compared item by item, since the cost of a comparison grows faster than its length.
    """
    for document in rendering.stream.documents:
        resources = rendering.touched.get(document, [])
        if any(resource.kind == "Secret" or resource.path for resource in resources):
            yield from (
                _section_from_data(each, each in rendering.run.dropped) for each in resources
            )
        elif resources:
            yield _Section(resources, document.text(), rendering.replacements[document].decode())


def _section_from_data(resource: Resource, is_dropped: bool) -> _Section:
    """A section written from the object's data, with a Secret's values masked.

    The original text is not used, since a Secret's value can hide in a comment or an anchor.
    """
    sides = resource.before_edits.value, None if is_dropped else resource.data
    if resource.kind == "Secret":
        sides = _masked(*sides)
    before, after = ("" if side is None else emit.document(side) for side in sides)
    return _Section([resource], before, after)


def _namespaces(resource: Resource) -> tuple[str, str]:
    """The object's namespace before and after the run, which differ if a patch moved it."""
    before = data.get(resource.before_edits.value, ("metadata", "namespace"))
    return str(before or ""), resource.namespace


def _masked(before: Any, after: Any) -> tuple[Any, Any]:
    """Both versions of a Secret, with numbered placeholders for whatever could be a secret value.

    Equal values get equal numbers, so that a change still shows. Left visible are empty values, the
    fields in `_NOT_SECRET`, and an annotation in `after` that equals no value hidden so far.
    """
    numbers: dict[str, int] = {}

    def mask(value: Any, path: KeyPath, *, is_output: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: mask(child, (*path, key), is_output=is_output) for key, child in value.items()
            }
        # A patch can copy a value into an annotation, so a new one must also be new text.
        is_new_annotation = is_output and path[:-1] == _ANNOTATIONS and repr(value) not in numbers
        if value in ("", None) or path in _NOT_SECRET or is_new_annotation:
            return value
        return f"(hidden value {numbers.setdefault(repr(value), len(numbers) + 1)})"

    return mask(before, (), is_output=False), mask(after, (), is_output=True)
