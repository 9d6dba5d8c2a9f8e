"""What all stories share: an API server, copies of the charts, and a way to run commands."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.control_plane import Api
from tests.support.custom_kinds import DEFINITIONS, defined
from tests.support.programs import TEST_CHARTS, isolated_variables, program


class Stage(NamedTuple):
    """The API server, scratch folder, environment and postrender program that stories use."""

    api: Api
    folder: Path
    variables: dict[str, str]
    postrender: str

    def copy_of(self, chart):
        """The folder of a copy of the chart that also has the hook of tests/charts/faults.yaml."""
        copy = self.folder / "charts" / chart.path.name
        if not copy.exists():
            shutil.copytree(chart.path, copy)
            shutil.copy(TEST_CHARTS / "faults.yaml", copy / "templates")
        return copy

    def start(self, *command, **variables):
        """Starts a command in its own process group, with extra environment variables."""
        return Command(
            [str(word) for word in command],
            env=self.variables | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )


class Command(subprocess.Popen):
    """A running command, which is signalled together with its child processes."""

    def interrupt(self):
        """Sends SIGINT to the command and all that it has started, as Ctrl-C does."""
        self._signal(signal.SIGINT)

    def finish(self, stdin=""):
        """Waits for the command, and returns its stdout and stderr. Kills it if that fails."""
        try:
            return self.communicate(stdin, timeout=300)
        except BaseException:
            self._signal(signal.SIGKILL)
            raise

    def _signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)


@contextmanager
def staged(control_plane, folder):
    """Yields a Stage with the test CRDs installed.

    The environment variable STORIES_PROGRAM names another postrender, such as the last release.
    """
    variables = isolated_variables(folder) | {
        "KUBECONFIG": str(control_plane.kubeconfig),
        "HELM_MAX_HISTORY": "0",
        "GOGC": "off",
    }
    postrender = os.environ.get("STORIES_PROGRAM") or program("postrender")
    # A shell starts a background job with SIGINT ignored, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with defined(control_plane.api, DEFINITIONS):
        yield Stage(control_plane.api, folder, variables, postrender)
