"""The entry point of the `postrender` command and of `python -m postrender`."""

import gc
import sys
from typing import NoReturn


def require_posix() -> None:
    """Ends the program on Windows, which lacks the signals, pipes and shell that it relies on."""
    if sys.platform == "win32":
        print("postrender: error: Windows is not supported; run it in WSL", file=sys.stderr)
        sys.exit(2)


def main() -> NoReturn:
    """Runs the command line with garbage collection off, and exits."""
    require_posix()
    # A run is short and frees little, so garbage collection only costs time, even in imports.
    gc.disable()
    from postrender.cli.process import run

    try:
        run()
    finally:
        # Spares the collection that Python would run at exit.
        gc.freeze()


if __name__ == "__main__":
    main()
