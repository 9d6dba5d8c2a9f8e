"""Helm's command line, read with the flag table of the Helm that will run it."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from postrender.hosts import programs

_FLAG_HELP = re.compile(r"^ +(?:-(\w), )?--([\w.-]+)(?: (\S+)|\S*)", re.MULTILINE)


class Argument(NamedTuple):
    """`flag` is the long name, or empty for a positional argument."""

    flag: str
    value: str | None

    def spelt(self) -> str:
        if not self.flag:
            return self.value or ""
        return f"--{self.flag}" + ("" if self.value is None else f"={self.value}")


class FlagTable:
    def __init__(self, helm: str, *command: str) -> None:
        found = _FLAG_HELP.findall(
            programs.output([helm, *command, "--help"]).decode().partition("\nFlags:")[2]
        )
        self.long_names = {short: name for short, name, _ in found if short}
        self.names = {name for _, name, _ in found}
        self.needs_value = {name for _, name, kind in found if kind and "[=" not in kind}

    def parse(self, words: Sequence[str]) -> list[Argument]:
        parsed: list[Argument] = []
        rest = list(words)
        while rest:
            word = rest.pop(0)
            if word == "--":
                return parsed + [Argument("", each) for each in rest]
            if word == "-" or not word.startswith("-"):
                parsed.append(Argument("", word))
                continue
            if word.startswith("--"):
                name, equals, value = word[2:].partition("=")
            else:
                name, equals, value = (
                    self.long_names.get(word[1], word[1]),
                    word[2:],
                    word[2:].removeprefix("="),
                )
                if equals and equals[0] != "=" and name not in self.needs_value:
                    rest.insert(0, "-" + value)
                    equals = ""
            if not equals and name in self.needs_value and rest:
                equals, value = "=", rest.pop(0)
            parsed.append(Argument(name, value if equals else None))
        return parsed


def positionals(arguments: Sequence[Argument]) -> list[str]:
    return [argument.spelt() for argument in arguments if not argument.flag]


def last(arguments: Sequence[Argument], flag: str) -> Argument | None:
    return next((argument for argument in reversed(arguments) if argument.flag == flag), None)


def words(
    arguments: Sequence[Argument],
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
) -> list[str]:
    return [
        a.spelt() for a in arguments if a.flag not in without and (only is None or a.flag in only)
    ]
