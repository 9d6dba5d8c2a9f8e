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
Word = Annotated[str, {"minLength": 1, "$comment": "must not be empty"}]

_JSON_TYPES = {bool: "boolean", int: "integer", str: "string"}


class Declared(NamedTuple):
    key: str
    attribute: str
    type: Any
    default: Any
    is_required: bool
    help: str
    validators: tuple[Callable[[Any], str], ...]

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def problem(self, value: Any) -> str:
        """What is wrong with a value of the right type, or nothing."""
        return next(filter(None, (validate(value) for validate in self.validators)), "")


@cache
def fields(declaration: Any) -> dict[str, Declared]:
    """By the key that users write, which is the attribute in camel case."""
    found = {}
    for attribute, hint in type_hints(declaration, include_extras=True).items():
        if get_origin(hint) is not Annotated:
            continue
        kind, help_text, *more = get_args(hint)
        if get_origin(kind) in (Union, UnionType):
            (kind,) = (each for each in get_args(kind) if each is not NoneType)
        keywords = [each for each in more if isinstance(each, Mapping)]
        key = re.sub("_(.)", lambda letter: letter[1].upper(), attribute)
        found[key] = Declared(
            key,
            attribute,
            Annotated[kind, *keywords] if keywords else kind,
            declaration._field_defaults.get(attribute),
            attribute not in declaration._field_defaults,
            help_text,
            tuple(filter(callable, more)),
        )
    return found


def build(declaration: type[T], given: Mapping[str, Any]) -> T:
    """From a mapping that the schema has accepted."""
    if not given:
        return declaration()
    known = fields(declaration)  # type: ignore[arg-type]
    return declaration(
        **{known[key].attribute: _typed(known[key].type, value) for key, value in given.items()}
    )


def _typed(kind: Any, value: Any) -> Any:
    if get_origin(kind) in (Annotated, tuple):
        inner = get_args(kind)[0]
        if get_origin(kind) is Annotated:
            return _typed(inner, value)
        return tuple(_typed(inner, item) for item in value)
    return build(kind, value) if hasattr(kind, "_fields") else value


def schema(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return {**schema(arguments[0]), **arguments[1]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": schema(arguments[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    own = fields(kind)
    properties = {key: {"description": f.help, **schema(f.type)} for key, f in own.items()}
    required = [key for key, field in own.items() if field.is_required]
    return closed_object(properties) | ({"required": required} if required else {})


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def needs_one_of(*keys: str, saying: str) -> dict[str, Any]:
    return {"anyOf": [{"required": [key]} for key in keys], "$comment": saying}
