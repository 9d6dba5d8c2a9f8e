"""Runs kubectl, so that every kind of login that the user has works."""

import os
import re
import select
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from postrender import temporary
from postrender.errors import HostError
from postrender.kube.resource import Resource

# Long enough for a person to log in through a browser.
LOGIN_SECONDS = 300
_START_SECONDS = 30


class ApiError(Exception):
    """A request to the cluster failed. Callers can usually go on without its result."""


def target_of(resource: Resource) -> str:
    """The KIND/NAME by which a kubectl command names an object."""
    return f"{resource.kind.lower()}/{resource.name}"


class Kubectl:
    """Starts kubectl commands for one cluster and login.

    `flags` choose the cluster and the login, and are safe to print. `token` never is.
    """

    def __init__(
        self,
        context: str | None = None,
        kubeconfig: str | None = None,
        *,
        flags: Sequence[str] = (),
        token: str = "",
    ) -> None:
        named = {"--context": context, "--kubeconfig": kubeconfig}
        self.flags = [*(f"{flag}={value}" for flag, value in named.items() if value), *flags]
        self.token = token

    @contextmanager
    def _process(
        self, arguments: Sequence[str], stdin: int | None
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Starts kubectl, and kills it when the block ends or postrender is killed."""
        # Any token turns the kubeconfig's login off. The real one goes with each request.
        login = ["--token=in-each-request"] if self.token else []
        try:
            process = subprocess.Popen(
                ["kubectl", *self.flags, *login, *arguments],
                # A user's preferences could give these commands other defaults.
                env={**os.environ, "KUBERC": "off"},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise HostError(f"cannot run kubectl: {error.strerror}") from None
        # A proxy that ran on would hold the user's login open.
        with process, temporary.if_killed('kill -s KILL "$1"', str(process.pid)):
            try:
                yield process
            finally:
                process.kill()

    @cached_property
    def uses_exec_plugin(self) -> bool:
        """Whether the kubeconfig uses an exec credential plugin, which may wait for a person."""
        path = "{.users[0].user.exec.command}"
        arguments = ["config", "view", "--minify", f"--output=jsonpath={path}"]
        with self._process(arguments, subprocess.DEVNULL) as process:
            return bool(process.communicate()[0])

    @contextmanager
    def serving(
        self, arguments: Sequence[str], seconds: int = _START_SECONDS
    ) -> Iterator[tuple["subprocess.Popen[bytes]", str]]:
        """Starts a command that keeps running, and yields it with its first line of output.

        That line says that it is ready. Raises an `ApiError` if it exits first or takes too long.
        """
        # It keeps our standard input, on which a login may ask for a password.
        with self._process(arguments, None) as process:
            assert process.stdout is not None
            if not select.select([process.stdout], [], [], seconds)[0]:
                raise ApiError(f"kubectl {arguments[0]} did not start within {seconds} s")
            line = process.stdout.readline()
            if not line:
                raise ApiError(_error_message(process.communicate()[1]))
            yield process, line.decode(errors="replace")

    @contextmanager
    def forwarded(self, namespace: str, pod: str, port: int) -> Iterator[int]:
        """Runs `kubectl port-forward` to a pod, and yields the local port on loopback."""
        target = [f"--namespace={namespace}", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
        seconds = LOGIN_SECONDS if self.uses_exec_plugin else _START_SECONDS
        with self.serving(["port-forward", *target], seconds) as (_, line):
            local = re.search(r"127\.0\.0\.1:(\d+)", line)
            if local is None:
                raise ApiError(line.strip())
            yield int(local[1])


def _error_message(stderr: bytes) -> str:
    """kubectl's error message, as one line."""
    lines = stderr.decode(errors="replace").strip().splitlines() or ["kubectl failed"]
    # An error may go on for several lines, and warnings may come before it.
    first = next((n for n, line in enumerate(lines) if line.lower().startswith("error")), -1)
    return " ".join(" ".join(lines[first:]).split()).removeprefix("error: ").rstrip(".")
