"""One stream through the engine: everything is judged and verified before a byte is written."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from postrender.engine.run import Run
from postrender.engine.settings import Settings
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests import data
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream


class Rendering:
    def __init__(self, stream: Stream, settings: Settings) -> None:
        self.stream = stream
        resources = resources_of(stream)
        run = Run(resources, settings)
        self.release = run.release
        self.changes = run.changes
        self.findings = run.findings
        self.dropped = set(run.editor.dropped)
        self.touched: dict[Document, list[Resource]] = defaultdict(list)
        for resource in (*resources, *run.editor.added):
            if resource.edited is not None or resource in self.dropped:
                self.touched[resource.document].append(resource)
        self.contents = {document: self._content(document) for document in self.touched}
        self._amend()
        self.replacements = {
            document: stream.replacement(document, *content)
            for document, content in self.contents.items()
        }

    def _amend(self) -> None:
        """A host may add to the contents before they are written."""

    def _content(self, document: Document) -> tuple[Any, list[Any]]:
        """The document's new data, or None, and the objects to write before it."""
        content = document.data
        before: list[Any] = []
        for resource in self.touched[document]:
            if not resource.anchor and resource.edited is not None:
                content = data.with_value(content, resource.path, resource.edited)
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
        return self.stream.pieces(self.replacements)


def _position(resource: Resource) -> tuple[Any, ...]:
    return resource.path, resource.anchor is None
