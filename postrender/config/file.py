"""Reads a configuration and validates it, naming the line of the first mistake."""

import json
import os
from collections.abc import Callable, Mapping
from typing import IO, Any

from postrender.errors import ConfigError, InputError, suggestion
from postrender.manifests import nodes
from postrender.manifests.data import KeyPath, dotted
from postrender.manifests.document import Document
from postrender.manifests.stream import Stream

_TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
}


class Config:
    """A validated configuration. `place` gives the file and line of a key, for errors."""

    def __init__(self, data: Any, place: Callable[[KeyPath], str]) -> None:
        self.data: dict[str, Any] = {} if data is None else data
        self._place = place
        if self.data != {}:
            self._validate()

    def error(self, path: KeyPath, problem: str) -> ConfigError:
        """A ConfigError about the key at `path`, which names its file and line."""
        return ConfigError(f"{self._place(path)}: {dotted(path) or 'the configuration'}: {problem}")

    def _validate(self) -> None:
        """Raises ConfigError for the first violation of the JSON Schema."""
        # Imported here: it costs more than a whole run without a configuration.
        from jsonschema import Draft202012Validator

        from postrender.config.schema import configuration

        errors = list(Draft202012Validator(configuration()).iter_errors(self.data))
        if errors:
            # An unknown key explains the errors that follow from it, such as a missing one.
            first = min(errors, key=lambda error: error.validator != "additionalProperties")
            raise self.error(*_explain(first))


def _explain(error: Any) -> tuple[KeyPath, str]:
    """The key that a jsonschema error is about, and the mistake in plain words."""
    path, expected = tuple(error.absolute_path), error.validator_value
    if error.validator == "additionalProperties":
        valid = error.schema["properties"]
        key = next(key for key in error.instance if key not in valid)
        return (*path, key), f"unknown key; {suggestion(str(key), valid)}"
    if error.validator == "enum":
        valid = [each if isinstance(each, str) else json.dumps(each) for each in expected]
        if error.instance in valid:
            return path, f"write {error.instance} without quotes"
        return path, f"'{error.instance}' is not valid; {suggestion(str(error.instance), valid)}"
    if error.validator == "const":
        return path, f"must be {expected if isinstance(expected, str) else json.dumps(expected)}"
    if error.validator == "type":
        first = expected if isinstance(expected, str) else expected[0]
        return path, f"must be {_TYPE_NAMES.get(first, 'a ' + first)}"
    if error.validator in ("required", "dependentRequired"):
        return path, error.message
    return path, error.schema.get("$comment", "is not valid here")


def from_mapping(data: Mapping[str, Any], name: str = "configuration") -> Config:
    """A configuration from Python data. Errors call it `name`."""

    def as_dict(value: object) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise ConfigError(f"{name}: a {type(value).__name__} cannot be a value")
        return dict(value)

    return Config(json.loads(json.dumps(data, default=as_dict)), lambda path: name)


def from_path(path: str | os.PathLike[str]) -> Config:
    try:
        with open(path, "rb") as file:
            return from_source(file, os.fspath(path))
    except OSError as error:
        raise ConfigError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def from_source(source: IO[bytes], name: str) -> Config:
    """A configuration from an open YAML file of at most one document."""
    try:
        documents = [
            document for document in Stream(source, name).documents if document.data is not None
        ]
    except InputError as error:
        raise ConfigError(str(error)) from None
    if len(documents) > 1:
        raise ConfigError(
            f"{name}:{documents[1].line}: a configuration is one document, and a second starts here"
        )
    return from_document(documents[0], ()) if documents else from_mapping({}, name)


def from_document(document: Document, at: KeyPath) -> Config:
    """The configuration that stands at the key path `at` in a YAML document."""
    node = document.root
    for step in at:
        node = next(child for key, child in reversed(node.pairs()) if key.value == step)
    data = _node_value(node, (), document.text())
    return Config(data, lambda path: f"{document.file}:{document.line_of(at + path)}")


def _expects_text(path: KeyPath) -> bool:
    """Whether the key takes only text, so that `on`, `no` and `123` are strings there."""
    match path:
        case ("releases", _release, *in_section):
            return _expects_text(tuple(in_section))
        case ("patches", _index, key, *_):
            return key not in ("jsonPatch", "optional", "delete")
        case ("profiles", _index, _fact, _inside_fact, *_):
            return True
        case ("profiles", *_, last_key):
            return last_key == "name"
    return path == ("namespace",)


def _node_value(node: nodes.Node, path: KeyPath, text: str) -> Any:
    """A YAML node's value, keeping the written text of keys and values that can only be strings."""
    if node.kind == nodes.SEQUENCE:
        return [_node_value(child, (*path, i), text) for i, child in enumerate(node.children)]
    if node.kind == nodes.MAPPING:
        written = {key.value: (key, child) for key, child in node.pairs()}
        result = {}
        for name, value in node.value.items():
            key, child = written.get(name, (None, None))
            # A value that a `<<` merge has brought in is written elsewhere.
            if key and child and child.value is value:
                as_written = text[key.start : key.end]
                name = as_written if name in ("true", "false") and not key.style else name
                value = _node_value(child, (*path, name), text)
            result[name] = value
        return result
    if node.kind == nodes.SCALAR and isinstance(node.value, int | float) and _expects_text(path):
        return text[node.start : node.end].split()[-1]
    return node.value
