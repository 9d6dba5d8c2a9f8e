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

    `noted` has the offsets of unindented lines that the search for `---` saw, which saves a second
    pass over the text.
    """

    raw: bytes
    noted: list[int] | None = None
    is_whole: bool = True

    def unindented_lines(self) -> Iterable[int]:
        """The offsets of the unindented lines, other than the first line."""
        if self.noted is not None and len(self.noted) < _MAX_NOTED_LINES:
            return self.noted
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
    noted: list[int] = []
    for chunk in chunks:
        pending += chunk
        start, whole_lines = 0, pending.rfind(b"\n") + 1
        # An end marker on the first line has no line break before it to be found by.
        if pending.startswith(b"...") and (first := _MARKER.match(b"\n" + pending)):
            start = first.end()
            yield Piece(bytes(pending[:start]))
        while True:
            pattern = _UNINDENTED if len(noted) < _MAX_NOTED_LINES else _MARKER
            found = pattern.search(pending, scanned, whole_lines)
            if found is None:
                break
            scanned = found.start() + 1
            end = None
            if marker := _MARKER.match(pending, found.start(), whole_lines):
                end = marker.end() + 1 if marker["document_end"] else scanned
            if scanned not in (start, end):
                noted.append(scanned - start)
            if end is not None:
                yield Piece(bytes(memoryview(pending)[start:end]), noted)
                start, noted = end, []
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
            end = _skip_space(text, decoder.raw_decode(text, _skip_space(text, start))[1])
            objects.append(text[start:end].encode())
            start = end
    except (ValueError, RecursionError):
        return (
            [*objects, piece[sum(map(len, objects)) :]] if _more_json(piece, objects) else [piece]
        )
    return objects


def _more_json(piece: bytes, objects: list[bytes]) -> bool:
    """Whether another JSON object starts after those that were read."""
    return piece.startswith(b"{", sum(map(len, objects)))


def _skip_space(text: str, offset: int) -> int:
    while offset < len(text) and text[offset] in " \t\r\n":
        offset += 1
    return offset
