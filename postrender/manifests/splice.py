"""Writes the difference between a document and its edited data into the original text."""

import re
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from postrender.manifests import emit
from postrender.manifests.align import align
from postrender.manifests.data import same
from postrender.manifests.emit import Style
from postrender.manifests.nodes import FLOW, MAPPING, SCALAR, SEQUENCE, Node

_TO_INDICATOR = re.compile(r"(?:\s|#[^\n]*|[&!]\S*)*")
# `emit.after_key` or `emit.after_dash`.
_Layout = Callable[[Any, int, Style, str], tuple[str, list[str]]]


class _Cut(NamedTuple):
    """A range of the original text, and what takes its place."""

    start: int
    end: int
    replacement: str


class _Span(NamedTuple):
    """The range of text of one mapping entry or list item."""

    start: int
    end: int


def splice(text: str, root: Node, new: Any, style: Style) -> str | None:
    """The edited text, still to be verified, or None when the root itself cannot be kept."""
    splicer = _Splicer(text, style)
    if not splicer.patch(root, new):
        return None
    pieces, position = [], 0
    # The sort is stable: at one offset, an inner collection's additions come before the outer's.
    for start, end, replacement in sorted(splicer.cuts, key=lambda cut: (cut.start, cut.end)):
        pieces += [splicer.text[position:start], replacement]
        position = max(position, end)
    result = "".join([*pieces, splicer.text[position:]])
    return result if text.endswith("\n") else result.removesuffix(style.newline)


def style_of(text: str, root: Node, *, is_json: bool) -> Style:
    """The document's own indentation and line ends."""
    found: dict[str, int] = {}
    pending = [root]
    while pending and len(found) < 2:
        node = pending.pop()
        nested = node.nested_blocks()
        for key_start, child in nested:
            if node.kind == MAPPING and child.kind not in found:
                first = _TO_INDICATOR.match(text, child.start)
                inner = _column(text, first.end() if first else child.start)
                found[child.kind] = inner - _column(text, key_start)
        pending += [child for _, child in reversed(nested)]
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    return Style(max(found.get(MAPPING, 2), 1), max(found.get(SEQUENCE, 0), 0), newline, is_json)


def _column(text: str, offset: int) -> int:
    """The column of an offset. A byte-order mark at the start of the line does not count."""
    start = text.rfind("\n", 0, offset) + 1
    if start < offset and text[start] == "\ufeff":
        start += 1
    return offset - start


def _quote(node: Node) -> str:
    """The quote character of a quoted scalar, or ""."""
    return node.style if node.style in ("'", '"') else ""


