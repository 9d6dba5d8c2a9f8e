"""Decides which items of an edited list are the old ones, so that these keep their text."""

from itertools import takewhile
from operator import eq
from typing import Any

from postrender.manifests.data import same


def align(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Maps the index of each surviving old item to its new index, in order."""
    before, after = list(map(repr, old)), list(map(repr, new))
    if len(old) <= len(new):
        known = set(before)
        if all(
            a == b or b not in known for a, b in zip(before, after, strict=False)
        ) and known.isdisjoint(after[len(old) :]):
            return {index: index for index in range(len(old))}

    from difflib import SequenceMatcher

    kept: dict[int, int] = {}
    for _, i, i_end, j, j_end in SequenceMatcher(None, before, after, False).get_opcodes():
        while i < i_end and j < j_end:
            surplus = (j_end - j) - (i_end - i)
            if surplus > 0:
                j += _likest(old[i], new[j : j + surplus + 1])
            elif surplus < 0:
                i += _likest(new[j], old[i : i - surplus + 1])
            kept[i] = j
            i, j = i + 1, j + 1
    return kept


def _likest(value: Any, candidates: list[Any]) -> int:
    return max(range(len(candidates)), key=lambda index: _likeness(value, candidates[index]))


def _likeness(left: Any, right: Any) -> int:
    if isinstance(left, dict) and isinstance(right, dict):
        return sum(key in right and same(value, right[key]) for key, value in left.items())
    if isinstance(left, str) and isinstance(right, str):
        return sum(takewhile(bool, map(eq, left, right)))
    return 0
