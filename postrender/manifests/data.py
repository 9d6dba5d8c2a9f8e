"""Reads and edits plain data by path. An edit returns a copy, and never changes its input."""

from collections.abc import Iterable
from typing import Any

KeyPath = tuple[str | int, ...]


def same(left: Any, right: Any) -> bool:
    """Equality as JSON sees it: true is not 1."""
    if left is right:
        return True
    return bool(left == right) and (isinstance(left, str) or _booleans_agree(left, right))


def _booleans_agree(left: Any, right: Any) -> bool:
    """Whether two values that Python finds equal have their booleans in the same places."""
    if isinstance(left, dict):
        pairs: Iterable[tuple[Any, Any]] = zip(left.values(), map(right.get, left), strict=True)
    elif isinstance(left, list):
        pairs = zip(left, right, strict=True)
    else:
        return isinstance(left, bool) == isinstance(right, bool)
    for left_item, right_item in pairs:
        if (
            left_item is not right_item
            and type(left_item) is not str
            and not _booleans_agree(left_item, right_item)
        ):
            return False
    return True


def get(data: Any, path: KeyPath) -> Any:
    """The value at a path, or None if there is none."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def children(data: Any) -> Iterable[tuple[str | int, Any]]:
    """The keys and values of a mapping, or the indexes and items of a list."""
    return data.items() if isinstance(data, dict) else enumerate(data)


def with_value(data: Any, path: KeyPath, value: Any) -> Any:
    """A copy with the value set at the path. Missing and null parents become mappings."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [*data[:step], with_value(data[step], rest, value), *data[step + 1 :]]
    parent = data or {}
    return {**parent, step: with_value(parent.get(step), rest, value)}


def with_item(data: Any, path: KeyPath, value: Any) -> Any:
    """A copy with the value inserted into a list, at the index that ends the path."""
    items = list(get(data, path[:-1]) or ())
    items.insert(int(path[-1]), value)
    return with_value(data, path[:-1], items)


def without(data: Any, path: KeyPath) -> Any:
    """A copy without the key or list item at the path."""
    parent = get(data, path[:-1]).copy()
    del parent[path[-1]]
    return with_value(data, path[:-1], parent)


def pointer(path: KeyPath) -> str:
    """The path as an RFC 6901 JSON pointer."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def dotted(path: KeyPath) -> str:
    """The path as people write it."""
    return "".join(
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step}]"
        for step in path
    ).removeprefix(".")