class _Splicer:
    """Compares parsed nodes with new data, and collects in `cuts` the text to replace."""

    def __init__(self, text: str, style: Style) -> None:
        self.text = text if text.endswith("\n") else text + style.newline
        self.style = style
        self._lacks_final_newline = not text.endswith("\n")
        self.cuts: list[_Cut] = []

    def patch(self, node: Node, new: Any) -> bool:
        """Records the cuts inside a node. False means that the caller must replace all of it."""
        if same(node.value, new):
            return True
        if node.kind == MAPPING and isinstance(new, dict):
            return self._mapping(node, new)
        if node.kind == SEQUENCE and isinstance(new, list):
            return self._sequence(node, new)
        return False

    def _mapping(self, node: Node, new: dict[str, Any]) -> bool:
        """Records the cuts that change, add and remove a mapping's entries. Returns as `patch`."""
        old, names = node.value, node.names()
        merges = "<<" in names and "<<" not in old
        kept = [name in new or (merges and name == "<<") for name in names]
        if not any(kept) or (merges and old.keys() - new.keys()):
            return False
        value_index = dict(zip(names, count(1, 2)))
        added = {}
        for name, value in new.items():
            if name in old and (old[name] is value or same(old[name], value)):
                continue
            if name not in value_index:
                added[name] = value
                continue
            if self.patch(child := node.child(value_index[name]), value):
                continue
            key = node.child(value_index[name] - 1)
            if not node.style:
                column = _column(self.text, key.start)
                self._replace(self._indicator(key.end), column, child, value, emit.after_key)
            elif child.start < child.end:
                self._replace_in_flow(child, value)
            else:
                colon = self._indicator(key.end)
                end = colon + 1 if self.text[colon] == ":" else key.end
                self.cuts.append(_Cut(key.end, end, ": " + emit.flow(value, self.style)))
        if not added and all(kept):
            return True
        spans = [_Span(key.start, child.end) for key, child in node.pairs()]
        if node.style == FLOW:
            texts = [emit.flow_pair(name, value, self.style) for name, value in added.items()]
            self._rearrange_flow(spans, kept, {len(spans): texts})
        else:
            lines = emit.block(added, _column(self.text, spans[0].start), self.style)
            stays_last = kept[-1] and self._ends_in_open_block(node)
            place = len(spans) - 1 if stays_last else len(spans)
            self._rearrange_block(spans, kept, {place: lines})
        return True

    def _ends_in_open_block(self, node: Node) -> bool:
        """Whether the text ends in a block scalar, whose value a further line would change."""
        if not self._lacks_final_newline or self._next_line(node.end) < len(self.text):
            return False
        while children := node.children:
            node = children[-1]
        return node.style in ("|", ">")

    def _sequence(self, node: Node, new: list[Any]) -> bool:
        """Records the cuts that change, add and remove a list's items. Returns as `patch`."""
        survivors = align(node.value, new)
        if not survivors:
            return False
        if len(survivors) == len(new) == len(node.value):
            for index, value in enumerate(new):
                if value is not node.value[index]:
                    self._item(node, index, value)
            return True
        items = node.children
        spans = [_Span(item.start, item.end) for item in items]
        if not node.style:
            spans = [_Span(self._dash(node, index), item.end) for index, item in enumerate(items)]
        column = _column(self.text, spans[0].start)
        additions, following = {}, 0
        for index, new_index in [*survivors.items(), (len(items), len(new))]:
            values, following = new[following:new_index], new_index + 1
            quote = _quote(items[max(index - 1, 0)])
            if node.style:
                additions[index] = list(
                    map(partial(emit.flow, style=self.style, quote=quote), values)
                )
            else:
                additions[index] = emit.block(values, column, self.style, quote)
            if index < len(items):
                self._item(node, index, new[new_index])
        kept = [index in survivors for index in range(len(items))]
        if node.style:
            self._rearrange_flow(spans, kept, additions)
        else:
            self._rearrange_block(spans, kept, additions)
        return True

    def _item(self, sequence: Node, index: int, new: Any) -> None:
        """Gives one list item a new value, by cuts inside it or by replacing it."""
        if self.patch(item := sequence.child(index), new):
            return
        if sequence.style:
            self._replace_in_flow(item, new)
        else:
            column = _column(self.text, self._dash(sequence, 0))
            self._replace(self._dash(sequence, index), column, item, new, emit.after_dash)

    def _dash(self, sequence: Node, index: int) -> int:
        """The offset of the dash before a list item."""
        return self._indicator(sequence.child(index - 1).end if index else sequence.start)

    def _replace(self, indicator: int, column: int, old: Node, new: Any, layout: _Layout) -> None:
        """Replaces the value after a colon or a dash. A comment on its line stays there."""
        head, body = layout(new, column, self.style, _quote(old))
        if old.kind == SCALAR and old.start < old.end and not body:
            self.cuts.append(_Cut(old.start, old.end, head[1:]))
            return
        self.cuts.append(_Cut(indicator + 1, max(old.end, indicator + 1), head))
        self._add_lines(self._next_line(old.end), body)

    def _replace_in_flow(self, old: Node, new: Any) -> None:
        self.cuts.append(_Cut(old.start, old.end, emit.flow(new, self.style, _quote(old))))

    def _rearrange_block(
        self, spans: list[_Span], kept: list[bool], additions: dict[int, list[str]]
    ) -> None:
        """Records the cuts that remove a block collection's entries that are not `kept`.

        The lines in `additions` go before the entry that has their index.
        """
        first_kept = kept.index(True)
        shares_line = not self._starts_line(spans[0].start)
        if shares_line and first_kept > 0:
            self.cuts.append(_Cut(spans[0].start, spans[first_kept].start, ""))
        for index, (start, end) in enumerate(spans):
            if not kept[index] and not (shares_line and index < first_kept):
                self.cuts.append(_Cut(start - _column(self.text, start), self._next_line(end), ""))
        for index, lines in additions.items():
            if index > first_kept:
                self._add_lines(self._next_line(spans[index - 1].end), lines)
            elif lines:
                start, margin = spans[index].start, " " * _column(self.text, spans[0].start)
                if not shares_line and first_kept == 0:
                    start = self._comments_above(start, margin)
                self.cuts.append(
                    _Cut(start, start, self.style.newline.join([*lines, margin]).lstrip())
                )

    def _comments_above(self, start: int, margin: str) -> int:
        """Where the comments directly above a list's first item start. They belong to it."""
        while (end := start - len(margin)) > 0:
            above = self.text.rfind("\n", 0, end - 1) + 1
            if not self.text.startswith(margin + "#", above):
                break
            start = above + len(margin)
        return start

    def _rearrange_flow(
        self, spans: list[_Span], kept: list[bool], additions: dict[int, list[str]]
    ) -> None:
        """Adds and removes the entries of a collection in `{}` or `[]`, with their commas."""
        last_kept = max(index for index, keep in enumerate(kept) if keep)
        comma = ", "
        if self._starts_line(start := spans[last_kept].start):
            comma = "," + self.style.newline + self.text[start - _column(self.text, start) : start]
        for index in range(last_kept):
            if not kept[index]:
                self.cuts.append(_Cut(spans[index].start, spans[index + 1].start, ""))
        for index, texts in additions.items():
            if index < len(spans):
                inserted = "".join(item + comma for item in texts)
                self.cuts.append(_Cut(spans[index].start, spans[index].start, inserted))
            else:
                # This cut also removes the entries after the last one that is kept.
                appended = "".join(comma + item for item in texts)
                self.cuts.append(_Cut(spans[last_kept].end, spans[-1].end, appended))

    def _add_lines(self, offset: int, lines: list[str]) -> None:
        self.cuts.append(_Cut(offset, offset, "".join(line + self.style.newline for line in lines)))

    def _indicator(self, offset: int) -> int:
        """The offset of the next colon or dash, past white space, comments, anchors and tags."""
        gap = _TO_INDICATOR.match(self.text, offset)
        return min(gap.end() if gap else offset, len(self.text) - 1)

    def _next_line(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def _starts_line(self, offset: int) -> bool:
        """Whether only white space comes before the offset on its line."""
        return not self.text[offset - _column(self.text, offset) : offset].strip()
