"""What the Helm commands that work on a cluster share: one connection, and lines for the user."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from postrender.analysis.outcomes import Problem
from postrender.analysis.release import Release
from postrender.cluster.connection import Connection, connect_if_possible
from postrender.cluster.helm_history import History
from postrender.deploy.applier import Applier
from postrender.engine.run import finding_for, release_of
from postrender.engine.settings import Settings
from postrender.hosts.helm import stored
from postrender.hosts.helm.invocation import Invocation
from postrender.kube import durations
from postrender.results import Finding, grouped, printable


class Session(NamedTuple):
    """One Helm command with its settings and its connection to the cluster.

    `began` is by the monotonic clock. `announced` has the lines that were already printed.
    """

    call: Invocation
    settings: Settings
    connection: Connection
    began: float
    announced: list[str]

    @property
    def empty(self) -> Release:
        """A release with no objects, which carries the namespace and the profiles."""
        return release_of([], self.settings)

    @property
    def applier(self) -> Applier:
        return Applier(self.connection, self.empty, self.announce)

    def history(self) -> History:
        return stored.history(self.call, self.connection, self.empty.profiles)

    def announce(self, line: str) -> None:
        """Prints a line at once, so that no later failure hides a write."""
        self.announced.append(line)
        print(f"postrender: {printable(line)}", file=sys.stderr, flush=True)

    def timeout(self, default: str = "5m") -> float:
        """Helm's --timeout, in seconds."""
        return durations.in_seconds(self.call.value("timeout", default))

    def findings(self, problems: Sequence[Problem]) -> list[Finding]:
        """The problems as findings, with the user's ignores and severities applied."""
        return grouped([f for each in problems for f in finding_for(each, "", self.settings)])


@contextmanager
def opened(call: Invocation, settings: Settings) -> Iterator[Session]:
    """Connects to the cluster that Helm's command means, for the length of the block."""
    began, kubectl = time.monotonic(), stored.kubectl_for(call)
    host = settings.host._replace(kubectl_flags=tuple(kubectl.flags))
    with connect_if_possible(kubectl) as connection:
        yield Session(call, settings._replace(host=host), connection, began, [])
