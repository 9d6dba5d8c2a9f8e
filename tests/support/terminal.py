"""Runs a command on a terminal of its own."""

import sys

from tests.support.programs import run

_SPAWN = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"


def on_terminal(*command, **options):
    """Runs the command on a pseudo-terminal, and returns all that the terminal showed."""
    return run(sys.executable, "-c", _SPAWN, *command, **options).stdout
