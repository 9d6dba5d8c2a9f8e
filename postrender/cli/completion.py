"""`postrender completion`: prints a shell's completion script."""

import click
from click.shell_completion import get_completion_class

from postrender.cli import console


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For bash: eval "$(postrender completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer is not None
    console.show(
        [completer(context.find_root().command, {}, "postrender", "_POSTRENDER_COMPLETE").source()]
    )
