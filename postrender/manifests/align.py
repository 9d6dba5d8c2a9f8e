"""Decides which items of an edited list are the old ones, so that these keep their text."""

from itertools import takewhile
from operator import eq
from typing import Any

from postrender.manifests.data import same


def align(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Maps the index of each surviving old item to its new index, in order.

    An item that was changed counts as surviving: it is paired with the new item in its place, or
    with the most similar one nearby.
    """
    before, after = list(map(repr, old)), list(map(repr, new))
    if len(old) <= len(new):
        # The usual case needs no diff: items were changed in place, or added at the end.
        known = set(before)
        none_moved = all(
            old_text == new_text or new_text not in known
            for old_text, new_text in zip(before, after, strict=False)
        )
        if none_moved and known.isdisjoint(after[len(old) :]):
            return {index: index for index in range(len(old))}

    from difflib import SequenceMatcher

    kept: dict[int, int] = {}
    for _, old_at, old_end, new_at, new_end in SequenceMatcher(
        None, before, after, False
    ).get_opcodes():
        while old_at < old_end and new_at < new_end:
            surplus = (new_end - new_at) - (old_end - old_at)
            if surplus > 0:
                new_at += _most_similar(old[old_at], new[new_at : new_at + surplus + 1])
            elif surplus < 0:
                old_at += _most_similar(new[new_at], old[old_at : old_at - surplus + 1])
            kept[old_at] = new_at
            old_at, new_at = old_at + 1, new_at + 1
    return kept


def _most_similar(value: Any, candidates: list[Any]) -> int:
    """The index of the candidate that is most like the value."""
    return max(range(len(candidates)), key=lambda index: _similarity(value, candidates[index]))


def _similarity(left: Any, right: Any) -> int:
    """The number of equal entries of two mappings, or the common prefix length of two strings."""
    if isinstance(left, dict) and isinstance(right, dict):
        return len([key for key in left if key in right and same(left[key], right[key])])
    if isinstance(left, str) and isinstance(right, str):
        return len(list(takewhile(bool, map(eq, left, right))))
    return 0
