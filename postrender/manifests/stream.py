"""A stream of documents, and the same stream with some replaced, removed or added."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

from postrender.errors import InputError
from postrender.manifests import emit, text
from postrender.manifests.blocks import finder_for
from postrender.manifests.document import Document
from postrender.manifests.encoding import read_utf8
from postrender.manifests.nodes import MAX_DOCUMENT_BYTES
from postrender.manifests.peek import ObjectType, peek
from postrender.manifests.split import split
from postrender.manifests.spool import Spool


class Stream:
    """The documents of one input. Close it when done: a large one holds a temporary file.

    `types` has the apiVersion and kind of each document that shows them without a parse.
    """

    def __init__(self, source: IO[bytes], file: str) -> None:
        self._spool = Spool()
        self.file = file
        self.documents: list[Document] = []
        self.types: dict[Document, ObjectType] = {}
        self._has_separators = False
        try:
            self.encoding, chunks = read_utf8(source, file)
            self._read(chunks)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise InputError(f"cannot read {file}: {error.strerror}") from None
            raise

    def _read(self, chunks: Iterator[bytes]) -> None:
        """Splits the input into `documents`, and notes their `types`. Raises for one too large."""
        line = 1
        for number, piece in enumerate(split(chunks), 1):
            raw = piece.raw
            object_type = peek(raw, piece.unindented_lines()) if piece.is_whole else None
            finder = finder_for(object_type.kind) if object_type else None
            if len(raw) > MAX_DOCUMENT_BYTES and not (object_type and object_type.is_list):
                raise Document(self._spool, raw[:4096], self.file, number, line).too_large()
            document = Document(self._spool, raw, self.file, number, line, finder)
            document.require_size()
            self.documents.append(document)
            if object_type:
                self.types[document] = object_type
            self._has_separators |= raw.startswith(b"---")
            line += raw.count(b"\n")

    def close(self) -> None:
        self._spool.close()

    def replacement(self, document: Document, new: Any, added: list[Any]) -> str:
        """The text that takes a document's place: the `added` objects, then the document.

        `new` is the document's edited data or outline, or None if the document is removed.
        """
        return self.written(document, new, added).decode()

    def written(self, document: Document, new: Any, added: list[Any]) -> bytes:
        """The result of `replacement`, as UTF-8 bytes."""
        content = (
            text.end_marker(document.text()).encode() if new is None else document.rewritten(new)
        )
        if not added:
            return content
        return self._with_added_before(added, document, content.decode()).encode()

    def _with_added_before(self, added: list[Any], document: Document, content: str) -> str:
        """A document's text, preceded by new documents in its style and with its `# Source`."""
        style = document.style()
        if style.json and not self._has_separators:
            return "".join(emit.document(data, style) for data in added) + content
        separator = "---" + style.newline
        head = separator
        if b"\n# Source: " in b"\n" + document.raw():
            head += f"# Source: {document.source}{style.newline}"
        before = "".join(head + emit.document(data, style) for data in added)
        if content.startswith("%"):
            return before + "..." + style.newline + content
        return before + (content if content.startswith("---") else separator + content)

    def pieces(self, replacements: Mapping[Document, str | bytes]) -> Iterator[bytes]:
        """The whole output in the input's encoding, with these documents replaced."""
        yield self.encoding.mark
        for document in self.documents:
            new = replacements.get(document)
            if isinstance(new, str):
                new = new.encode()
            yield self.encoding.encode(document.raw() if new is None else new)
