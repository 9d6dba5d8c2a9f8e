"""One document of a stream: read from the spool on demand, and parsed only when asked."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from postrender.errors import InputError
from postrender.manifests import data, emit, text
from postrender.manifests.blocks import Block, Finder
from postrender.manifests.data import KeyPath
from postrender.manifests.nodes import MAX_DOCUMENT_BYTES, Node, YamlError
from postrender.manifests.outline import Changed, Fold, unfolded
from postrender.manifests.skeleton import Skeleton, Unproved
from postrender.manifests.spool import Spool

# Each starts with fixed words, which are searched for far faster than a pattern.
_SOURCES = (
    (b"\n# Source: ", rb"([^\r\n]+)"),
    (b"postrender-filename", rb"[\"']?:\s+[\"']?([^\s\"',}]+)"),
)
_SMALL_BYTES = 16 * 1024


class Document:
    """One YAML document of the input. `number` and `line` are its place in `file`.

    With a `finder`, the large blocks that it finds are parsed apart, and only if they are read.
    """

    def __init__(
        self,
        spool: Spool,
        raw: bytes,
        file: str,
        number: int,
        line: int,
        finder: Finder | None = None,
    ) -> None:
        self._spool = spool
        self._offset = spool.append(raw)
        self._size = len(raw)
        self._finder = finder
        self.file = file
        self.number = number
        self.line = line
        if finder is None:
            self._skeleton = None

    def raw(self) -> bytes:
        return self._spool.read(self._offset, self._size)

    def text(self) -> str:
        """The document's text. Raises an InputError, with the line, if it is not UTF-8."""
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
        for start, rest in _SOURCES:
            if (at := raw.find(start)) >= 0 and (found := re.compile(start + rest).search(raw, at)):
                return found[1].decode(errors="replace").strip()
        return ""

    @cached_property
    def _skeleton(self) -> Skeleton | None:
        """The text without its blocks, or None if the document has to be parsed as a whole."""
        if self._finder is None:
            return None
        raw = self.raw()
        self._blocks = list(self._finder(raw))
        parts = [Part(self, block) for block in self._blocks]
        for block, part in zip(self._blocks, parts, strict=True):
            if block.end - block.start > MAX_DOCUMENT_BYTES:
                raise part.too_large()
        try:
            return Skeleton(raw, self._blocks, parts) if parts else None
        except Unproved:
            return None

    @property
    def has_folds(self) -> bool:
        """Whether the outline holds blocks that are parsed only on demand."""
        return self._skeleton is not None

    def require_size(self) -> None:
        """Raises an error if the document is too large. In a List the limit is for each item."""
        if self._size > MAX_DOCUMENT_BYTES and (
            self._skeleton is None or len(self._skeleton.text) > MAX_DOCUMENT_BYTES
        ):
            raise self.too_large()

    def too_large(self) -> InputError:
        return self.error(f"larger than {MAX_DOCUMENT_BYTES // 2**20} MiB", self.line)

    @cached_property
    def data(self) -> Any:
        return unfolded(self.outline) if self.has_folds else self.outline

    @cached_property
    def outline(self) -> Any:
        """The data, with a fold in the place of each block."""
        if self._skeleton:
            return self._skeleton.outline
        root = self._parse()
        # Positions cost ten times the memory of the data, so only small documents keep theirs.
        if root and self._size < _SMALL_BYTES:
            self.root = root
        return root.value if root else None

    @cached_property
    def root(self) -> Node:
        """The parsed text, with the position of each value."""
        root = self._parse()
        assert root is not None
        return root

    def _parse(self) -> Node | None:
        try:
            return text.parse(self.text())
        except YamlError as error:
            raise self.error(error.problem, self._line_at(error.offset)) from None

    def line_of(self, path: KeyPath) -> int:
        """The line of the input at which a path is written, or else its nearest ancestor."""
        if self._skeleton is None:
            return self._line_at(self.root.offset_of(path))
        value = self.outline
        for depth, step in enumerate(path, 1):
            value = data.get(value, (step,))
            if isinstance(value, Part) and value.holds(path[depth:]):
                return value.line_of(value.prefix + path[depth:])
        offset = self._skeleton.byte_offset(self._skeleton.root.offset_of(path))
        return self.line + self.raw().count(b"\n", 0, min(offset, self._size - 1))

    @cached_property
    def _block_lines(self) -> dict[int, int]:
        """The first line of each block, by its offset."""
        raw, lines, line, position = self.raw(), {}, self.line, 0
        for block in self._blocks:
            line += raw.count(b"\n", position, block.start)
            lines[block.start], position = line, block.start
        return lines

    def _line_at(self, offset: int) -> int:
        """The line of the input for a character offset in this document."""
        content = self.text()
        return self.line + content.count("\n", 0, min(offset, len(content) - 1))

    def error(self, problem: str, line: int) -> InputError:
        """An error that names the file, the line, the document and its chart template."""
        source = f" (# Source: {self.source})" if self.source else ""
        return InputError(f"{self.file}:{line}: document {self.number}{source}: {problem}")

    def style(self) -> emit.Style:
        return text.style(self.text(), self.root)

    def rewritten(self, new: Any) -> bytes:
        """Verified text that means `new`, which is plain data or an edit of the outline."""
        original = self.text()
        if new is self.outline:
            return self.raw()
        if self._skeleton:
            with suppress(Unproved):
                return self._skeleton.rewritten(new, _text_of)
            new = unfolded(new)
        try:
            return text.rewrite(original, self.root, new).encode()
        except YamlError as error:
            raise self.error(error.problem, self._line_at(error.offset)) from None


class Part(Document, Fold):
    """One block of a document, which is parsed as a document of its own.

    The text of a list item parses as a list of one, so `prefix` is the path to the value.
    """

    def __init__(self, whole: Document, block: Block) -> None:
        self._spool = whole._spool
        self._offset = whole._offset + block.start
        self._size = block.end - block.start
        self._finder = block.inner
        self._whole = whole
        self._start = block.start
        self.file = whole.file
        self.number = whole.number
        self.type = block.type
        self.prefix: KeyPath = (0,) if block.shape == "item" else ()

    @cached_property
    def line(self) -> int:  # type: ignore[override]
        return self._whole._block_lines[self._start]

    @cached_property
    def source(self) -> str:
        return self._whole.source

    def open(self) -> Any:
        return data.get(self.outline, self.prefix)

    def unfold(self) -> Any:
        return data.get(self.data, self.prefix)

    def holds(self, path: KeyPath) -> bool:
        """Whether a path, relative to this part's value, is written within the part's lines.

        The key above a list or mapping block is outside them, so there the path must name a child.
        """
        is_list_item = bool(self.prefix)
        if is_list_item:
            return True
        if not path:
            return False
        outline = self.outline
        return path[0] in (outline if isinstance(outline, dict) else range(len(outline)))


def _text_of(fold: Fold) -> bytes:
    """The text of a fold: as it came in, or rewritten if it was changed."""
    part = fold.original if isinstance(fold, Changed) else fold
    assert isinstance(part, Part)
    if part is fold:
        return part.raw()
    return part.rewritten([fold.open()] if part.prefix else fold.open())
