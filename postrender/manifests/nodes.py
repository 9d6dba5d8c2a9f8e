"""Parses one YAML document into plain data, with the place of each value in the text."""

import re
from collections.abc import Sequence
from itertools import starmap
from typing import Any, Final

from _ruamel_yaml import CParser
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)
from ruamel.yaml.reader import ReaderError

from postrender.manifests import scalars
from postrender.manifests.scalars import NUMBER_START, WORDS, resolve

SCALAR, MAPPING, SEQUENCE, ALIAS = "scalar", "mapping", "sequence", "alias"
FLOW = "flow"

# Bounds on one document or item. etcd stores 1.5 MiB, but a List in JSON holds a whole release.
MAX_DOCUMENT_BYTES = 32 * 1024 * 1024
MAX_LINES_AND_COMMAS = 1_000_000
MAX_DEPTH = 200
MAX_ALIAS_NODES = 100_000
MAX_ALIAS_CHARACTERS = MAX_DOCUMENT_BYTES

# A Node's arguments. Few nodes are ever looked at, and a tuple costs a fraction of an object.
_Raw = tuple[str, int, int, str, Any, Sequence[Any]]
_KIND: Final = 0
_START: Final = 1
_END: Final = 2
_STYLE: Final = 3
_VALUE: Final = 4
_INNER: Final = 5
_MAX_UNCHECKED_BRACKETS = 5000
# A private-use character that stands in for a colon which the library would refuse.
_COLON = "\U0010fffd"
_INNER_COLON = r"""(?<![\s"',\[\]{}]):(?![ \t\r\n]|\Z)"""


class YamlError(Exception):
    """YAML that cannot be read or written, with the character offset of the problem."""

    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.offset = offset


class Node:
    """A value and its span in characters. A mapping's children alternate key and value."""

    __slots__ = ("_inner", "end", "kind", "start", "style", "value")

    def __init__(
        self, kind: str, start: int, end: int, style: str, value: Any, inner: Sequence[_Raw]
    ) -> None:
        self.kind = kind
        self.start = start
        self.end = end
        self.style = style
        self.value = value
        self._inner = inner

    @property
    def children(self) -> list["Node"]:
        return list(starmap(Node, self._inner))

    def child(self, index: int) -> "Node":
        return Node(*self._inner[index])

    def names(self) -> list[str]:
        """A mapping's keys as they are written: with any duplicates, and `<<` for a merge."""
        return [key[_VALUE] for key in self._inner[::2]]

    def nested_blocks(self) -> list[tuple[int, "Node"]]:
        """The children that are block collections. In a mapping, each with its key's start."""
        return [
            (self._inner[index - 1][_START], Node(*child))
            for index, child in enumerate(self._inner)
            if child[_INNER] and not child[_STYLE]
        ]

    def pairs(self) -> list[tuple["Node", "Node"]]:
        """A mapping's key and value nodes."""
        children = starmap(Node, self._inner)
        return list(zip(children, children, strict=True))

    def offset_of(self, path: tuple[str | int, ...]) -> int:
        """The offset at which a path is written, or else its nearest ancestor."""
        kind, inner, offset = self.kind, self._inner, self.start
        for step in path:
            if kind == SEQUENCE and isinstance(step, int) and step < len(inner):
                place = value = inner[step]
            elif kind == MAPPING:
                keys = [index for index in range(0, len(inner), 2) if inner[index][_VALUE] == step]
                if not keys:
                    break
                place, value = inner[keys[-1]], inner[keys[-1] + 1]
            else:
                break
            kind, inner, offset = value[_KIND], value[_INNER], place[_START]
        return offset


def parse(text: str, *, with_places: bool = True) -> Node | None:
    """The root node of the text's only document, or None if it is empty.

    Without `with_places` the parse is quicker, and only the node's `value` may be used.
    """
    # A count of the separators bounds the work before any is done.
    if text.count("\n") + text.count(",") > MAX_LINES_AND_COMMAS:
        raise YamlError(f"more than {MAX_LINES_AND_COMMAS:,} lines and commas", 0)
    try:
        return _parse(text, "", with_places)
    except YamlError as error:
        if "unexpected ':'" not in error.problem or _COLON in text:
            raise
    # Kubernetes reads {image: nginx:1} and [http://host]; the library wants quotes there.
    return _parse(re.sub(_INNER_COLON, _COLON, text), _COLON, with_places)


def is_well_formed(raw: bytes) -> bool:
    """Whether the text is certainly valid syntax. This is many times quicker than `parse`."""
    # The library's check has no limit on depth, and its time is quadratic in bracket depth.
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


