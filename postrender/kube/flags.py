"""A container's command line, read as flags and edited in the spelling that it already uses."""

import re
from collections.abc import Collection
from typing import NamedTuple

from postrender.kube.resource import Edit, Field

_FLAG = re.compile(r"(--?)([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_TRUE = ("1", "t", "T", "true", "TRUE", "True")


class Flag(NamedTuple):
    dashes: str
    name: str
    value: str | None
    words: tuple[Field, ...]
    run: int

    @property
    def is_on(self) -> bool:
        return self.value is None or self.value in _TRUE

    def spelt(self, value: str | None) -> str:
        """What the flag's last word must be to carry this value."""
        if len(self.words) == 2 and value is not None:
            return value
        return self.dashes + self.name + ("" if value is None else f"={value}")


class Flags:
    """Go's rules: one dash or two, the value after `=` or in the next word, and the last wins."""

    def __init__(self, container: Field, booleans: Collection[str] = ()) -> None:
        """A known boolean never takes the next word as its value."""
        self._container = container
        self.words = (container / "command").items() + (container / "args").items()
        self.all: list[Flag] = []
        texts = [word.word() for word in self.words]
        index = run = 0
        while index < len(texts):
            match = _FLAG.fullmatch(texts[index])
            if match is None:
                index, run = index + 1, run + 1
                continue
            dashes, name, value = match.groups()
            following = texts[index + 1] if index + 1 < len(texts) else "--"
            takes_next = (
                value is None
                and name not in booleans
                and following != "--"
                and not _FLAG.fullmatch(following)
            )
            words = tuple(self.words[index : index + 1 + takes_next])
            self.all.append(Flag(dashes, name, following if takes_next else value, words, run))
            index += len(words)

    def stop_after(self, name: str) -> None:
        """Go's flag package stops at the first word that is no flag, so later flags do nothing."""
        run = next((flag.run for flag in self.all if flag.name == name), None)
        self.all = [flag for flag in self.all if run in (None, flag.run)]

    def get(self, name: str) -> Flag | None:
        return next((flag for flag in reversed(self.all) if flag.name == name), None)

    def value(self, name: str, default: str = "") -> str:
        flag = self.get(name)
        return default if flag is None else flag.value or ""

    def is_on(self, name: str) -> bool:
        flag = self.get(name)
        return flag is not None and flag.is_on

    def field(self, name: str) -> Field:
        flag = self.get(name)
        return flag.words[-1] if flag else self._container / "args"

    def set(self, name: str, value: str | None, dashes: str = "") -> list[Edit]:
        if flag := self.get(name):
            if value is None and len(flag.words) == 2:
                return flag.words[1].remove()
            return flag.words[-1].set(flag.spelt(value))
        last = self.all[-1] if self.all else None
        text = Flag(dashes or (last.dashes if last else "--"), name, value, (), 0).spelt(value)
        path = last.words[-1].path if last else ()
        arguments = self._container / "args"
        # A flag in `command` may be a wrapper's, such as tini's, when `args` follow it.
        if last is None or (path[-2] == "command" and last.words[-1] is not self.words[-1]):
            return arguments.append(text)
        return (self._container / str(path[-2])).insert(int(path[-1]) + 1, text)

    def remove(self, name: str) -> list[Edit]:
        words = [word for flag in self.all if flag.name == name for word in flag.words]
        return [edit for word in words for edit in word.remove()]
