"""Applies each step's edits to plain data, and refuses two writes that contradict each other."""

from collections import defaultdict
from typing import Any

from postrender.errors import ConfigError
from postrender.kube.resource import Edit, Resource
from postrender.manifests import data, outline
from postrender.manifests.data import KeyPath


class Editor:
    """The release's objects as edited so far, with a record of who wrote which field."""

    def __init__(self, resources: list[Resource]) -> None:
        self.resources = resources
        self.added: list[Resource] = []
        self.dropped: list[Resource] = []
        self._writes: dict[Resource, list[tuple[Edit, str]]] = defaultdict(list)

    def apply(self, edits: list[Edit], author: str) -> None:
        """Applies the edits of one rule or patch, named `author`.

        All the edits were planned before any of them was applied, so a list index in a path counts
        the items as they were then. An edit that is given twice is applied once.
        """
        by_resource: dict[Resource, list[Edit]] = defaultdict(list)
        for edit in edits:
            if not any(data.same(list(edit), list(other)) for other in by_resource[edit.resource]):
                by_resource[edit.resource].append(edit)
        dropped = {edit.resource for edit in edits if edit.action == "drop"}
        added = [edit.resource for edit in edits if edit.action == "add"]
        for resource, its_edits in by_resource.items():
            self._edit(
                resource, [edit for edit in its_edits if edit.action not in ("add", "drop")], author
            )
        self.added += added
        self.dropped += [resource for resource in by_resource if resource in dropped]
        self.resources = [
            resource for resource in self.resources + added if resource not in dropped
        ]

    def _edit(self, resource: Resource, edits: list[Edit], author: str) -> None:
        """Applies edits to one object's content: first values, then substrings, then list items."""
        if not edits:
            return
        content = outline.editable(resource.outline, (edit.path for edit in edits))
        list_edits = [
            edit
            for edit in edits
            if edit.action in ("insert", "remove") and isinstance(edit.path[-1], int)
        ]
        substitutions = [edit for edit in edits if edit.action == "substitute"]
        for edit in edits:
            if edit.action in ("set", "update"):
                self._require_agreement(edit, data.get(content, edit.path), author)
                content = data.with_value(content, edit.path, edit.value)
                self._writes[resource].append((edit, author))
            elif edit.action == "remove" and edit not in list_edits:
                content = data.without(content, edit.path)
        # From the end backwards, so that no edit moves the place of one that is still to come.
        for edit in sorted(substitutions, key=lambda edit: edit.value, reverse=True):
            start, end, new = edit.value
            text = data.get(content, edit.path)
            content = data.with_value(content, edit.path, text[:start] + new + text[end:])
        for edit in reversed(sorted(list_edits, key=_position)):  # noqa: C413
            if edit.action == "insert":
                content = data.with_item(content, edit.path, edit.value)
                self._writes[resource].append((edit, author))
            else:
                content = data.without(content, edit.path)
        resource.edited = content

    def _require_agreement(self, edit: Edit, current: Any, author: str) -> None:
        """Raises ConfigError if the edit contradicts a value that was written at that very path.

        An `update` may replace another author's value. A `set` may not, and no author may
        contradict itself.
        """
        for earlier, earlier_author in self._writes[edit.resource]:
            written = _written_at(earlier, edit.path)
            if written is None or not data.same(written, current):
                continue
            if (edit.action == "set" or earlier_author == author) and not data.same(
                current, edit.value
            ):
                raise ConfigError(
                    f"{earlier_author} and {author} write different values to "
                    f"{edit.resource.title} at {data.dotted(edit.path)}; change one of them, or "
                    "skip the rule"
                )


def _position(edit: Edit) -> tuple[list[tuple[bool, Any]], bool]:
    """A sort key that orders list edits by path, and an insertion before a removal there."""
    return [(isinstance(step, int), step) for step in edit.path], edit.action == "remove"


def _written_at(earlier: Edit, path: KeyPath) -> Any:
    """The value that an earlier edit wrote at `path`, or None if it wrote none there."""
    # Later insertions may have moved the item, so it counts at any index of its list.
    if earlier.action == "insert" and earlier.path[:-1] == path[:-1]:
        return earlier.value
    # An edit that sets a whole list mostly copies the chart's items, so it claims none of them.
    if path[: len(earlier.path)] == earlier.path and not isinstance(earlier.value, list):
        return data.get(earlier.value, path[len(earlier.path) :])
    return None
