"""Parses Helm's command line the way Helm does. A switch is a flag that takes no value."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from postrender.errors import ConfigError
from postrender.hosts import programs

RENDERING = ("install", "upgrade", "template")
UNINSTALLING = ("uninstall", "del", "delete", "un")
# Any other word may be a plugin, and a plugin may render.
NOT_RENDERING = (
    *("completion", "create", "dependency", "dep", "dependencies", "env", "get", "help"),
    *("history", "hist", "lint", "list", "ls", "package", "plugin", "pull", "fetch", "push"),
    *("registry", "repo", "rollback", "search", "show", "inspect", "status", "test"),
    *(*UNINSTALLING, "verify", "version", "__complete", "__completeNoDesc"),
)

# The flags of the logging library are among these. --help does not list them.
_GLOBAL_SWITCHES = {
    *("debug", "kube-insecure-skip-tls-verify", "add-dir-header", "alsologtostderr"),
    *("logtostderr", "one-output", "skip-headers", "skip-log-headers"),
}
_HIDDEN_WITH_VALUE = {
    *("v", "vmodule", "log-backtrace-at", "log-dir", "log-file", "log-file-max-size"),
    "stderrthreshold",
}
# Knowing the usual flags saves a run of `helm COMMAND --help`.
_USUAL_SHORT = {"n": "namespace", "f": "values", "v": "v"}
_USUAL_SWITCHES = {"install", "create-namespace", "wait", "dry-run", "include-crds", "skip-tests"}
_USUAL_WITH_VALUE = {
    *("namespace", "values", "set", "set-string", "version", "repo", "timeout"),
    *("kube-context", "kube-version", "api-versions", "name-template"),
}
_TRUE_VALUES = ("true", "t", "1", "client", "server", "unset")
_FLAG_HELP = re.compile(r"^ +(?:-(\w), )?--([\w.-]+)(?: (\S+)|\S*)", re.MULTILINE)


class Argument(NamedTuple):
    """One flag with its value, or one positional argument.

    `flag` is the long name without dashes, and is empty for a positional argument.
    """

    flag: str
    value: str | None

    def as_word(self) -> str:
        """The argument as one word of a command line, such as `--namespace=spark`."""
        if not self.flag:
            return self.value or ""
        return f"--{self.flag}" + ("" if self.value is None else f"={self.value}")


def hides_next_word(word: str) -> bool:
    """Whether Helm, while it looks for the command, takes the next word as this flag's value.

    Until it knows the command, Helm assumes that every flag but its global switches has a value.
    """
    if "=" in word or not word.startswith("-"):
        return False
    return (
        word.removeprefix("--") not in _GLOBAL_SWITCHES if word.startswith("--") else len(word) == 2
    )


def split_command(command_line: Sequence[str]) -> tuple[str, list[str]]:
    """Helm's command, which is empty if there is none, and all the other words in order."""
    index = 0
    while index < len(command_line) and (word := command_line[index]) != "--":
        if word and not word.startswith("-"):
            return word, [*command_line[:index], *command_line[index + 1 :]]
        index += 2 if hides_next_word(word) else 1
    return "", list(command_line)


def may_render(command_line: Sequence[str]) -> bool:
    """Whether the command may render a chart: install, upgrade, template or any plugin."""
    return split_command(command_line)[0] not in ("", *NOT_RENDERING)


def needs_postrender(command_line: Sequence[str]) -> bool:
    """Whether postrender takes part in the command. Any other goes straight to Helm."""
    return may_render(command_line) or split_command(command_line)[0] in (*UNINSTALLING, "rollback")


class FlagTable:
    """The flags that one Helm command accepts, read from its --help when they are first needed."""

    def __init__(self, helm: str, command: str) -> None:
        self._help = [helm, command, "--help"]

    @cached_property
    def _flags_in_help(self) -> list[tuple[str, str, str]]:
        """Each flag's letter, name and type of value."""
        _, _, flags_section = programs.output(self._help).decode().partition("\nFlags:")
        return _FLAG_HELP.findall(flags_section)

    @property
    def names(self) -> set[str]:
        """The long name of each flag."""
        return {name for _, name, _ in self._flags_in_help}

    def _long_name(self, letter: str) -> str:
        return _USUAL_SHORT.get(letter) or next(
            (name for short, name, _ in self._flags_in_help if short == letter), letter
        )

    def _needs_value(self, flag: str) -> bool:
        if flag in _GLOBAL_SWITCHES | _USUAL_SWITCHES:
            return False
        return flag in _HIDDEN_WITH_VALUE | _USUAL_WITH_VALUE or any(
            name == flag and kind and "[=" not in kind for _, name, kind in self._flags_in_help
        )

    def parse(self, words: Sequence[str]) -> list[Argument]:
        """Splits the words into flags and positional arguments, with short flags made long."""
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
                name, equals, value = word.removeprefix("--").partition("=")
                has_value = bool(equals)
            else:
                letter, attached = word[1], word[2:]
                name, value = self._long_name(letter), attached.removeprefix("=")
                has_value = bool(attached)
                if attached and not attached.startswith("=") and not self._needs_value(name):
                    # More short flags follow in the same word.
                    rest.insert(0, "-" + attached)
                    has_value = False
            if not has_value and self._needs_value(name):
                if not rest:
                    # Helm would take the flag that postrender adds next for the value.
                    raise ConfigError(f"Helm's flag {word} needs a value")
                has_value, value = True, rest.pop(0)
            parsed.append(Argument(name, value if has_value else None))
        return parsed


def positionals(arguments: Sequence[Argument]) -> list[str]:
    return [argument.as_word() for argument in arguments if not argument.flag]


def last(arguments: Sequence[Argument], flag: str) -> Argument | None:
    """The last use of a flag, which is the one that Helm follows."""
    return next((argument for argument in reversed(arguments) if argument.flag == flag), None)


def is_on(arguments: Sequence[Argument], switch: str) -> bool:
    """Whether a switch such as `dry-run` is given, and not set to false.

    `client` and `server` count as on. `none`, and the strategies of Helm 4's --wait, do not.
    """
    flag = last(arguments, switch)
    return flag is not None and (flag.value is None or flag.value.lower() in _TRUE_VALUES)


def values(arguments: Sequence[Argument], *flags: str) -> list[str]:
    """The value of each use of these flags, in order."""
    return [argument.value or "" for argument in arguments if argument.flag in flags]


def words(
    arguments: Sequence[Argument],
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
) -> list[str]:
    """The arguments as words of a command line. `only` and `without` filter them by flag."""
    return [
        argument.as_word()
        for argument in arguments
        if argument.flag not in without and (only is None or argument.flag in only)
    ]
