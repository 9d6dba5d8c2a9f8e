"""One document of a stream: read from the spool on demand, and parsed only when asked."""

import re
from functools import cached_property
from typing import Any

from postrender.errors import InputError
from postrender.manifests import emit, text
from postrender.manifests.data import KeyPath
from postrender.manifests.nodes import Node, YamlError
from postrender.manifests.spool import Spool

# Two patterns, since one that starts with a fixed word is searched far faster.
_SOURCES = (
    re.compile(rb"\n# Source: ([^\r\n]+)"),
    re.compile(rb"postrender-filename[\"']?:\s+[\"']?([^\s\"',}]+)"),
)
_SMALL_BYTES = 16 * 1024


class Document:
    def __init__(self, spool: Spool, raw: bytes, file: str, number: int, line: int) -> None:
        self._spool = spool
        self._offset = spool.append(raw)
        self._size = len(raw)
        self.file = file
        self.number = number
        self.line = line

    def raw(self) -> bytes:
        return self._spool.read(self._offset, self._size)

    def text(self) -> str:
        raw = self.raw()
        try:
            return raw.decode()
        except UnicodeDecodeError as error:
            line = self.line + raw.count(b"\n", 0, error.start)
            raise self.error("the text is not UTF-8; save it as UTF-8", line) from None

    @cached_property
    def source(self) -> str:
        """The chart template that Helm says it came from."""
        raw = b"\n" + self.raw()
        found = next(filter(None, (pattern.search(raw) for pattern in _SOURCES)), None)
        return found[1].decode(errors="replace").strip() if found else ""

    @cached_property
    def data(self) -> Any:
        root = self._parse()
        # Positions cost ten times the memory of the data, so only small documents keep theirs.
        if root and self._size < _SMALL_BYTES:
            self.root = root
        return root.value if root else None

    @cached_property
    def root(self) -> Node:
        root = self._parse()
        assert root is not None
        return root

    def _parse(self) -> Node | None:
        try:
            return text.parse(self.text())
        except YamlError as error:
            raise self.error(error.problem, self._line_at(error.offset)) from None

    def line_of(self, path: KeyPath) -> int:
        return self._line_at(self.root.offset_of(path))

    def _line_at(self, offset: int) -> int:
        own = self.text()
        return self.line + own.count("\n", 0, min(offset, len(own) - 1))

    def error(self, problem: str, line: int) -> InputError:
        source = f" (# Source: {self.source})" if self.source else ""
        return InputError(f"{self.file}:{line}: document {self.number}{source}: {problem}")

    def style(self) -> emit.Style:
        return text.style(self.text(), self.root)

    def rewritten(self, new: Any) -> str:
        try:
            return text.rewrite(self.text(), self.root, new)
        except YamlError as error:
            raise self.error(error.problem, self._line_at(error.offset)) from None
