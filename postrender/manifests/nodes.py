"""Parses one YAML document into plain data, with the place of each value in the text."""

import re
from typing import Any

from _ruamel_yaml import CParser
from ruamel.yaml import events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from postrender.manifests import limits, scalars
from postrender.manifests.scalars import resolve

SCALAR, MAPPING, SEQUENCE, ALIAS = "scalar", "mapping", "sequence", "alias"
FLOW = "flow"

_MAX_UNCHECKED_BRACKETS = 5000
_COLON = "\U0010fffd"
_INNER_COLON = r"""(?<![\s"',\[\]{}]):(?![ \t\r\n]|\Z)"""


class YamlError(Exception):
    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.offset = offset


class Node:
    """A value and its span in characters. A mapping's children alternate key and value."""

    __slots__ = ("children", "end", "kind", "start", "style", "value")

    def __init__(self, kind: str, start: int, end: int, style: str, value: Any) -> None:
        self.kind = kind
        self.start = start
        self.end = end
        self.style = style
        self.value = value
        self.children: list[Node] = []

    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def offset_of(self, path: tuple[str | int, ...]) -> int:
        """Where the path is written, or its nearest ancestor when it is not."""
        node, offset = self, self.start
        for step in path:
            if node.kind == SEQUENCE and isinstance(step, int) and step < len(node.children):
                node = node.children[step]
                offset = node.start
            elif node.kind == MAPPING and (
                found := [pair for pair in node.pairs() if pair[0].value == step]
            ):
                offset, node = found[-1][0].start, found[-1][1]
            else:
                break
        return offset


def parse(text: str) -> Node | None:
    """The root of the only document in the text, or None when there is none."""
    # A count of the separators bounds the work before any is done.
    if text.count("\n") + text.count(",") > limits.MAX_LINES_AND_COMMAS:
        raise YamlError(f"more than {limits.MAX_LINES_AND_COMMAS:,} lines and commas", 0)
    try:
        return _parse(text, "")
    except YamlError as error:
        if "unexpected ':'" not in error.problem or _COLON in text:
            raise
    # Kubernetes reads {image: nginx:1} and [http://host]; the library wants quotes there.
    return _parse(re.sub(_INNER_COLON, _COLON, text), _COLON)


def is_well_formed(raw: bytes) -> bool:
    """A check of the syntax alone, which builds nothing and is many times quicker than `parse`."""
    # It has no limit on depth, and its time grows with the square of the depth of brackets.
    if raw.count(b"[") + raw.count(b"{") > _MAX_UNCHECKED_BRACKETS:
        return False
    parser = CParser(raw)
    try:
        parser.raw_parse()
    except (MarkedYAMLError, ReaderError):
        return False
    finally:
        parser.dispose()
    return True


def _parse(text: str, colon: str) -> Node | None:
    parser = CParser(text)
    try:
        return _Composer(text, colon).compose(parser)
    except MarkedYAMLError as error:
        # The library's own message quotes the line, which may be a Secret's.
        offset = error.problem_mark.index if error.problem_mark else 0
        raise YamlError(
            f"malformed YAML: {error.problem}{_likely_cause(text, offset)}", offset
        ) from None
    except ReaderError as error:
        offset = len(text.encode()[: error.position].decode(errors="ignore"))
        raise YamlError(f"malformed YAML: {error.reason}", offset) from None
    finally:
        parser.dispose()


def _likely_cause(text: str, offset: int) -> str:
    """What editors and chat windows put into YAML, and the parser's message does not name."""
    start = text.rfind("\n", 0, offset) + 1
    line = text[start:].partition("\n")[0]
    if line.startswith("```"):
        return "; remove the Markdown fence"
    if line.lstrip(" ").startswith("\t"):
        return "; indent with spaces, not tabs"
    if "\xa0" in text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start] + line:
        return "; replace the no-break space on this line or the one above with a plain space"
    return ""


