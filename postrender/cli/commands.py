"""Chooses the command. Its module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from postrender.cli import console
from postrender.errors import suggestion
from postrender.version import __version__

_COMMANDS = (
    "render",
    "diff",
    "check",
    "export",
    "rules",
    "helm",
    "argocd",
    "kustomize",
    "doctor",
    "completion",
)
_OWN_OPTIONS = ("-h", "--help", "--version")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"postrender.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else ""
        if ctx.resilient_parsing and not args:
            return super().parse_args(ctx, args)
        if not args and sys.stdin is not None and sys.stdin.isatty():
            args = ["--help"]
        elif first not in (*_COMMANDS, *_OWN_OPTIONS):
            _reject_misspelt_command(first)
            args = ["render", *args]
        return super().parse_args(ctx, args)


def _reject_misspelt_command(word: str) -> None:
    if word.isalpha() and not os.path.exists(word):
        raise click.UsageError(
            f"'{word}' is neither a file nor a command; {suggestion(word, _COMMANDS)}"
        )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    __version__, prog_name="postrender", message="%(prog)s %(version)s", help="Show the version."
)
def cli() -> None:
    """Rewrite rendered Helm output so that admission webhooks stay reliable.

    \b
    With no command, render is run:
      helm template spark CHART -n spark | postrender
    """


def run(arguments: Sequence[str]) -> int:
    try:
        return cli.main(arguments, prog_name="postrender", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        console.say([error.format_message()])
    except click.ClickException as error:
        console.fail(error.format_message())
    except click.Abort:
        raise KeyboardInterrupt from None
    return 2
