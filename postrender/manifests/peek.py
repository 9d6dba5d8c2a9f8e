"""Tells a document's type from its unindented lines, or admits that only a parse can."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

_ORDINARY_LINE = re.compile(rb"[A-Za-z][\w.-]*:(?:\s|$)|#|-(?:\s|$)|(?:---|\.\.\.)?\s*(?:#|$)")
_TYPE = re.compile(
    rb"(?P<key>kind|apiVersion):[ \t]+([\"']?)(?P<value>[A-Za-z][\w./-]*)\2(?:\s+#.*|\s*)"
)
_NEXT_INDENT = re.compile(rb"\s*\n(?P<indent>[ \t]+)[^\s#]")
_TO_FIRST_KEY = re.compile(rb" *-(?:[ \r\n]++(?:#[^\n]*+)?)++(?=[A-Za-z])")
_OTHER_BREAKS = ("\x85".encode(), "\u2028".encode(), "\u2029".encode())


class ObjectType(NamedTuple):
    """The apiVersion and kind of a Kubernetes object."""

    api_version: str
    kind: str

    @property
    def is_list(self) -> bool:
        return self.kind.endswith("List")


def peek(raw: bytes, unindented_lines: Iterable[int]) -> ObjectType | None:
    """The apiVersion and kind, when the text proves them."""
    if b"\r" in raw and raw.count(b"\r") != raw.count(b"\r\n"):
        return None
    # One-byte searches are far quicker than longer ones, and nearly always settle it.
    if not raw.isascii() and any(mark[-1:] in raw and mark in raw for mark in _OTHER_BREAKS):
        return None
    return _type_from_lines(raw, chain([0], unindented_lines), 0)


def peek_item(raw: bytes) -> ObjectType | None:
    """The apiVersion and kind of one item of a List that `peek` has accepted, or None."""
    first = _TO_FIRST_KEY.match(raw)
    if first is None:
        return None
    starts = [first.end()]
    margin = first.end() - raw.rfind(b"\n", 0, first.end()) - 1
    others = re.compile(rb"\n(?!%s)(?P<indent> *+)[^\r\n#]" % (b" " * (margin + 1)))
    for line in others.finditer(raw, first.end()):
        if len(line["indent"]) != margin:
            return None
        starts.append(line.end("indent"))
    return _type_from_lines(raw, starts, margin)


def _type_from_lines(raw: bytes, starts: Iterable[int], margin: int) -> ObjectType | None:
    """Reads apiVersion and kind from the top-level lines that begin at `starts`.

    It gives None if a line is unusual, a key is repeated, or a value goes on to the next line.
    """
    found: dict[bytes, str] = {}
    for start in starts:
        end = raw.find(b"\n", start)
        line = raw[start:] if end < 0 else raw[start:end]
        if line.startswith((b"kind:", b"apiVersion:")):
            match = _TYPE.fullmatch(line)
            if match is None or match["key"] in found:
                return None
            following = _NEXT_INDENT.match(raw, start + len(line))
            if following and len(following["indent"]) > margin:
                return None
            found[match["key"]] = match["value"].decode()
        elif line.startswith(b" ") or not _ORDINARY_LINE.match(line):
            return None
    return ObjectType(found[b"apiVersion"], found[b"kind"]) if len(found) == 2 else None