def _parse(text: str, colon: str, with_places: bool) -> Node | None:
    """Parses text in which the character `colon`, if given, stands for a colon in a scalar."""
    parser = CParser(text)
    try:
        return _Composer(text, colon).compose(parser, with_places)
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
    """A hint for a syntax error that an editor or a chat window caused, or ""."""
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
    """Builds nodes from parser events. The library's composer overflows on deep input."""

    def __init__(self, text: str, colon: str) -> None:
        self.text = text
        self.colon = colon
        self.anchors: dict[str, Any] = {}
        self.alias_nodes = 0
        self.alias_characters = 0

    def compose(self, parser: Any, with_places: bool) -> Node | None:
        """Reads all the parser's events, and returns the root node.

        This loop is the hottest code of a run, so the usual scalar costs no call. `values` and
        `inner` collect the data and the nodes of the open collection, and `outer` is the stack of
        the collections around it.
        """
        has_extras = bool(self.colon) or "!" in self.text or "&" in self.text
        has_merges = has_extras or "<<" in self.text
        with_places = with_places or has_merges
        values: list[Any] = []
        inner: list[_Raw] = []
        outer: list[tuple[Any, list[Any], list[_Raw]]] = []
        for event in iter(parser.get_event, None):
            kind = type(event)
            if kind is ScalarEvent:
                value, style = event.value, event.style
                if has_extras:
                    value = self._scalar(event)
                elif not style and (value in WORDS or value[0] in NUMBER_START):
                    value = resolve(value)
                values.append(value)
                if with_places:
                    end = self._end_of_quoted(event) if style else event.end_mark.index
                    inner.append((SCALAR, event.start_mark.index, end, style or "", value, ()))
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if len(outer) >= MAX_DEPTH:
                    raise _too_deep(event.start_mark.index)
                outer.append((event, values, inner))
                values, inner = [], []
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                shape, value, children = SEQUENCE, values, inner
                if kind is MappingEndEvent:
                    shape, value = MAPPING, _mapping(values, children, has_merges)
                opening, values, inner = outer.pop()
                values.append(value)
                if with_places:
                    style = FLOW if opening.flow_style else ""
                    # The parser's end of a block collection takes in the comments after it.
                    end = event.end_mark.index if style else children[-1][_END]
                    inner.append((shape, opening.start_mark.index, end, style, value, children))
                    if opening.anchor:
                        self.anchors[opening.anchor] = value
            elif kind is AliasEvent:
                start = event.start_mark.index
                values.append(self._expand(event.anchor, start, len(outer)))
                inner.append((ALIAS, start, event.end_mark.index, "", values[-1], ()))
            elif kind is DocumentStartEvent and values:
                problem = "a second document starts here; end lines with LF or CRLF"
                raise YamlError(problem, event.start_mark.index)
        return Node(*(inner or _placeless(values))[0]) if values else None

    def _scalar(self, event: Any) -> Any:
        """The value of a scalar that may have a tag, an anchor or a stand-in for a colon."""
        value = event.value.replace(self.colon, ":") if self.colon else event.value
        if event.tag:
            try:
                value = scalars.resolve_tagged(str(event.tag), value)
            except ValueError:
                problem = "malformed YAML: !!binary needs base64"
                raise YamlError(problem, event.start_mark.index) from None
        elif not event.style:
            value = resolve(value)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def _end_of_quoted(self, event: Any) -> int:
        """The end offset of a quoted or block scalar. The latter ends before its last newline."""
        end: int = event.end_mark.index
        if event.style in "|>" and self.text[end - 1] == "\n":
            end -= 2 if self.text[end - 2] == "\r" else 1
        return end

    def _expand(self, anchor: str, offset: int, depth: int) -> Any:
        """The value of an alias. It is an error if aliases expand past the limits."""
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
                if level >= MAX_DEPTH:
                    raise _too_deep(offset)
                inner = [*value, *value.values()] if isinstance(value, dict) else value
                pending.extend((child, level + 1) for child in inner)
            if self.alias_nodes > MAX_ALIAS_NODES:
                raise YamlError(f"aliases expand past {MAX_ALIAS_NODES:,} values", offset)
            if self.alias_characters > MAX_ALIAS_CHARACTERS:
                raise YamlError("aliases expand past the size limit of a document", offset)
        return self.anchors[anchor]


def _too_deep(offset: int) -> YamlError:
    return YamlError(f"nested deeper than {MAX_DEPTH} levels", offset)


def _placeless(values: list[Any]) -> list[_Raw]:
    """Nodes for values whose positions were not recorded."""
    return [(SCALAR, 0, 0, "", value, ()) for value in values]


def _mapping(values: list[Any], children: list[_Raw], has_merges: bool) -> dict[str, Any]:
    """A dict from alternating keys and values, with `<<` merges applied.

    The last of two equal keys wins, and a merge overrides the keys above it.
    """
    try:
        alternating = iter(values)
        result = dict(zip(alternating, alternating))  # noqa: B905
        # The quickest way to learn that each key is a string.
        "".join(result)
        if not (has_merges and "<<" in result):
            return result
    except TypeError:
        pass
    result, children = {}, children or _placeless(values)
    for index in range(0, len(values), 2):
        key, value = Node(*children[index]), values[index + 1]
        if isinstance(key.value, dict | list):
            raise YamlError("a key must be a string; is a template left unrendered?", key.start)
        name = scalars.as_key(key.value)
        children[index] = (key.kind, key.start, key.end, key.style, name, ())
        if name == "<<" and not key.style:
            for merged in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(merged, dict):
                    raise YamlError("a merge key needs a mapping or a list of them", key.start)
                result.update(merged)
        else:
            result[name] = value
    return result
