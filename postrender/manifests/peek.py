"""Tells a document's type from its unindented lines, or admits that only a parse can."""

import re

_UNINDENTED = re.compile(rb"\n([^ \n][^\n]*)")
_HARMLESS = re.compile(rb"[A-Za-z][\w.-]*:(?:\s|$)|#|-(?:\s|$)|(?:---|\.\.\.)?\s*(?:#|$)")
_TYPE = re.compile(rb"(kind|apiVersion):[ \t]+([\"']?)([A-Za-z][\w./-]*)\2(?:\s+#.*|\s*)")
_OTHER_BREAKS = ("\x85".encode(), "\u2028".encode(), "\u2029".encode())


def peek(raw: bytes) -> tuple[str, str] | None:
    """The apiVersion and kind, when the text proves them."""
    if b"\r" in raw and raw.count(b"\r") != raw.count(b"\r\n"):
        return None
    # One-byte searches are far quicker than longer ones, and nearly always settle it.
    if any(mark[-1:] in raw and mark in raw for mark in _OTHER_BREAKS):
        return None
    found: dict[bytes, str] = {}
    first_line = raw[: raw.find(b"\n")] if b"\n" in raw else raw
    for line in (first_line, *_UNINDENTED.findall(raw)):
        if line.startswith((b"kind:", b"apiVersion:")):
            match = _TYPE.fullmatch(line)
            if match is None or match[1] in found:
                return None
            found[match[1]] = match[3].decode()
        elif not _HARMLESS.match(line):
            return None
    return (found[b"apiVersion"], found[b"kind"]) if len(found) == 2 else None
