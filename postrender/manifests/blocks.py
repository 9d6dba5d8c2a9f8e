"""Finds, by indentation alone, the large runs of lines that a rule seldom reads.

These blocks are a CRD's versions and schemas, and a List's items. They are guesses: `skeleton.py`
proves them before anything relies on one.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from postrender.manifests.peek import ObjectType, peek_item

# From a key's colon to its value's first line.
_FIRST_LINE = (
    rb":[ \t]*\r?\n(?: *(?:#[^\n]*|\r)?\n)*+"
    rb"(?P<indent> *)(?:(?P<dash>-)|[A-Za-z][\w.-]*:)[ \r\n]"
)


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
    """The function that finds the blocks in an object of this kind, if it can have any."""
    if kind == "CustomResourceDefinition":
        return _versions_block
    return _item_blocks if kind.endswith("List") else None


def _versions_block(raw: bytes) -> Iterator[Block]:
    """The block of a CRD's `versions`."""
    if block := _block_below(raw, rb" versions"):
        yield block._replace(inner=_schema_blocks)


def _schema_blocks(raw: bytes) -> Iterator[Block]:
    """The block of each `schema` within a CRD's versions."""
    position = 0
    while block := _block_below(raw, rb" schema", position):
        yield block
        position = block.end


def _item_blocks(raw: bytes) -> Iterator[Block]:
    """The blocks of a List: each item, and a ResourceList's functionConfig.

    An item that hides its type, or is itself a List, is left to the parser.
    """
    found = []
    for start, end, column in _item_spans(raw):
        item_type = peek_item(raw[start:end])
        if item_type and not item_type.is_list and raw.endswith(b"\n", start, end):
            found.append(Block("item", start, end, column, finder_for(item_type.kind), item_type))
    if function_config := _block_below(raw, rb"\nfunctionConfig"):
        found.append(function_config)
    yield from sorted(found, key=lambda block: block.start)


def _item_spans(raw: bytes) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the dash's column of each item of a List."""
    if first := _first_item(raw):
        indent = first["indent"]
        start, column = first.start("indent"), len(indent)
        while raw.startswith((indent + b"- ", indent + b"-\n", indent + b"-\r"), start):
            following = _next_line_outside(raw, start, column + 1, None)
            yield start, _before_comments(raw, following, column), column
            start = following


def _first_item(raw: bytes | bytearray) -> re.Match[bytes] | None:
    """The match of `_FIRST_LINE` below a top-level `items`, if that holds a block list."""
    first = re.search(rb"\nitems" + _FIRST_LINE, raw)
    return first if first and first["dash"] else None


def has_item_after(raw: bytes | bytearray, offset: int) -> bool:
    """Whether this looks like a List, one of whose items starts past the offset."""
    first = _first_item(raw)
    return first is not None and raw.rfind(b"\n" + first["indent"] + b"- ", offset) >= 0


def _block_below(raw: bytes, key: bytes, position: int = 0) -> Block | None:
    """The list or mapping on the lines below the first such key."""
    first = re.compile(key + _FIRST_LINE).search(raw, position)
    if first is None:
        return None
    start, column = first.start("indent"), len(first["indent"])
    if first["dash"]:
        following = _next_line_outside(raw, start, column + 1, column)
    else:
        following = _next_line_outside(raw, start, column, None)
    end = _before_comments(raw, following, column)
    if not raw.endswith(b"\n", start, end):
        return None
    return Block("list" if first["dash"] else "mapping", start, end, column)


def _next_line_outside(raw: bytes, start: int, margin: int, dash_column: int | None) -> int:
    """The offset of the next line outside the block, or else the end of the text."""
    found = _line_outside_pattern(margin, dash_column).search(raw, start)
    return found.start() + 1 if found else len(raw)


@cache
def _line_outside_pattern(margin: int, dash_column: int | None) -> re.Pattern[bytes]:
    """Matches a line indented less than `margin`, unless it is a dash in `dash_column`."""
    item = b"" if dash_column is None else rb"(?!%s-[ \r\n])" % (b" " * dash_column)
    return re.compile(rb"\n(?!%s)%s *+[^ \r\n#]" % (b" " * margin, item))


def _before_comments(raw: bytes, end: int, column: int) -> int:
    """A block's end, moved back before the trailing comments that belong to what follows.

    Those are the comments that are indented no deeper than the block.
    """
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
