"""Names that end up in clusters. A change here renames objects there, so tests pin the results."""

import json
from typing import Any


def digest(value: Any) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:8]


def with_digest(name: str, value: Any, limit: int) -> str:
    suffix = "-" + digest(value)
    return name[: limit - len(suffix)].rstrip("-.") + suffix


def from_pattern(pattern: str, original: str, namespace: str) -> str:
    """A name that already has the pattern's form is kept."""
    before, _, after = pattern.replace("{namespace}", namespace).partition("{name}")
    if original.startswith(before) and original.endswith(after):
        return original
    name = before + original + after
    return name if len(name) <= 253 else with_digest(name, name, 253)
