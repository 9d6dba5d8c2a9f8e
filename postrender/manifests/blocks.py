"""Finds, by indentation alone, the large runs of lines that a rule seldom reads.

These are guesses. `skeleton.py` proves them before anything relies on one.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from postrender.manifests.peek import ObjectType, peek_item

_FIRST_LINE = rb":[ \t]*\r?\n(?: *(?:#[^\n]*|\r)?\n)*+( *)(?:(-)|[A-Za-z][\w.-]*:)[ \r\n]"


class Block(NamedTuple):
    """Whole lines that hold one value. `inner` finds the blocks within it."""

    shape: Literal["item", "list", "mapping"]
    start: int
    end: int
    column: int
    inner: "Finder | None" = None
    type: ObjectType | None = None


Finder = Callable[[bytes], Iterator[Block]]


def finder_for(kind: str) -> Finder | None:
    if kind == "CustomResourceDefinition":
        return _versions
    return _items if kind.endswith("List") else None


def _versions(raw: bytes) -> Iterator[Block]:
    if block := _below(raw, rb" versions"):
        yield block._replace(inner=_schemas)


def _schemas(raw: bytes) -> Iterator[Block]:
    position = 0
    while block := _below(raw, rb" schema", position):
        yield block
        position = block.end


def _items(raw: bytes) -> Iterator[Block]:
    """An item that hides its type, or is itself a List, is left to the parser."""
    found = []
    for start, end, column in _item_spans(raw):
        item_type = peek_item(raw[start:end])
        if item_type and not item_type.is_list and raw.endswith(b"\n", start, end):
            found.append(Block("item", start, end, column, finder_for(item_type.kind), item_type))
    if function_config := _below(raw, rb"\nfunctionConfig"):
        found.append(function_config)
    yield from sorted(found, key=lambda block: block.start)


def _item_spans(raw: bytes) -> Iterator[tuple[int, int, int]]:
    if first := _first_item(raw):
        start, column = first.start(1), len(first[1])
        while raw.startswith((first[1] + b"- ", first[1] + b"-\n", first[1] + b"-\r"), start):
            following = _next_outside(raw, start, column + 1, None)
            yield start, _before_comments(raw, following, column), column
            start = following


def _first_item(raw: bytes | bytearray) -> re.Match[bytes] | None:
    first = re.search(rb"\nitems" + _FIRST_LINE, raw)
    return first if first and first[2] else None


def has_item_after(raw: bytes | bytearray, offset: int) -> bool:
    """Whether this looks like a List, one of whose items starts past the offset."""
    first = _first_item(raw)
    return first is not None and raw.rfind(b"\n" + first[1] + b"- ", offset) >= 0


def _below(raw: bytes, key: bytes, position: int = 0) -> Block | None:
    """The list or mapping on the lines below the first such key."""
    first = re.compile(key + _FIRST_LINE).search(raw, position)
    if first is None:
        return None
    start, column = first.start(1), len(first[1])
    if first[2]:
        following = _next_outside(raw, start, column + 1, column)
    else:
        following = _next_outside(raw, start, column, None)
    end = _before_comments(raw, following, column)
    if not raw.endswith(b"\n", start, end):
        return None
    return Block("list" if first[2] else "mapping", start, end, column)


def _next_outside(raw: bytes, start: int, margin: int, dashes: int | None) -> int:
    found = _outside(margin, dashes).search(raw, start)
    return found.start() + 1 if found else len(raw)


@cache
def _outside(margin: int, dashes: int | None) -> re.Pattern[bytes]:
    """A line that has content within the margin, other than a dash in the column `dashes`."""
    item = b"" if dashes is None else rb"(?!%s-[ \r\n])" % (b" " * dashes)
    return re.compile(rb"\n(?!%s)%s *+[^ \r\n#]" % (b" " * margin, item))


def _before_comments(raw: bytes, end: int, column: int) -> int:
    """Last comments that are indented no deeper than the block speak of what follows it."""
    position = end
    while True:
        start = raw.rfind(b"\n", 0, position - 1) + 1
        line = raw[start:position]
        content = line.lstrip(b" ")
        if content.startswith(b"#"):
            if len(line) - len(content) <= column:
                end = start
        elif content.strip(b"\r\n"):
            return end
        position = start
