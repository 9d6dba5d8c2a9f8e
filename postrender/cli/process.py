"""Runs the command line as a process: signals, errors and the exit status."""

import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import click

from postrender.cli import cli, console
from postrender.errors import PostrenderError


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    # As an exception, so that temporary folders are removed on the way out.
    raise SystemExit(128 + number)


def run(arguments: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = cli.main(arguments, prog_name="postrender", standalone_mode=False)
    except PostrenderError as error:
        console.fail(str(error))
        status = 2
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.ClickException as error:
        console.fail(error.format_message())
        status = 2
    except click.Abort:
        status = 130
    sys.exit(status or 0)
