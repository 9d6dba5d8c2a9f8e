"""Cuts a byte stream into documents. Joined again, the pieces are the stream."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from postrender.manifests.blocks import has_item_after
from postrender.manifests.nodes import MAX_DOCUMENT_BYTES, MAX_LINES_AND_COMMAS

_MARKER = re.compile(rb"\n(?:---(?=[ \t\r\n])|(?P<document_end>\.\.\.)(?:[ \t\r][^\n]*)?(?=\n))")
_DIRECTIVES = rb"(?m)^%(?:YAML|TAG) [^\n]*\n(?:(?:[%#][^\n]*|\r?)\n)*\Z"
_DIRECTIVE_REACH = 4096
_UNINDENTED = re.compile(rb"\n[^ \n]")
# Bounds the work on a piece that may yet turn out too large.
_MAX_NOTED_LINES = 64


class Piece(NamedTuple):
    """The bytes of one document. `is_whole` is false if it was cut short for its size.

    `line_offsets` has the unindented lines that the search for `---` saw, which saves a second
    pass over the text.
    """

    raw: bytes
    line_offsets: list[int] | None = None
    is_whole: bool = True

    def unindented_lines(self) -> Iterable[int]:
        """The offsets of the unindented lines, other than the first line."""
        if self.line_offsets is not None and len(self.line_offsets) < _MAX_NOTED_LINES:
            return self.line_offsets
        return (found.start() + 1 for found in _UNINDENTED.finditer(self.raw))


def split(chunks: Iterable[bytes]) -> Iterator[Piece]:
    """The documents of a stream. A `%YAML` directive stays with the document after it.

    A document over the size limit is cut short, to be refused early, unless it may be a List.
    """
    directives = b""
    for piece in _between_markers(chunks):
        if not piece.is_whole:
            yield piece
            return
        raw, directives = directives + piece.raw, b""
        tail = max(len(raw) - _DIRECTIVE_REACH, 0)
        if raw.find(b"%", tail) >= 0 and (found := re.compile(_DIRECTIVES).search(raw, tail)):
            raw, directives = raw[: found.start()], found[0]
        if not raw:
            continue
        for part in _json_objects(raw):
            yield piece if part is piece.raw else Piece(part)
    if directives:
        yield Piece(directives)


def _between_markers(chunks: Iterable[bytes]) -> Iterator[Piece]:
    """Cuts the stream before each `---` line and after each `...` line."""
    pending, scanned = bytearray(), 0
    line_offsets: list[int] = []
    for chunk in chunks:
        pending += chunk
        start, whole_lines = 0, pending.rfind(b"\n") + 1
        # An end marker on the first line has no line break before it to be found by.
        if pending.startswith(b"...") and (first := _MARKER.match(b"\n" + pending)):
            start = first.end()
            yield Piece(bytes(pending[:start]))
        while True:
            pattern = _UNINDENTED if len(line_offsets) < _MAX_NOTED_LINES else _MARKER
            found = pattern.search(pending, scanned, whole_lines)
            if found is None:
                break
            scanned = found.start() + 1
            end = None
            if marker := _MARKER.match(pending, found.start(), whole_lines):
                end = marker.end() + 1 if marker["document_end"] else scanned
            if scanned not in (start, end):
                line_offsets.append(scanned - start)
            if end is not None:
                yield Piece(bytes(memoryview(pending)[start:end]), line_offsets)
                start, line_offsets = end, []
        del pending[:start]
        scanned = max(whole_lines - 1 - start, 0)
        excess = len(pending) - MAX_DOCUMENT_BYTES
        if excess > 0 and not has_item_after(pending, excess - 1):
            yield Piece(bytes(pending), is_whole=False)
            return
    if last := re.compile(rb"\n---(?:[ \t\r]|\Z)").search(pending, scanned):
        yield Piece(bytes(pending[: last.start() + 1]))
        pending = pending[last.start() + 1 :]
    yield Piece(bytes(pending))


def _json_objects(piece: bytes) -> list[bytes]:
    """Cuts JSON objects that follow each other with no separator. Other text stays whole."""
    if len(piece) > MAX_DOCUMENT_BYTES or not piece[:256].lstrip().startswith(b"{"):
        return [piece]
    if piece.count(b",") > MAX_LINES_AND_COMMAS:
        return [piece]
    # Dropping each object as it is read keeps memory flat: only the offsets matter.
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: None)
    objects, start = [], 0
    try:
        text = piece.decode()
        while start < len(text):
            _, object_end = decoder.raw_decode(text, _skip_space(text, start))
            end = _skip_space(text, object_end)
            objects.append(text[start:end].encode())
            start = end
    except (ValueError, RecursionError):
        # A malformed object after good ones is a document of its own, so that its error says so.
        rest = piece[sum(map(len, objects)) :]
        return [*objects, rest] if rest.startswith(b"{") else [piece]
    return objects


def _skip_space(text: str, offset: int) -> int:
    while offset < len(text) and text[offset] in " \t\r\n":
        offset += 1
    return offset
