"""A document's text with a one-line placeholder for each block, and the proof that it is the same.

Parsing the skeleton and each block apart gives the data of the whole text, because:

1. Each placeholder is a random word that the parser must find once, as a value. So no block starts
   inside quotes, brackets or a block scalar, and no later duplicate key overrides it.
2. Each block leaves no quote or bracket open, and the line after it is indented no deeper than its
   first. So its value ends where it does.
3. No alias refers from one of the parts to another.

An edited skeleton is verified like any other text, and the same is then proved for the result.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from postrender.manifests import nodes, text
from postrender.manifests.blocks import Block
from postrender.manifests.nodes import YamlError
from postrender.manifests.outline import Changed, Fold

_ANCHOR = re.compile(rb"&([\w-]+)")
_ALIAS = re.compile(rb"\*([\w-]+)")
_EMPTY_VALUE = re.compile(rb""" (?:""|''|\[\]|\{\})(?=\r?\n)""")
_CLOSER = re.compile(rb"""["'\]}]""")


class Unproved(Exception):
    """Raised when the conditions above cannot be shown, so the text must be parsed as a whole."""


class Skeleton:
    """A document parsed without its blocks. `outline` is its data, with a fold for each block."""

    def __init__(self, raw: bytes, blocks: Sequence[Block], folds: Sequence[Fold]) -> None:
        self._blocks = blocks
        self._folds = folds
        self._placeholder_prefix = f"fold{os.urandom(8).hex()}n"
        starts, ends = [block.start for block in blocks], [block.end for block in blocks]
        gaps = [raw[start:end] for start, end in zip([0, *ends], [*starts, None], strict=True)]
        # Whether the last block has to be checked for an open quote or bracket, as the others are.
        self._is_last_checked = _may_close(gaps[-1])
        self._placeholders = [
            self._placeholder(index, raw[block.end - 2 : block.end])
            for index, block in enumerate(blocks)
        ]
        skeleton_text = b"".join(
            gap + line for gap, line in zip(gaps, [*self._placeholders, b""], strict=True)
        )
        try:
            self.text = skeleton_text.decode()
            root = text.parse(self.text)
        except (UnicodeDecodeError, YamlError):
            raise Unproved from None
        assert root is not None
        self.root = root
        self.outline = self._with_folds()
        self._require_independent(raw, skeleton_text)

    def _placeholder(self, index: int, ending: bytes) -> bytes:
        """The line that stands for a block.

        It has the block's shape and column, so that the document's style can still be seen.
        """
        block = self._blocks[index]
        line = (
            f"{self._placeholder_prefix}{index}:"
            if block.shape == "mapping"
            else f"- {self._placeholder_prefix}{index}"
        )
        return b" " * block.column + line.encode() + (ending if ending == b"\r\n" else b"\n")

    def _require_independent(self, raw: bytes, skeleton_text: bytes) -> None:
        """Raises `Unproved` if an alias crosses between parts, or a block leaves a quote open."""
        if b"&" in skeleton_text and not set(_ANCHOR.findall(skeleton_text)).isdisjoint(
            _ALIAS.findall(raw)
        ):
            raise Unproved
        anchors = set(_ANCHOR.findall(raw)) if len(self._blocks) > 1 else set()
        for block in self._blocks:
            if anchors and not anchors.isdisjoint(_ALIAS.findall(raw, block.start, block.end)):
                _require_parse(raw[block.start : block.end])
            elif block is not self._blocks[-1] or self._is_last_checked:
                _require_closed(raw[block.start : block.end])

    def _with_folds(self) -> Any:
        """The parsed skeleton, with each block's fold in the place of its placeholder."""
        waiting = {f"{self._placeholder_prefix}{index}": index for index in range(len(self._folds))}

        def insert_folds(value: Any) -> Any:
            if isinstance(value, str):
                shape, word = "item", value
            elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
                shape, word = "list", value[0]
            elif isinstance(value, dict) and list(value.values()) == [None]:
                shape, word = "mapping", next(iter(value))
            else:
                shape = word = ""
            if word in waiting and self._blocks[waiting[word]].shape == shape:
                return self._folds[waiting.pop(word)]
            if isinstance(value, dict):
                return {key: insert_folds(item) for key, item in value.items()}
            return [insert_folds(item) for item in value] if isinstance(value, list) else value

        outline = insert_folds(self.root.value)
        if waiting:
            raise Unproved
        return outline

    def byte_offset(self, offset: int) -> int:
        """Where a character of the skeleton is in the whole text."""
        before = self.text[:offset].encode()
        passed = before.count(self._placeholder_prefix.encode())
        hidden = sum(block.end - block.start for block in self._blocks[:passed])
        return len(before) + hidden - sum(map(len, self._placeholders[:passed]))

    def rewritten(self, new: Any, text_of: Callable[[Fold], bytes]) -> bytes:
        """The whole text for an edited outline. Only an item may have been changed or removed."""
        kept, skeleton_data = self._with_placeholders(new)
        try:
            skeleton_text = text.rewrite(self.text, self.root, skeleton_data).encode()
        except YamlError:
            raise Unproved from None
        pieces, position = [], 0
        for index, fold in kept.items():
            block, placeholder = self._blocks[index], self._placeholders[index]
            start = skeleton_text.find(b"\n" + placeholder, max(position - 1, 0)) + 1
            end = start + len(placeholder)
            # A blank line or a deep comment here would run into a last block scalar.
            following = skeleton_text[end : end + block.column + 1]
            if not start or (following and following.lstrip(b" ")[:1] in b"\t\r\n"):
                raise Unproved
            lines = text_of(fold)
            opening = b" " * block.column + (b"" if block.shape == "mapping" else b"-")
            if not lines.startswith(opening):
                raise Unproved
            if (
                block is self._blocks[-1]
                and not self._is_last_checked
                and _may_close(skeleton_text[end:])
            ):
                _require_closed(lines)
            pieces += [skeleton_text[position:start], lines]
            position = end
        return b"".join([*pieces, skeleton_text[position:]])

    def _with_placeholders(self, new: Any) -> tuple[dict[int, Fold], Any]:
        """The folds that an edited outline still has, and its data with their placeholders."""
        waiting = {fold: index for index, fold in enumerate(self._folds)}
        kept: dict[int, Fold] = {}

        def replace_folds(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: replace_folds(item) for key, item in value.items()}
            if isinstance(value, list):
                return [replace_folds(item) for item in value]
            if not isinstance(value, Fold):
                return value
            index = waiting.pop(value.original if isinstance(value, Changed) else value, None)
            if index is None:
                raise Unproved
            kept[index], word = value, f"{self._placeholder_prefix}{index}"
            by_shape = {"item": word, "list": [word], "mapping": {word: None}}
            return by_shape[self._blocks[index].shape]

        skeleton_data = replace_folds(new)
        if not kept or any(self._blocks[index].shape != "item" for index in waiting.values()):
            raise Unproved
        return dict(sorted(kept.items())), skeleton_data


def _may_close(tail: bytes) -> bool:
    """Whether the text after the last block may close a quote or a bracket.

    If not, valid YAML can have left nothing open before it, and that block need not be read.
    """
    return bool(_CLOSER.search(_EMPTY_VALUE.sub(b"", tail)))


def _require_closed(lines: bytes) -> None:
    """Raises `Unproved` if a block leaves a quote or a bracket open."""
    if not nodes.is_well_formed(lines):
        _require_parse(lines)


def _require_parse(lines: bytes) -> None:
    """Raises `Unproved` unless a block parses by itself."""
    try:
        text.parse(lines.decode())
    except (UnicodeDecodeError, YamlError):
        raise Unproved from None
