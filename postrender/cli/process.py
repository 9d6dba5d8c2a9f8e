"""Runs the command line as a process: descriptors, signals, errors and the exit status."""

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from postrender.errors import PostrenderError, explaining_system_faults

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM)
# Stand-ins for closed streams. Input and output face the wrong way, so that using them still fails.
_STAND_IN_MODES = (os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)


def _prepare_standard_streams() -> None:
    """Makes stdin, stdout and stderr blocking, and opens /dev/null in place of a closed one.

    The next file to be opened would otherwise take a closed one's descriptor, and its writes.
    """
    for descriptor, mode in enumerate(_STAND_IN_MODES):
        try:
            os.set_blocking(descriptor, True)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)


def _terminate(signal_number: int, frame: FrameType | None) -> NoReturn:
    """The signal handler: exits with 128 plus the signal's number, by way of every clean-up."""
    # A closing terminal sends its signal twice, and the second would cut the clean-up short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # As an exception, so that Helm is stopped and temporary folders are removed on the way out.
    raise SystemExit(128 + signal_number)


def _input_if_no_options(arguments: Sequence[str]) -> str | None:
    """The input file or `-`, if the run has no command or option to parse, and otherwise None.

    That is how hosts call a post-renderer. A POSTRENDER_* environment variable counts as an option.
    With no argument and a terminal as stdin it is None, so that click prints the help.
    """
    if any(name.startswith(("POSTRENDER_", "_POSTRENDER_")) for name in os.environ):
        return None
    if not arguments:
        return None if os.isatty(0) else "-"
    first, *others = arguments
    may_be_option_or_command = first.startswith("-") or first.isalpha()
    return None if others or may_be_option_or_command else first


def _dispatch(arguments: Sequence[str]) -> int:
    """Runs the command line, without loading click if possible. Returns the exit status.

    For `postrender helm`, it first starts `helm env` in the background.
    """
    # Loading the option parser takes a sixth of a usual run.
    if (path := _input_if_no_options(arguments)) is not None:
        from postrender.cli import filtering, request

        return filtering.render(request.UserRequest(), path)
    if arguments and arguments[0] == "helm":
        from postrender.hosts.helm import binary

        binary.start_finding()
    from postrender.cli import commands

    return commands.run(arguments)


def run() -> NoReturn:
    """The program's entry point. Exits with 2 on an error, and 128 plus the number on a signal."""
    _prepare_standard_streams()
    for signal_number in _ENDING_SIGNALS:
        # What nohup ignores stays ignored.
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _terminate)
    try:
        with explaining_system_faults():
            status = _dispatch(sys.argv[1:])
    except PostrenderError as error:
        # Not imported above, since `_dispatch` starts Helm before it loads the YAML library.
        from postrender.cli import console

        console.fail(str(error))
        # Help that could not be written would be tried again at exit, and fail aloud.
        sys.stdout = None
        status = 2
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)
