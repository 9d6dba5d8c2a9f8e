"""Cuts a byte stream into documents. Joined again, the pieces are the stream."""

import json
import re
from collections.abc import Iterable, Iterator

from postrender.manifests.limits import MAX_DOCUMENT_BYTES, MAX_LINES_AND_COMMAS

_MARKER = re.compile(rb"\n(?:---(?=[ \t\r\n])|(\.\.\.)(?:[ \t\r][^\n]*)?(?=\n))")
_DIRECTIVES = rb"(?m)^%(?:YAML|TAG) [^\n]*\n(?:(?:[%#][^\n]*|\r?)\n)*\Z"
_DIRECTIVE_REACH = 4096


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A piece over the size limit is the last, so that the caller can refuse it early."""
    directives = b""
    for piece in _between_markers(chunks):
        piece, directives = directives + piece, b""
        tail = max(len(piece) - _DIRECTIVE_REACH, 0)
        if piece.find(b"%", tail) >= 0 and (found := re.compile(_DIRECTIVES).search(piece, tail)):
            piece, directives = piece[: found.start()], found[0]
        if piece:
            yield from _json_objects(piece)
    if directives:
        yield directives


def _between_markers(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending, scanned = b"", 0
    for chunk in chunks:
        pending += chunk
        start, whole_lines = 0, pending.rfind(b"\n") + 1
        # An end marker on the first line has no line break before it to be found by.
        if pending.startswith(b"...") and (first := _MARKER.match(b"\n" + pending)):
            start = first.end()
            yield pending[:start]
        for marker in _MARKER.finditer(pending, scanned, whole_lines):
            end = marker.end() + 1 if marker[1] else marker.start() + 1
            yield pending[start:end]
            start = end
        pending, scanned = pending[start:], max(whole_lines - 1 - start, 0)
        if len(pending) > MAX_DOCUMENT_BYTES:
            break
    if last := re.compile(rb"\n---(?:[ \t\r]|\Z)").search(pending, scanned):
        yield pending[: last.start() + 1]
        pending = pending[last.start() + 1 :]
    yield pending


def _json_objects(piece: bytes) -> list[bytes]:
    """JSON objects may follow each other with no separator."""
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
    return piece.startswith(b"{", sum(map(len, objects)))


def _skip_space(text: str, offset: int) -> int:
    while offset < len(text) and text[offset] in " \t\r\n":
        offset += 1
    return offset
