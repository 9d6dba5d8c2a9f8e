"""Runs kubectl, so that every kind of login that the user has works."""

import json
import os
import re
import select
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from postrender.errors import HostError
from postrender.kube.resource import Resource

# Long enough for a person to log in through a browser.
LOGIN_SECONDS = 300
_START_SECONDS = 30


class Unreadable(Exception):
    """One request failed. The rest of the examination goes on."""


def target_of(resource: Resource) -> str:
    return f"{resource.kind.lower()}/{resource.name}"


class Kubectl:
    """`flags` are further global flags, and `environment` adds to this process's variables."""

    def __init__(
        self,
        context: str | None = None,
        kubeconfig: str | None = None,
        *,
        flags: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        named = {"--context": context, "--kubeconfig": kubeconfig}
        self.flags = [*(f"{flag}={value}" for flag, value in named.items() if value), *flags]
        self._environment = {**os.environ, **(environment or {})}

    @contextmanager
    def _process(
        self, arguments: Sequence[str], stdin: int | None
    ) -> Iterator["subprocess.Popen[bytes]"]:
        try:
            process = subprocess.Popen(
                ["kubectl", *self.flags, *arguments],
                env=self._environment,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise HostError(f"cannot run kubectl: {error.strerror}") from None
        with process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, arguments: Sequence[str], stdin: str | bytes | None = None) -> str:
        """What kubectl prints. A failure is `Unreadable`, and a missing kubectl a `HostError`."""
        given = stdin.encode() if isinstance(stdin, str) else stdin
        with self._process(arguments, subprocess.PIPE) as process:
            try:
                out, errors = process.communicate(given, LOGIN_SECONDS)
            except subprocess.TimeoutExpired:
                raise Unreadable(f"no answer within {LOGIN_SECONDS} s") from None
        if process.returncode:
            raise Unreadable(_cause(errors))
        return out.decode(errors="replace")

    def get(
        self, resource: str, namespace: str = "", name: str = "", *, managed_fields: bool = False
    ) -> list[dict[str, Any]]:
        """An object that is named but does not exist gives an empty list."""
        arguments = ["get", resource, "--output=json", f"--show-managed-fields={managed_fields}"]
        if namespace:
            arguments.append(f"--namespace={namespace}")
        elif not name:
            arguments.append("--all-namespaces")
        answer = self.run([*arguments, "--ignore-not-found", "--", name] if name else arguments)
        content = json.loads(answer) if answer.strip() else {"items": []}
        return list(content.get("items", [content]))

    @cached_property
    def logs_in(self) -> bool:
        """Whether a program fetches the credentials, which may have to wait for a person."""
        path = "{.users[0].user.exec.command}"
        return bool(self.run(["config", "view", "--minify", f"--output=jsonpath={path}"]))

    @contextmanager
    def serving(
        self, arguments: Sequence[str], seconds: int = _START_SECONDS
    ) -> Iterator[tuple["subprocess.Popen[bytes]", str]]:
        """A command that keeps running, with the line that it prints when it is ready."""
        # It keeps our standard input, on which a login may ask for a password.
        with self._process(arguments, None) as process:
            assert process.stdout is not None
            if not select.select([process.stdout], [], [], seconds)[0]:
                raise Unreadable(f"kubectl {arguments[0]} did not start within {seconds} s")
            line = process.stdout.readline()
            if not line:
                raise Unreadable(_cause(process.communicate()[1]))
            yield process, line.decode(errors="replace")

    @contextmanager
    def forwarded(self, namespace: str, pod: str, port: int) -> Iterator[int]:
        """A port on loopback that leads to the pod."""
        place = [f"--namespace={namespace}", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
        seconds = LOGIN_SECONDS if self.logs_in else _START_SECONDS
        with self.serving(["port-forward", *place], seconds) as (_, line):
            local = re.search(r"127\.0\.0\.1:(\d+)", line)
            if local is None:
                raise Unreadable(line.strip())
            yield int(local[1])


def _cause(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").strip().splitlines() or ["kubectl failed"]
    # An error may go on for several lines, and warnings may come before it.
    first = next((n for n, line in enumerate(lines) if line.lower().startswith("error")), -1)
    return " ".join(" ".join(lines[first:]).split()).removeprefix("error: ").rstrip(".")
