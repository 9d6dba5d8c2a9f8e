"""One Kubernetes object, a typed cursor into it, and the edits that can be asked of it."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from operator import truediv
from typing import Any, Literal, NamedTuple

from postrender.errors import InputError
from postrender.kube import kinds
from postrender.manifests import data, outline, scalars
from postrender.manifests.data import KeyPath
from postrender.manifests.document import Document, Part

SKIP = "postrender/skip"
SILENCE = "postrender/silence"
ORIGINAL_NAME = "postrender/original-name"
KEEP_NAME = "postrender/keep-name"
HELM_FILENAME = "postrenderer.helm.sh/postrender-filename"


# A YAML escape that could hide a word from a plain search: a line break, or a character's code.
_HIDING_ESCAPE = rb"\\(?:[\r\n]|(?:x|u00|U000000)(?:2[de]|3\d|[4-7]))"
_CACHED_UNTIL_EDITED = ("outline", "root", "name", "namespace", "annotations")
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean"}


class Edit(NamedTuple):
    """One change that a rule asks for. The engine applies it.

    `set` overrules the value that is there, and `update` builds on it. `substitute` replaces a part
    of a string: its value is the start, the end and the new text. `remove` and `insert` act on a
    field or a list item, and `drop` and `add` on a whole resource.
    """

    action: Literal["set", "update", "substitute", "remove", "insert", "drop", "add"]
    resource: "Resource"
    path: KeyPath = ()
    value: Any = None


def data_after(resource: "Resource", edits: Iterable[Edit]) -> Any:
    """A resource's data after those of the edits that set or remove one of its fields."""
    content = resource.data
    for edit in edits:
        if edit.resource is resource and edit.action in ("set", "update"):
            content = data.with_value(content, edit.path, edit.value)
        elif edit.resource is resource and edit.action == "remove":
            content = data.without(content, edit.path)
    return content


class Resource:
    """One Kubernetes object of the input, parsed only when it is read.

    It is identified by its place in the input, since two documents may share a kind and a name.
    `resource / "spec"` gives a `Field`.

    `part` is the text of an item of a List, and `lines` is that or else the document.
    `added_before` is set only on an object that a rule has added. It is the object of the input
    before which the new one is written.
    """

    def __init__(
        self,
        document: Document,
        path: KeyPath,
        api_version: str,
        kind: str,
        part: Part | None = None,
    ) -> None:
        self.document = document
        self.part = part
        self.lines = part or document
        self.path = path
        self.kind = kind
        self.group = api_version.rpartition("/")[0]
        self.api_version = api_version
        self._edited: dict[str, Any] | None = None
        self.added_before: Resource | None = None
        # Whether `raw` is this object alone, in block style, so that `may_contain` can search it.
        # JSON and flow style may spell a word with escapes. `resources_of` sets it for a document.
        self.is_searchable = part is not None

    @property
    def edited(self) -> dict[str, Any] | None:
        """The outline after edits, or None if there were none. `data` gives plain data."""
        return self._edited

    @edited.setter
    def edited(self, content: dict[str, Any] | None) -> None:
        self._edited = content
        for name in _CACHED_UNTIL_EDITED:
            self.__dict__.pop(name, None)

    def sibling(self, content: dict[str, Any]) -> "Resource":
        """A new object for an `add` edit, to be written just before this one."""
        added = Resource(self.document, self.path, content["apiVersion"], content["kind"])
        added.edited, added.added_before = content, self
        return added

    @cached_property
    def _original(self) -> Any:
        """The outline as it was in the input."""
        return self.part.open() if self.part else data.get(self.document.outline, self.path)

    @cached_property
    def outline(self) -> Any:
        """The data, except for what is costly to parse and has not been edited."""
        return self._original if self._edited is None else self._edited

    @property
    def is_parsed(self) -> bool:
        return self._edited is not None or "_original" in self.__dict__

    @property
    def data(self) -> Any:
        """The whole object. A CRD's schemas are slow to parse, and `resource / key` skips them."""
        return self.root.value

    @cached_property
    def root(self) -> "Field":
        return Field(self, (), self.outline)

    def __truediv__(self, key: str) -> "Field":
        return self.root / key

    def at(self, path: KeyPath) -> "Field":
        """The field at a path."""
        return Field(self, path, outline.get(self.outline, path))

    @property
    def before_edits(self) -> "Field":
        """The root field before any edit. It is empty for an object that was added."""
        return Field(self, (), None if self.added_before else self._original)

    @cached_property
    def name(self) -> str:
        return self.root.as_str("metadata", "name")

    @property
    def original_name(self) -> str:
        """The name before any rename by postrender."""
        return self.annotation(ORIGINAL_NAME).as_str() or self.name

    @cached_property
    def namespace(self) -> str:
        return self.root.as_str("metadata", "namespace")

    @property
    def labels(self) -> dict[str, str]:
        return (self / "metadata" / "labels").as_str_map()

    @cached_property
    def annotations(self) -> dict[str, Any]:
        return (self / "metadata" / "annotations").mapping()

    def annotation(self, key: str) -> "Field":
        return Field(self, ("metadata", "annotations", key), self.annotations.get(key))

    def as_str(self, *keys: str) -> str:
        return self.root.as_str(*keys)

    @cached_property
    def title(self) -> str:
        """Kind and name as they came in, so that messages match the user's input."""
        content = self.edited if self.added_before else self._original
        return f"{self.kind}/{data.get(content, ('metadata', 'name')) or ''}"

    def may_contain(self, *needles: bytes) -> bool:
        """Whether the text may hold any of these words. It needs no parse.

        It is always true for an object that was edited, or that is not `is_searchable`. False is
        certain, except that a CRD is not checked for words that are spelt with YAML escapes.
        """
        if self._edited is not None or not self.is_searchable:
            return True
        return any(map(self.raw().__contains__, needles)) or self._may_hide_words

    @cached_property
    def _may_hide_words(self) -> bool:
        """Whether a quoted string may break a word over lines, or spell its letters by code."""
        return self.kind != kinds.CRD and re.search(_HIDING_ESCAPE, self.raw()) is not None

    def raw(self) -> bytes:
        """The object's lines in the input. Unless `is_searchable`, they may hold others too."""
        return self.lines.raw()

    def line_of(self, path: KeyPath) -> int:
        """The line of the input at which a path is written, or else its nearest ancestor."""
        return self.document.line_of(self.path if self.added_before else self.path + path)


