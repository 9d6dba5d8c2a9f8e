"""Runs pytest inside the network of a new cluster. The arguments are pytest's."""

import os
import sys

from tests.e2e.node.requirements import missing_programs, unfit_machine
from tests.support.programs import ROOT, SEARCH_PATH

# The override replaces the project's options, which leave this folder out.
command = [sys.executable, "-m", "pytest", "-o", "addopts=-ra", "-o", "testpaths=tests/e2e"]
# Where the cluster cannot start, pytest still runs, and each test says why.
if not unfit_machine() and not missing_programs():
    command.insert(0, str(ROOT / "tests/e2e/node/node.sh"))
os.execve(command[0], [*command, *sys.argv[1:]], {**os.environ, "PATH": SEARCH_PATH})
