"""What both executables of the self-contained archive run."""

import os
import runpy
import sys


def main():
    # The launcher points this at the archive's libraries, which Helm and Git must not load.
    os.environ.pop("LD_LIBRARY_PATH", None)
    if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
        os.environ["LD_LIBRARY_PATH"] = original
    # So when Helm starts the archive in its turn, the launcher has to set it anew.
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

    # The drop-in knows itself on PATH by this, also under the name helm.
    sys.argv[0] = sys.executable
    is_drop_in = os.path.basename(sys.executable) == "postrender-helm"
    module = "postrender.drop_in" if is_drop_in else "postrender.__main__"
    # postrender starts its own modules as `python -P -m MODULE`, and here Python is this program.
    if sys.argv[1:3] == ["-P", "-m"] and sys.argv[3:]:
        module = "postrender.__main__" if sys.argv[3] == "postrender" else sys.argv[3]
        del sys.argv[1:4]
    runpy.run_module(module, run_name="__main__")


main()