class Field(outline.Cursor):
    """A place in a resource, which may be absent. `field / "key"` goes one level down.

    Reading it as the wrong type is an error that names the line. It is false if absent or null.
    `set`, `update`, `insert`, `append` and `remove` change nothing themselves: they return edits.
    """

    def __init__(self, resource: Resource, path: KeyPath, value: Any) -> None:
        super().__init__(value, resource.lines.has_folds)
        self.resource = resource
        self.path = path

    def __truediv__(self, key: str) -> "Field":
        return Field(self.resource, (*self.path, key), self._surface_of(dict).get(key))

    def _surface_of(self, expected: type) -> Any:
        """The mapping or list here, with its children unparsed. It is empty if absent."""
        surface = self.surface if self else expected()
        if not isinstance(surface, expected):
            raise self._type_error(_TYPE_NAMES[expected])
        return surface

    def mapping(self) -> dict[str, Any]:
        """The mapping here as plain data."""
        return self.value if self._surface_of(dict) else {}

    def entries(self) -> dict[str, "Field"]:
        """The fields of the mapping here, by key."""
        return {key: self / key for key in self._surface_of(dict)}

    def items(self) -> list["Field"]:
        """The fields of the list here."""
        listed = enumerate(self._surface_of(list))
        return [Field(self.resource, (*self.path, index), item) for index, item in listed]

    def strings(self) -> Iterator["Field"]:
        """Every string at or below this place."""
        if isinstance(self.value, str):
            yield self
        elif isinstance(self.value, list):
            for item in self.items():
                yield from item.strings()
        elif isinstance(self.value, dict):
            for entry in self.entries().values():
                yield from entry.strings()

    def text(self, default: str = "") -> str:
        """The string here. Unlike `as_str`, it refuses a number or a boolean."""
        if self.value is not None and not isinstance(self.value, str):
            raise self._type_error("a string")
        return default if self.value is None else self.value

    def below(self, *keys: str) -> "Field":
        """The field that is reached by these keys in turn."""
        return reduce(truediv, keys, self)

    def as_str(self, *keys: str) -> str:
        """Any scalar as text, here or below the keys, since charts often forget the quotes."""
        field = self.below(*keys)
        if isinstance(field.value, dict | list):
            raise field._type_error("a string")
        return "" if field.value is None else scalars.as_key(field.value)

    def as_str_list(self, key: str = "") -> list[str]:
        """The items of the list that is here, or at the key."""
        return [item.as_str() for item in (self / key if key else self).items()]

    def as_str_map(self) -> dict[str, str]:
        return {key: entry.as_str() for key, entry in self.entries().items()}

    def as_comma_list(self) -> list[str]:
        """The items of the comma-separated string here, without spaces or empty ones."""
        return [part.strip() for part in self.as_str().split(",") if part.strip()]

    def integer(self, default: int) -> int:
        """The whole number here, or the default if the field is absent."""
        if self.value is None:
            return default
        if type(self.value) not in (int, float) or self.value % 1:
            raise self._type_error("a whole number")
        return int(self.value)

    def choice(self, *valid: str, default: str = "") -> str:
        """The string here, which must be one of `valid`, or the default if it is empty."""
        if self.text() and self.value not in valid:
            raise self.error(f"must be one of {', '.join(valid)}")
        return self.text() or default

    def error(self, problem: str) -> InputError:
        """An error that names the file, line, resource and field, followed by `problem`."""
        line = self.resource.line_of(self.path)
        where = f"{self.resource.title}: {data.dotted(self.path)}"
        return self.resource.document.error(f"{where} {problem}", line)

    def _type_error(self, expected: str) -> InputError:
        return self.error(
            f"must be {expected}, not {_TYPE_NAMES.get(type(self.value), 'a number')}"
        )

    def set(self, value: Any) -> list[Edit]:
        """The edit that overrules the value here, or no edit if it is already equal."""
        return (
            [] if data.same(self.value, value) else [Edit("set", self.resource, self.path, value)]
        )

    def update(self, value: Any) -> list[Edit]:
        """Like `set`, for a value that builds on the current one."""
        return [edit._replace(action="update") for edit in self.set(value)]

    def insert(self, index: int, value: Any) -> list[Edit]:
        return [Edit("insert", self.resource, (*self.path, index), value)]

    def append(self, value: Any) -> list[Edit]:
        return self.insert(len(self.items()), value)

    @property
    def written(self) -> bool:
        """Whether the field is in the resource, even as an explicit null."""
        parent = outline.get(self.resource.outline, self.path[:-1])
        return isinstance(parent, list) or self.path[-1] in (parent or ())

    def remove(self) -> list[Edit]:
        """The edit that removes the field, or no edit if it is not `written`."""
        return [Edit("remove", self.resource, self.path)] if self.written else []
