"""An outline is plain data in which some values are folds: text that is parsed only when read."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from postrender.manifests import data
from postrender.manifests.data import KeyPath


class Fold:
    """Stands in an outline for a value whose text has not been parsed yet."""

    def open(self) -> Any:
        """The outline of the value, which may hold further folds."""
        raise NotImplementedError

    def unfold(self) -> Any:
        """The value as plain data."""
        return unfolded(self.open())


class Changed(Fold):
    """An edited value, which is to be written into the text of the fold that it came from."""

    def __init__(self, original: Fold, outline: Any) -> None:
        self.original = original
        self._outline = outline

    def open(self) -> Any:
        return self._outline


class Cursor:
    """A value of an outline. It parses a fold only when that is entered, or its value is read."""

    def __init__(self, outline: Any, has_folds: bool) -> None:
        self.outline, self._has_folds = outline, has_folds

    @cached_property
    def value(self) -> Any:
        """The value as plain data, with every fold in it parsed."""
        return unfolded(self.outline) if self._has_folds else self.outline

    def __bool__(self) -> bool:
        return self.outline is not None

    @property
    def surface(self) -> Any:
        """The value with only its top level parsed. Its children are still outlines."""
        return opened(self.outline)


def opened(outline: Any) -> Any:
    """The outline with a fold at its top level parsed. Deeper folds stay."""
    return outline.open() if isinstance(outline, Fold) else outline


def unfolded(outline: Any) -> Any:
    """An outline as plain data. One without folds is returned as it is, and not copied."""
    if isinstance(outline, dict):
        whole = {key: unfolded(value) for key, value in outline.items()}
        return outline if all(whole[key] is value for key, value in outline.items()) else whole
    if isinstance(outline, list):
        items = [unfolded(item) for item in outline]
        return (
            outline if all(new is old for new, old in zip(items, outline, strict=True)) else items
        )
    return outline.unfold() if isinstance(outline, Fold) else outline


def get(outline: Any, path: KeyPath) -> Any:
    """The outline of the value at the path. Opens the folds on the way, and no others."""
    for step in path:
        outline = opened(data.get(opened(outline), (step,)))
    return outline


def editable(outline: Any, paths: Iterable[KeyPath]) -> Any:
    """The outline in a form in which the paths can be edited as plain data.

    If a fold lies on one of the paths or below it, the whole outline is unfolded. Otherwise it is
    returned as it is.
    """
    return unfolded(outline) if any(_meets_fold(outline, path) for path in paths) else outline


def with_edited(outline: Any, path: KeyPath, edited: Any) -> Any:
    """The outline with an edited value at the path.

    If that replaces a fold, such as a List's item, the fold is remembered so that its text is kept.
    """
    original = data.get(outline, path)
    is_folded = isinstance(original, Fold)
    return data.with_value(outline, path, Changed(original, edited) if is_folded else edited)


def _meets_fold(outline: Any, path: KeyPath) -> bool:
    """Whether a fold lies on the path or in the value at its end."""
    for step in path:
        if isinstance(outline, Fold):
            return True
        outline = data.get(outline, (step,))
    return _holds_fold(outline)


def _holds_fold(outline: Any) -> bool:
    if isinstance(outline, dict | list):
        return any(map(_holds_fold, outline.values() if isinstance(outline, dict) else outline))
    return isinstance(outline, Fold)
