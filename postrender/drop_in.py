"""postrender-helm: takes Helm's own command line, and its options from POSTRENDER_* variables."""

import os
import signal
import sys
from typing import NoReturn

from postrender import __main__
from postrender.errors import PostrenderError
from postrender.hosts.helm import arguments, binary


def main() -> NoReturn:
    """Runs `postrender helm` if postrender takes part in the command, and else becomes Helm."""
    __main__.require_posix()
    given = sys.argv[1:]
    if arguments.needs_postrender(given):
        sys.argv[1:] = ["helm", "--", *given]
        __main__.main()
    # Helm takes this process over, so neither the rules nor their options are loaded.
    try:
        helm = binary.find().path
    except PostrenderError as error:
        print(f"postrender: error: {error}", file=sys.stderr)
        sys.exit(2)
    # Python ignores this signal, and Helm would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(helm, [helm, *given])


if __name__ == "__main__":
    main()
