"""Tells a document's type from its unindented lines, or admits that only a parse can."""

import re
from itertools import chain

from postrender.manifests.split import Piece

_HARMLESS = re.compile(rb"[A-Za-z][\w.-]*:(?:\s|$)|#|-(?:\s|$)|(?:---|\.\.\.)?\s*(?:#|$)")
_TYPE = re.compile(rb"(kind|apiVersion):[ \t]+([\"']?)([A-Za-z][\w./-]*)\2(?:\s+#.*|\s*)")
_CONTINUED = re.compile(rb"\s*\n[ \t]+[^\s#]")
_OTHER_BREAKS = ("\x85".encode(), "\u2028".encode(), "\u2029".encode())


def peek(piece: Piece) -> tuple[str, str] | None:
    """The apiVersion and kind, when the text proves them."""
    raw = piece.raw
    if b"\r" in raw and raw.count(b"\r") != raw.count(b"\r\n"):
        return None
    # One-byte searches are far quicker than longer ones, and nearly always settle it.
    if any(mark[-1:] in raw and mark in raw for mark in _OTHER_BREAKS):
        return None
    found: dict[bytes, str] = {}
    if raw.startswith(b" "):
        return None
    for start in chain([0], piece.unindented_lines()):
        end = raw.find(b"\n", start)
        line = raw[start:] if end < 0 else raw[start:end]
        if line.startswith((b"kind:", b"apiVersion:")):
            match = _TYPE.fullmatch(line)
            if match is None or match[1] in found or _CONTINUED.match(raw, start + len(line)):
                return None
            found[match[1]] = match[3].decode()
        elif not _HARMLESS.match(line):
            return None
    return (found[b"apiVersion"], found[b"kind"]) if len(found) == 2 else None
