"""Reads a NamedTuple as a declaration: each field's key, type, default, help and validation.

A field is `Annotated[TYPE, HELP]`, and may add a function that names what is wrong with a value,
or a mapping of further JSON Schema keywords.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin
from typing import get_type_hints as type_hints

T = TypeVar("T")
NonEmptyStr = Annotated[str, {"minLength": 1, "$comment": "must not be empty"}]

_JSON_TYPES = {bool: "boolean", int: "integer", str: "string"}


class Declared(NamedTuple):
    """One field of a declaration. Users write `key`, and code reads `attribute`."""

    key: str
    attribute: str
    type: Any
    default: Any
    is_required: bool
    help: str
    validators: tuple[Callable[[Any], str], ...]

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed values, if the type is a Literal."""
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def problem(self, value: Any) -> str:
        """What is wrong with a value of the right type, or "" if nothing is."""
        return next(filter(None, (validate(value) for validate in self.validators)), "")


@cache
def fields(declaration: Any) -> dict[str, Declared]:
    """A declaration's fields, by the key that users write: the attribute in camel case."""
    found = {}
    for attribute, hint in type_hints(declaration, include_extras=True).items():
        if get_origin(hint) is not Annotated:
            continue
        field_type, help_text, *extras = get_args(hint)
        if get_origin(field_type) in (Union, UnionType):
            (field_type,) = (each for each in get_args(field_type) if each is not NoneType)
        keywords = [each for each in extras if isinstance(each, Mapping)]
        key = re.sub("_(.)", lambda letter: letter[1].upper(), attribute)
        found[key] = Declared(
            key,
            attribute,
            Annotated[field_type, *keywords] if keywords else field_type,
            declaration._field_defaults.get(attribute),
            attribute not in declaration._field_defaults,
            help_text,
            tuple(filter(callable, extras)),
        )
    return found


def build(declaration: type[T], settings: Mapping[str, Any]) -> T:
    """An instance of a declaration, from a mapping that its schema has accepted."""
    if not settings:
        return declaration()
    declared = fields(declaration)  # type: ignore[arg-type]
    return declaration(
        **{
            declared[key].attribute: _typed(declared[key].type, value)
            for key, value in settings.items()
        }
    )


def _typed(field_type: Any, value: Any) -> Any:
    """Converts plain data to a declared type: lists to tuples, and mappings to NamedTuples."""
    if get_origin(field_type) in (Annotated, tuple):
        inner = get_args(field_type)[0]
        if get_origin(field_type) is Annotated:
            return _typed(inner, value)
        return tuple(_typed(inner, item) for item in value)
    return build(field_type, value) if hasattr(field_type, "_fields") else value


def schema(field_type: Any) -> dict[str, Any]:
    """The JSON Schema of a declaration, or of the type of one field."""
    origin, arguments = get_origin(field_type), get_args(field_type)
    if origin is Annotated:
        return {**schema(arguments[0]), **arguments[1]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": schema(arguments[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if field_type in _JSON_TYPES:
        return {"type": _JSON_TYPES[field_type]}
    declared = fields(field_type)
    properties = {
        key: {"description": field.help, **schema(field.type)} for key, field in declared.items()
    }
    required = [key for key, field in declared.items() if field.is_required]
    return closed_object(properties) | ({"required": required} if required else {})


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object that allows only these properties."""
    return {"type": "object", "additionalProperties": False, "properties": properties}


def needs_one_of(*keys: str, saying: str) -> dict[str, Any]:
    """JSON Schema keywords that require at least one of the keys. `saying` is the error."""
    return {"anyOf": [{"required": [key]} for key in keys], "$comment": saying}