class _Composer:
    """Works from events, because the library's composer overflows the C stack on deep input."""

    def __init__(self, text: str, colon: str) -> None:
        self.text = text
        self.colon = colon
        self.anchors: dict[str, Any] = {}
        self.alias_nodes = 0
        self.alias_characters = 0

    def compose(self, parser: Any) -> Node | None:
        top = parent = Node(SEQUENCE, 0, 0, "", None)
        open_nodes: list[tuple[Node, str | None]] = []
        has_extras = bool(self.colon) or "!" in self.text or "&" in self.text
        for event in iter(parser.get_event, None):
            kind = type(event)
            start, end = event.start_mark.index, event.end_mark.index
            if kind is events.ScalarEvent:
                # Most events are plain words, and this is the hottest line of a run.
                if has_extras or event.style:
                    parent.children.append(self._scalar(event, start, end))
                else:
                    parent.children.append(Node(SCALAR, start, end, "", resolve(event.value)))
            elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                if len(open_nodes) >= limits.MAX_DEPTH:
                    raise _too_deep(start)
                shape = MAPPING if kind is events.MappingStartEvent else SEQUENCE
                node = Node(shape, start, end, FLOW if event.flow_style else "", None)
                parent.children.append(node)
                open_nodes.append((parent, event.anchor))
                parent = node
            elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
                node = parent
                parent, anchor = open_nodes.pop()
                # The parser's end of a block collection takes in the comments after it.
                node.end = end if node.style else node.children[-1].end
                node.value = (
                    _mapping(node) if node.kind == MAPPING else [c.value for c in node.children]
                )
                if anchor:
                    self.anchors[anchor] = node.value
            elif kind is events.AliasEvent:
                value = self._expand(event.anchor, start, len(open_nodes))
                parent.children.append(Node(ALIAS, start, end, "", value))
            elif kind is events.DocumentStartEvent and top.children:
                raise YamlError("a second document starts here; end lines with LF or CRLF", start)
        return top.children[0] if top.children else None

    def _scalar(self, event: Any, start: int, end: int) -> Node:
        style = event.style or ""
        value = event.value.replace(self.colon, ":") if self.colon else event.value
        if event.tag:
            try:
                value = scalars.resolve_tagged(str(event.tag), value)
            except ValueError:
                raise YamlError("malformed YAML: !!binary needs base64", start) from None
        elif not style:
            value = resolve(value)
        if style in ("|", ">") and self.text[end - 1] == "\n":
            end -= 2 if self.text[end - 2] == "\r" else 1
        if event.anchor:
            self.anchors[event.anchor] = value
        return Node(SCALAR, start, end, style, value)

    def _expand(self, anchor: str, offset: int, depth: int) -> Any:
        if anchor not in self.anchors:
            # An unquoted password can look like an alias, so the name is not repeated.
            raise YamlError("an alias has no anchor before it in this document", offset)
        pending = [(self.anchors[anchor], depth)]
        while pending:
            value, level = pending.pop()
            self.alias_nodes += 1
            if isinstance(value, str):
                self.alias_characters += len(value)
            elif isinstance(value, dict | list):
                if level >= limits.MAX_DEPTH:
                    raise _too_deep(offset)
                inner = [*value, *value.values()] if isinstance(value, dict) else value
                pending.extend((child, level + 1) for child in inner)
            if self.alias_nodes > limits.MAX_ALIAS_NODES:
                raise YamlError(f"aliases expand past {limits.MAX_ALIAS_NODES:,} values", offset)
            if self.alias_characters > limits.MAX_ALIAS_CHARACTERS:
                raise YamlError("aliases expand past the size limit of a document", offset)
        return self.anchors[anchor]


def _too_deep(offset: int) -> YamlError:
    return YamlError(f"nested deeper than {limits.MAX_DEPTH} levels", offset)


def _mapping(node: Node) -> dict[str, Any]:
    """The last of two equal keys wins, and a merge overrides the keys above it."""
    result: dict[str, Any] = {}
    children = iter(node.children)
    for key, child in zip(children, children, strict=True):
        if not isinstance(key.value, str):
            if isinstance(key.value, dict | list):
                raise YamlError("a key must be a string; is a template left unrendered?", key.start)
            key.value = scalars.as_key(key.value)
        if key.value == "<<" and not key.style:
            for merged in reversed(child.value if isinstance(child.value, list) else [child.value]):
                if not isinstance(merged, dict):
                    raise YamlError("a merge key needs a mapping or a list of them", key.start)
                result.update(merged)
        else:
            result[key.value] = child.value
    return result
