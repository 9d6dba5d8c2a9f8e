"""What an unquoted scalar means to Kubernetes, which is neither YAML 1.1 nor 1.2."""

import re

Scalar = str | int | float | bool | None

WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF"), False),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan")),
    **{
        sign + word: float(sign + "inf")
        for sign in ("", "+", "-")
        for word in (".inf", ".Inf", ".INF")
    },
}
NUMBER_START = frozenset("0123456789+-.")
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)"
    r"|(?P<integer>0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})"
    r"|(?P<real>(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?))"
)


def resolve(text: str) -> Scalar:
    """The value of an unquoted scalar: null, a boolean, a number, or else the text itself."""
    if text in WORDS:
        return WORDS[text]
    if text[0] not in NUMBER_START:
        return text
    digits = text.replace("_", "")
    number = _NUMBER.fullmatch(digits)
    if number is None or (text[0] == "." and re.search(r"(?<![0-9])_|_(?![0-9])", text)):
        return text
    if number.lastgroup != "real":
        whole = int(digits, 8 if number.lastgroup == "octal" else 0)
        if -(2**63) <= whole < (2**63 if text[0] == "+" else 2**64):
            return whole
        if not digits.lstrip("+-").isdigit():
            return text
    real = float(digits)
    return text if abs(real) == float("inf") else real


def resolve_tagged(tag: str, text: str) -> Scalar:
    """The value of a scalar with a tag such as `!!int` or `!!binary`."""
    name = tag.removeprefix("tag:yaml.org,2002:")
    if name == "binary":
        from base64 import b64decode

        return b64decode(text).decode(errors="replace")
    return resolve(text) if name in ("int", "float", "bool", "null") else text


def as_key(value: Scalar) -> str:
    """A scalar as the string that it becomes as a JSON key on its way to the API server."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:g}"
    return "null" if value is None else str(value).lower()
