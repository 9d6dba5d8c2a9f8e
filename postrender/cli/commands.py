"""The top-level `postrender` command. A subcommand's module is imported only when it runs."""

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
_TOP_LEVEL_OPTIONS = ("-h", "--help", "--version")


class _Commands(click.Group):
    """A click group that imports subcommands on demand, and runs `render` if none is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"postrender.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Puts `render` before arguments that name no command. With none, a terminal gets help."""
        first = args[0] if args else ""
        if ctx.resilient_parsing and not args:
            return super().parse_args(ctx, args)
        if not args and sys.stdin is not None and sys.stdin.isatty():
            args = ["--help"]
        elif first not in (*_COMMANDS, *_TOP_LEVEL_OPTIONS):
            _reject_misspelt_command(first)
            args = ["render", *args]
        return super().parse_args(ctx, args)


def _reject_misspelt_command(argument: str) -> None:
    if argument.isalpha() and not os.path.exists(argument):
        raise click.UsageError(
            f"'{argument}' is neither a file nor a command; {suggestion(argument, _COMMANDS)}"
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
    """Runs the command line and returns its exit status, which is 2 for a usage error."""
    try:
        return cli.main(arguments, prog_name="postrender", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        console.say([error.format_message()])
    except click.ClickException as error:
        console.fail(error.format_message())
    except click.Abort:
        raise KeyboardInterrupt from None
    return 2
