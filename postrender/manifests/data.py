"""Edits on plain data. They copy what they change, so aliases and earlier views keep theirs."""

from typing import Any

KeyPath = tuple[str | int, ...]


def same(left: Any, right: Any) -> bool:
    """Equality as JSON sees it: true is not 1."""
    if left is right:
        return True
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(v, right[k]) for k, v in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def get(data: Any, path: KeyPath) -> Any:
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def with_value(data: Any, path: KeyPath, value: Any) -> Any:
    """Missing and null parents become mappings."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [*data[:step], with_value(data[step], rest, value), *data[step + 1 :]]
    parent = data or {}
    return {**parent, step: with_value(parent.get(step), rest, value)}


def with_item(data: Any, path: KeyPath, value: Any) -> Any:
    """Inserts into a list, at the index that ends the path."""
    items = list(get(data, path[:-1]) or ())
    items.insert(int(path[-1]), value)
    return with_value(data, path[:-1], items)


def without(data: Any, path: KeyPath) -> Any:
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
