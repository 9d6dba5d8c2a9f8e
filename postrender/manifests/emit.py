"""Writes new values. A general emitter would fold long lines and unquote strings such as "on"."""

import json
import re
from typing import Any, NamedTuple

from postrender.manifests import scalars

_PLAIN = re.compile(r"-{0,2}[A-Za-z_/](?:[\w./=@+,-]|[: ](?=[\w./-]))*", re.ASCII)
_ESCAPED = {
    code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF)
}


class Style(NamedTuple):
    """How a document is laid out, so that new text looks like the rest.

    `list_indent` is how far a dash stands to the right of its key. `literals` allows `|` blocks.
    """

    indent: int = 2
    list_indent: int = 0
    newline: str = "\n"
    json: bool = False
    literals: bool = True


def scalar(value: Any, quote: str = "", *, flow: bool = False) -> str:
    """One line that reads back as the value, in the given quotes where they can hold it."""
    if isinstance(value, str):
        if quote == "'" and value.isprintable():
            return "'" + value.replace("'", "''") + "'"
        if not quote and _is_plain(value) and not (flow and ("," in value or ":" in value)):
            return value
        return json.dumps(value, ensure_ascii=False).translate(_ESCAPED)
    return json.dumps(value).replace("NaN", ".nan").replace("Infinity", ".inf")


def _is_plain(text: str) -> bool:
    """Whether a string reads back as itself without quotes."""
    return bool(_PLAIN.fullmatch(text)) and isinstance(scalars.resolve(text), str)


def flow(value: Any, style: Style, quote: str = "") -> str:
    """A value on one line in flow style, as in `{a: [1, 2]}`."""
    if isinstance(value, dict):
        return "{" + ", ".join(flow_pair(key, item, style) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(flow(item, style) for item in value) + "]"
    return scalar(value, '"' if style.json else quote, flow=True)


def flow_pair(key: str, value: Any, style: Style) -> str:
    """One `key: value` of a flow mapping."""
    return f"{flow(key, style)}: {flow(value, style)}"


def after_key(value: Any, column: int, style: Style, quote: str = "") -> tuple[str, list[str]]:
    """What follows the colon of a key in this column: the rest of its line, and the lines below."""
    if value and isinstance(value, dict):
        return "", block(value, column + style.indent, style)
    if value and isinstance(value, list):
        return "", block(value, column + style.list_indent, style)
    if style.literals and _suits_literal(value):
        margin = " " * (column + style.indent)
        return " |", [margin + line for line in value.splitlines()]
    return " " + scalar(value, quote), []


def _suits_literal(value: Any) -> bool:
    """Whether a value is a string that a `|` block holds exactly."""
    return (
        isinstance(value, str)
        and value.endswith("\n")
        and not value[0].isspace()
        and all(line.strip() and line.isprintable() for line in value[:-1].split("\n"))
    )


def after_dash(value: Any, column: int, style: Style, quote: str = "") -> tuple[str, list[str]]:
    """What follows a list item's dash in this column: the rest of its line, and lines below."""
    if value and isinstance(value, dict | list):
        first, *rest = block(value, column + 2, style)
        return first[column + 1 :], rest
    return after_key(value, column, style, quote)


def block(
    value: dict[str, Any] | list[Any], column: int, style: Style, quote: str = ""
) -> list[str]:
    """The lines of a mapping or a list in block style, indented to this column."""
    lines = []
    margin = " " * column
    if isinstance(value, dict):
        for key, item in value.items():
            head, body = after_key(item, column, style)
            lines += [f"{margin}{scalar(key)}:{head}", *body]
    else:
        for item in value:
            head, body = after_dash(item, column, style, quote)
            lines += [f"{margin}-{head}", *body]
    return lines


def document(value: Any, style: Style | None = None) -> str:
    """The whole text of a new document, without a `---` line."""
    style = style or Style()
    if style.json:
        lines = json.dumps(value, indent=2, ensure_ascii=False).translate(_ESCAPED).split("\n")
    elif value and isinstance(value, dict | list):
        lines = block(value, 0, style)
    else:
        lines = [scalar(value)]
    return "".join(line + style.newline for line in lines)
