"""A container's command line, read as flags and edited in the spelling that it already uses."""

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from postrender.kube.resource import Edit, Field

_FLAG = re.compile(r"(--?)([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_WRAPPERS = ("tini", "tini-static", "dumb-init", "catatonit", "env", "go-runner")


class Flag(NamedTuple):
    """One flag of a command line.

    `args` are the one or two items of `command` or `args` that spell it. `group` counts the
    positional arguments before it, so adjacent flags have the same number.
    """

    dashes: str
    name: str
    value: str | None
    args: tuple[Field, ...]
    group: int

    @property
    def is_on(self) -> bool:
        """Whether Go reads it as a true boolean."""
        return self.value is None or self.value in _TRUE

    def spelt(self, value: str | None) -> str:
        """The text that the flag's last argument needs in order to carry this value."""
        if len(self.args) == 2 and value is not None:
            return value
        return self.dashes + self.name + ("" if value is None else f"={value}")


class Flags:
    """The flags in a container's `command` and `args`.

    They follow Go's rules: one dash or two, the value after `=` or in the next argument, and the
    last one wins.
    """

    def __init__(self, container: Field, booleans: Collection[str] = ()) -> None:
        """`booleans` names the flags that never take the next argument as their value."""
        self._container = container
        self.args = (container / "command").items() + (container / "args").items()
        self.all: list[Flag] = []
        self._has_stopped = False
        texts = [arg.as_str() for arg in self.args]
        index = group = 0
        while index < len(texts):
            match = _FLAG.fullmatch(texts[index])
            if match is None:
                index, group = index + 1, group + 1
                continue
            dashes, name, value = match.groups()
            following = texts[index + 1] if index + 1 < len(texts) else "--"
            takes_next = (
                value is None
                and name not in booleans
                and following != "--"
                and not _FLAG.fullmatch(following)
            )
            if takes_next:
                flag = Flag(
                    dashes, name, following, (self.args[index], self.args[index + 1]), group
                )
            else:
                flag = Flag(dashes, name, value, (self.args[index],), group)
            self.all.append(flag)
            index += len(flag.args)

    def stop_after(self, name: str) -> None:
        """Keeps only the flags that no positional argument separates from the named one.

        Go's flag package stops at the first argument that is no flag, so later flags do nothing.
        """
        group = next((flag.group for flag in self.all if flag.name == name), None)
        self.all = [flag for flag in self.all if group in (None, flag.group)]
        self._has_stopped = group is not None

    def get(self, name: str) -> Flag | None:
        """The last flag of this name, which is the one that counts."""
        return next((flag for flag in reversed(self.all) if flag.name == name), None)

    def value(self, name: str, default: str = "") -> str:
        """A flag's value. It is `default` if the flag is absent, and "" if it has no value."""
        flag = self.get(name)
        return default if flag is None else flag.value or ""

    def is_on(self, name: str) -> bool:
        flag = self.get(name)
        return flag is not None and flag.is_on

    def field(self, name: str) -> Field:
        """The argument that holds a flag's value, or the container's `args` if it is absent."""
        flag = self.get(name)
        return flag.args[-1] if flag else self._container / "args"

    def set(self, name: str, value: str | None, dashes: str = "") -> list[Edit]:
        """The edits that give a flag a value, adding the flag if needed. None means no value."""
        start, end = self._program_span()
        if existing := [flag for flag in self._between(0, end) if flag.name == name]:
            flag = existing[-1]
            if value is None and len(flag.args) == 2:
                return flag.args[-1].remove()
            return flag.args[-1].set(flag.spelt(value))
        program_flags = self._between(start, end)
        text = Flag(dashes or _dashes_among(program_flags, name), name, value, (), 0).spelt(value)
        last = program_flags[-1].args[-1] if program_flags else None
        # A flag in `command` may be a wrapper's, such as tini's, when other words follow it.
        if last is not None and (_list_of(last) == "args" or last is self.args[-1]):
            return self._insert(text, last, after=True)
        if end < len(self.args):
            return self._insert(text, self.args[end], after=False)
        return (self._container / "args").append(text)

    def remove(self, name: str) -> list[Edit]:
        """The edits that remove every occurrence of a flag before the program's own `--`."""
        _, end = self._program_span()
        flags = self._between(0, end)
        args = [arg for flag in flags if flag.name == name for arg in flag.args]
        return [edit for arg in args for edit in arg.remove()]

    def _insert(self, text: str, beside: Field, *, after: bool) -> list[Edit]:
        """Inserts an argument before or after another, in the same list."""
        *_, key, index = beside.path
        position = int(index) + 1 if after else int(index)
        return (self._container / str(key)).insert(position, text)

    def _between(self, start: int, end: int) -> list[Flag]:
        """The flags that start within this range of `args`."""
        args = set(self.args[start:end])
        return [flag for flag in self.all if flag.args[0] in args]

    def _program_span(self) -> tuple[int, int]:
        """The start and end, in `args`, of the arguments that the program reads flags from.

        They start after a wrapper's `--`, and end before the program's own `--`.
        """
        start = 0
        for index, arg in enumerate(self.args):
            if arg.as_str() == "--":
                if not self._starts_a_program(start, index):
                    return start, index
                start = index + 1
        return start, len(self.args)

    def _starts_a_program(self, start: int, index: int) -> bool:
        """Whether the `--` at this index is a wrapper's, as in `tini -- operator`."""
        later = self._between(index, len(self.args))
        if self._has_stopped:
            return bool(later)
        if posixpath.basename(self.args[start].as_str()) in _WRAPPERS:
            return True
        if index + 1 == len(self.args):
            return False
        following = self.args[index + 1]
        if _list_of(following) != _list_of(self.args[index]):
            return True
        if not later or later[0].args[0] is following:
            return False
        return "/" in following.as_str() or not self._between(start, index)


def _list_of(arg: Field) -> str:
    """Which list holds an argument: `command` or `args`."""
    *_, key, _index = arg.path
    return str(key)


def _dashes_among(flags: list[Flag], name: str) -> str:
    """The dashes for a new flag, following the style of the existing flags.

    pflag reads `-name` as a row of short flags, so `-v` says nothing about a long name.
    """
    if len(name) == 1 and flags:
        return flags[-1].dashes
    return "-" if {flag.dashes for flag in flags if len(flag.name) > 1} == {"-"} else "--"
