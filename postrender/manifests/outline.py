"""An outline is plain data in which some values are folds: text that is parsed only when read."""

from typing import Any

from postrender.manifests import data
from postrender.manifests.data import KeyPath


class Fold:
    """Stands for a value in an outline."""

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


def opened(outline: Any) -> Any:
    return outline.open() if isinstance(outline, Fold) else outline


def unfolded(outline: Any) -> Any:
    """The plain data. What holds no fold is returned as it is, not as a copy."""
    if isinstance(outline, dict):
        whole = {key: unfolded(value) for key, value in outline.items()}
        return outline if all(whole[key] is value for key, value in outline.items()) else whole
    if isinstance(outline, list):
        items = [unfolded(item) for item in outline]
        return outline if all(a is b for a, b in zip(items, outline, strict=True)) else items
    return outline.unfold() if isinstance(outline, Fold) else outline


def get(outline: Any, path: KeyPath) -> Any:
    """The outline of the value at the path. Opens the folds on the way, and no others."""
    for step in path:
        outline = opened(data.get(opened(outline), (step,)))
    return outline


def meets_fold(outline: Any, path: KeyPath) -> bool:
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
