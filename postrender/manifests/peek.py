"""Tells a document's type from its unindented lines, or admits that only a parse can."""

import re

_UNINDENTED = re.compile(rb"\n([^ \n][^\n]*)")
_HARMLESS = re.compile(rb"[A-Za-z][\w.-]*:(?:\s|$)|#|-(?:\s|$)|(?:---|\.\.\.)?\s*(?:#|$)")
_TYPE = re.compile(rb"(kind|apiVersion):[ \t]+([\"']?)([A-Za-z][\w./-]*)\2(?:\s+#.*|\s*)")
_CONTINUED = re.compile(rb"\s*\n[ \t]+[^\s#]")
_OTHER_BREAKS = ("\x85".encode(), "\u2028".encode(), "\u2029".encode())


def peek(raw: bytes) -> tuple[str, str] | None:
    """The apiVersion and kind, when the text proves them."""
    if b"\r" in raw and raw.count(b"\r") != raw.count(b"\r\n"):
        return None
    # One-byte searches are far quicker than longer ones, and nearly always settle it.
    if any(mark[-1:] in raw and mark in raw for mark in _OTHER_BREAKS):
        return None
    found: dict[bytes, str] = {}
    if raw.startswith(b" "):
        return None
    text = b"\n" + raw
    for unindented in _UNINDENTED.finditer(text):
        line = unindented[1]
        if line.startswith((b"kind:", b"apiVersion:")):
            match = _TYPE.fullmatch(line)
            if match is None or match[1] in found or _CONTINUED.match(text, unindented.end()):
                return None
            found[match[1]] = match[3].decode()
        elif not _HARMLESS.match(line):
            return None
    return (found[b"apiVersion"], found[b"kind"]) if len(found) == 2 else None
