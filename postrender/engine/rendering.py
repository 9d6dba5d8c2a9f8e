"""Runs one stream through the engine. Every edit is verified before a byte is written."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from postrender.engine.run import Run, run
from postrender.engine.settings import Settings
from postrender.kube.loading import resources_of
from postrender.kube.resource import Resource
from postrender.manifests import data, outline
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream

# A document's new content, or None if it goes, and the objects to write before it.
Contents = dict[Document, tuple[Any, list[Any]]]


class Rendering(NamedTuple):
    """The result of rendering a stream: the run, and the new text of each changed document.

    `touched` has the edited, added and dropped objects of each document, and `contents` its new
    data. `replacements` are UTF-8, since one curly quote doubles the size of a string.
    """

    stream: Stream
    run: Run
    touched: dict[Document, list[Resource]]
    contents: Contents
    replacements: dict[Document, bytes]

    def pieces(self) -> Iterator[bytes]:
        """The whole output in order, with unchanged documents copied from the input."""
        return self.stream.pieces(self.replacements)


def render_stream(stream: Stream, settings: Settings) -> Rendering:
    """Runs the patches, the rules and the checks over a stream, and prepares its output."""
    return rendering_of(stream, run(resources_of(stream), settings))


def rendering_of(
    stream: Stream, finished: Run, amended: Callable[[Contents], Contents] = lambda same: same
) -> Rendering:
    """The Rendering of a finished run. `amended` lets a host change the contents first."""
    touched: dict[Document, list[Resource]] = defaultdict(list)
    dropped = set(finished.dropped)
    for resource in (*finished.resources, *finished.added):
        if resource.edited is not None or resource in dropped:
            touched[resource.document].append(resource)
    contents = amended(
        {each: _new_content(each, resources, dropped) for each, resources in touched.items()}
    )
    texts = {each: stream.written(each, *content) for each, content in contents.items()}
    return Rendering(stream, finished, touched, contents, texts)


def _new_content(
    document: Document, touched: list[Resource], dropped: set[Resource]
) -> tuple[Any, list[Any]]:
    """A document's content after the edits, or None if it is dropped, and new objects before it.

    The content is an outline: plain data, in which the parts that nothing has read stay unparsed.
    """
    content = document.outline
    before: list[Any] = []
    for resource in touched:
        if not resource.added_before and resource.edited is not None:
            content = outline.with_edited(content, resource.path, resource.edited)
    # From the end of a List backwards, so that the positions still to come hold.
    in_order = sorted(touched, key=lambda each: (each.path, each.added_before is None))
    for resource in reversed(in_order):
        if resource.added_before and resource.path:
            content = data.with_item(content, resource.path, resource.data)
        elif resource.added_before:
            before.insert(0, resource.data)
        elif resource in dropped:
            content = data.without(content, resource.path) if resource.path else None
    return content, before
