"""One stream through the engine: everything is judged and verified before a byte is written."""

from collections import UserDict, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from postrender.engine.run import Run
from postrender.engine.settings import Settings
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests import data
from postrender.manifests.document import Document
from postrender.manifests.outline import Changed, unfolded
from postrender.manifests.stream import Stream


class _Contents(UserDict[Document, tuple[Any, list[Any]]]):
    """Holds outlines in `data`, and hands out plain data."""

    def __getitem__(self, document: Document) -> tuple[Any, list[Any]]:
        content, before = self.data[document]
        return unfolded(content) if document.has_folds else content, before


class _Texts(Mapping[Document, str]):
    """Holds UTF-8, since one curly quote doubles the size of a string."""

    def __init__(self, encoded: dict[Document, bytes]) -> None:
        self.encoded = encoded

    def __getitem__(self, document: Document) -> str:
        return self.encoded[document].decode()

    def __iter__(self) -> Iterator[Document]:
        return iter(self.encoded)

    def __len__(self) -> int:
        return len(self.encoded)


class Rendering:
    def __init__(self, stream: Stream, settings: Settings) -> None:
        self.stream = stream
        resources = resources_of(stream)
        run = Run(resources, settings)
        self.release = run.release
        self.changes = run.changes
        self.findings = run.findings
        self.news = run.news()
        self.dropped = set(run.editor.dropped)
        self.touched: dict[Document, list[Resource]] = defaultdict(list)
        for resource in (*resources, *run.editor.added):
            if resource.edited is not None or resource in self.dropped:
                self.touched[resource.document].append(resource)
        self.contents = _Contents({document: self._content(document) for document in self.touched})
        self._amend()
        self.replacements = _Texts(
            {
                document: stream.written(document, *content)
                for document, content in self.contents.data.items()
            }
        )

    def _amend(self) -> None:
        """A host may add to the contents before they are written."""

    def _content(self, document: Document) -> tuple[Any, list[Any]]:
        """The document's new outline, or None, and the objects to write before it."""
        content = document.outline
        before: list[Any] = []
        for resource in self.touched[document]:
            if not resource.anchor and resource.edited is not None:
                new = Changed(resource.part, resource.edited) if resource.part else resource.edited
                content = data.with_value(content, resource.path, new)
        # From the end of a List backwards, so that the positions still to come hold.
        for resource in sorted(self.touched[document], key=_position)[::-1]:
            if resource.anchor and resource.path:
                content = data.with_item(content, resource.path, resource.data)
            elif resource.anchor:
                before.insert(0, resource.data)
            elif resource in self.dropped:
                content = data.without(content, resource.path) if resource.path else None
        return content, before

    def pieces(self) -> Iterator[bytes]:
        return self.stream.pieces(self.replacements.encoded)


def _position(resource: Resource) -> tuple[Any, ...]:
    return resource.path, resource.anchor is None
