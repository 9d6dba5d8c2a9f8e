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


_HIDING_ESCAPE = rb"\\(?:[\r\n]|(?:x|u00|U000000)(?:2[de]|3\d|[4-7]))"
_UNTIL_EDITED = ("outline", "root", "name", "namespace", "annotations")
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean"}


class Edit(NamedTuple):
    """`set` overrules the value that is there, and `update` builds on it.

    `substitute` replaces a part of a string: its value is the start, the end and the new text.
    """

    action: Literal["set", "update", "substitute", "remove", "insert", "drop", "add"]
    resource: "Resource"
    path: KeyPath = ()
    value: Any = None


def data_after(resource: "Resource", edits: Iterable[Edit]) -> Any:
    """A resource's data with those of the edits that set or remove a field of it."""
    content = resource.data
    for edit in edits:
        if edit.resource is resource and edit.action in ("set", "update"):
            content = data.with_value(content, edit.path, edit.value)
        elif edit.resource is resource and edit.action == "remove":
            content = data.without(content, edit.path)
    return content


class Resource:
    """Addressed by position, since two documents may share an identity.

    `part` is the text of an item of a List. `edited` is an outline; read `data` for plain data.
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
        self.anchor: Resource | None = None
        # JSON and flow style may spell a word with escapes.
        self.is_searchable = part is not None

    @property
    def edited(self) -> dict[str, Any] | None:
        return self._edited

    @edited.setter
    def edited(self, content: dict[str, Any] | None) -> None:
        self._edited = content
        for name in _UNTIL_EDITED:
            self.__dict__.pop(name, None)

    def sibling(self, content: dict[str, Any]) -> "Resource":
        """A new object, to be written just before this one."""
        added = Resource(self.document, self.path, content["apiVersion"], content["kind"])
        added.edited, added.anchor = content, self
        return added

    @cached_property
    def _original(self) -> Any:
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
        """All of it. A CRD's schemas are slow to parse, and `resource / key` spares them."""
        return self.root.value

    @cached_property
    def root(self) -> "Field":
        return Field(self, (), self.outline)

    def __truediv__(self, key: str) -> "Field":
        return self.root / key

    def at(self, path: KeyPath) -> "Field":
        return Field(self, path, outline.get(self.outline, path))

    @property
    def as_given(self) -> "Field":
        """Before any edit. It is empty for an object that was added."""
        return Field(self, (), None if self.anchor else self._original)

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
        content = self.edited if self.anchor else self._original
        return f"{self.kind}/{data.get(content, ('metadata', 'name')) or ''}"

    def may_contain(self, *needles: bytes) -> bool:
        """False proves that none of the words is there, without a parse."""
        if self._edited is not None or not self.is_searchable:
            return True
        return any(map(self.raw().__contains__, needles)) or self._may_hide_words

    @cached_property
    def _may_hide_words(self) -> bool:
        """A quoted string can break a word over lines, or spell its letters by their codes."""
        return self.kind != kinds.CRD and re.search(_HIDING_ESCAPE, self.raw()) is not None

    def raw(self) -> bytes:
        """The lines that it came in. Unless it is searchable, they may hold other objects too."""
        return self.lines.raw()

    def line_of(self, path: KeyPath) -> int:
        return self.document.line_of(self.path if self.anchor else self.path + path)


class Field(outline.Cursor):
    """A place in a resource. Reading it as the wrong type is an error that names the line."""

    def __init__(self, resource: Resource, path: KeyPath, value: Any) -> None:
        super().__init__(value, resource.lines.has_folds)
        self.resource = resource
        self.path = path

    def __truediv__(self, key: str) -> "Field":
        return Field(self.resource, (*self.path, key), self._surface_of(dict).get(key))

    def _surface_of(self, expected: type) -> Any:
        if not isinstance(surface := self.surface if self else expected(), expected):
            raise self._wrong(_TYPE_NAMES[expected])
        return surface

    def mapping(self) -> dict[str, Any]:
        return self.value if self._surface_of(dict) else {}

    def entries(self) -> dict[str, "Field"]:
        return {key: self / key for key in self._surface_of(dict)}

    def items(self) -> list["Field"]:
        listed = enumerate(self._surface_of(list))
        return [Field(self.resource, (*self.path, index), item) for index, item in listed]

    def strings(self) -> Iterator["Field"]:
        """Every string at or below this place."""
        if isinstance(self.value, str):
            yield self
        elif isinstance(self.value, dict | list):
            for child in self.items() if isinstance(self.value, list) else self.entries().values():
                yield from child.strings()

    def text(self, default: str = "") -> str:
        if self.value is not None and not isinstance(self.value, str):
            raise self._wrong("a string")
        return default if self.value is None else self.value

    def below(self, *keys: str) -> "Field":
        return reduce(truediv, keys, self)

    def as_str(self, *keys: str) -> str:
        """Any scalar as text, here or below the keys, since charts often forget the quotes."""
        field = self.below(*keys)
        if isinstance(field.value, dict | list):
            raise field._wrong("a string")
        return "" if field.value is None else scalars.as_key(field.value)

    def as_str_list(self, key: str = "") -> list[str]:
        """The items of the list that is here, or at the key."""
        return [item.as_str() for item in (self / key if key else self).items()]

    def as_str_map(self) -> dict[str, str]:
        return {key: entry.as_str() for key, entry in self.entries().items()}

    def as_comma_list(self) -> list[str]:
        return [part.strip() for part in self.as_str().split(",") if part.strip()]

    def integer(self, default: int) -> int:
        if self.value is None:
            return default
        if type(self.value) not in (int, float) or self.value % 1:
            raise self._wrong("a whole number")
        return int(self.value)

    def choice(self, *valid: str, default: str = "") -> str:
        if self.text() and self.value not in valid:
            raise self.error(f"must be one of {', '.join(valid)}")
        return self.text() or default

    def error(self, problem: str) -> InputError:
        line = self.resource.line_of(self.path)
        where = f"{self.resource.title}: {data.dotted(self.path)}"
        return self.resource.document.error(f"{where} {problem}", line)

    def _wrong(self, expected: str) -> InputError:
        return self.error(
            f"must be {expected}, not {_TYPE_NAMES.get(type(self.value), 'a number')}"
        )

    def set(self, value: Any) -> list[Edit]:
        return (
            [] if data.same(self.value, value) else [Edit("set", self.resource, self.path, value)]
        )

    def update(self, value: Any) -> list[Edit]:
        return [Edit("update", *edit[1:]) for edit in self.set(value)]

    def insert(self, index: int, value: Any) -> list[Edit]:
        return [Edit("insert", self.resource, (*self.path, index), value)]

    def append(self, value: Any) -> list[Edit]:
        return self.insert(len(self.items()), value)

    @property
    def written(self) -> bool:
        """True for an explicit null too."""
        parent = outline.get(self.resource.outline, self.path[:-1])
        return isinstance(parent, list) or self.path[-1] in (parent or ())

    def remove(self) -> list[Edit]:
        return [Edit("remove", self.resource, self.path)] if self.written else []
