"""Names that end up in clusters. A change here renames objects there, so tests pin the results."""

import json
import re
from binascii import crc32
from typing import Any


def digest(value: Any) -> str:
    """Eight hex digits that change when the JSON value does."""
    # It only has to tell one version from the next, and hashlib is slow to import.
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return f"{crc32(canonical.encode()):08x}"


def with_digest(name: str, value: Any, limit: int) -> str:
    """A name that ends in the digest of a value, shortened to `limit` characters."""
    suffix = "-" + digest(value)
    return name[: limit - len(suffix)].rstrip("-.") + suffix


def is_object_name(text: str) -> bool:
    """Whether the text has the form of a DNS subdomain, as most object names must."""
    label = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
    return bool(re.fullmatch(rf"{label}(\.{label})*", text))


def pattern_problem(pattern: str) -> str:
    """What is wrong with a user's pattern for names, or "" if nothing is."""
    sample = pattern.replace("{name}", "a").replace("{namespace}", "a")
    if pattern.count("{name}") == 1 and is_object_name(sample):
        return ""
    return "must hold {name} once, may hold {namespace}, and must give a valid lower-case name"


def from_pattern(pattern: str, original: str, namespace: str, *, is_taken: bool = False) -> str:
    """The name that a pattern with {name} and {namespace} gives an object.

    A name that already has the pattern's form is kept, unless another install has taken it.
    """
    before, _, after = pattern.replace("{namespace}", namespace).partition("{name}")
    if original.startswith(before) and original.endswith(after) and not is_taken:
        return original
    name = before + original + after
    return name if len(name) <= 253 else with_digest(name, name, 253)
