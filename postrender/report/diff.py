"""What a run would change, as a diff with reasons. Secrets are shown without their values."""

from collections import defaultdict
from difflib import unified_diff
from itertools import islice
from typing import Any

from click import style

from postrender.engine.rendering import Rendering
from postrender.kube.resource import Resource
from postrender.manifests import emit
from postrender.manifests.document import Document
from postrender.results import printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def diff(rendering: Rendering) -> list[str]:
    reasons: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for change in rendering.changes:
        reasons[change.resource, change.source][printable(f"# {change.rule}: {change.reason}")] = (
            None
        )
    lines = []
    for document in rendering.stream.documents:
        if resources := rendering.touched.get(document):
            titles = ", ".join(dict.fromkeys(resource.title for resource in resources))
            lines.append(
                style(printable(f"--- {titles} ({document.source or document.file})"), bold=True)
            )
            lines.append(style(printable(f"+++ {titles}"), bold=True))
            lines += dict.fromkeys(
                r for each in resources for r in reasons[each.title, document.source]
            )
            hunks = unified_diff(*_sides(rendering, document, resources), lineterm="", n=2)
            for line in map(printable, islice(hunks, 2, None)):
                lines.append(style(line, fg=_COLOURS[line[0]]) if line[0] in _COLOURS else line)
    return lines


def _sides(
    rendering: Rendering, document: Document, resources: list[Resource]
) -> tuple[list[str], list[str]]:
    if not any(resource.kind == "Secret" or resource.path for resource in resources):
        return document.text().splitlines(), rendering.replacements[document].splitlines()
    # Written afresh from masked data, since a value can hide in a comment or an anchor.
    seen: dict[str, int] = {}
    new, added = rendering.contents[document]
    before = emit.document(_masked(document.data, seen))
    after = "".join(
        emit.document(_masked(each, seen)) for each in (*added, new) if each is not None
    )
    return before.splitlines(), after.splitlines()


def _masked(content: Any, seen: dict[str, int], inside: bool = False) -> Any:
    if not isinstance(content, dict):
        return content
    kind = content.get("kind")
    if isinstance(content.get("items"), list):
        items = [_masked(item, seen, kind == "SecretList") for item in content["items"]]
        return {
            key: items if key == "items" else value
            for key, value in content.items()
            if key != "functionConfig"
        }
    if kind != "Secret" and not inside:
        return content

    def hide(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hide(item) for key, item in value.items()}
        return (
            value
            if value in ("", None)
            else f"(hidden value {seen.setdefault(repr(value), len(seen) + 1)})"
        )

    def without_copy(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: hide(item) if key == _LAST_APPLIED else without_copy(item)
            for key, item in value.items()
        }

    return {
        key: hide(value) if key in ("data", "stringData") else without_copy(value)
        for key, value in content.items()
    }
