"""Reads a cluster through kubectl, so that every kind of login that the user has works."""

import json
import re
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from postrender.errors import HostError

_FIRST_CONTACT_SECONDS = 8
_READ_SECONDS = 120
_FORWARD_SECONDS = 10


class Unreadable(Exception):
    """One request failed. The rest of the examination goes on."""


class Kubectl:
    def __init__(self, context: str | None, kubeconfig: str | None) -> None:
        flags = {"--context": context, "--kubeconfig": kubeconfig}
        self._command = ["kubectl", *(f"{flag}={value}" for flag, value in flags.items() if value)]

    def _run(self, arguments: list[str], seconds: int) -> str:
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Unreadable(f"no answer within {seconds} s") from None
        except OSError as error:
            raise HostError(f"cannot run kubectl: {error.strerror}") from None
        if done.returncode:
            raise Unreadable(_cause(done.stderr))
        return done.stdout.decode(errors="replace")

    def require_contact(self) -> None:
        try:
            self._run(["get", "--raw=/version"], _FIRST_CONTACT_SECONDS)
        except Unreadable as error:
            if "forbidden" not in str(error).lower():
                raise HostError(f"cannot reach the cluster: {error}") from None

    def get(self, resource: str, namespace: str = "", name: str = "") -> list[dict[str, Any]]:
        """An object that is named but does not exist gives an empty list."""
        scope = f"--namespace={namespace}" if namespace else "--all-namespaces"
        one = ["--ignore-not-found", "--", name] if name else []
        answer = self._run(["get", resource, scope, "--output=json", *one], _READ_SECONDS)
        content = json.loads(answer) if answer.strip() else {"items": []}
        return list(content.get("items", [content]))

    @contextmanager
    def forwarded(self, namespace: str, pod: str, port: int) -> Iterator[int]:
        """A port on loopback that leads to the pod."""
        command = [
            *self._command,
            "port-forward",
            f"--namespace={namespace}",
            "--address=127.0.0.1",
            f"pod/{pod}",
            f":{port}",
        ]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            try:
                assert process.stdout is not None
                if not select.select([process.stdout], [], [], _FORWARD_SECONDS)[0]:
                    raise Unreadable(f"no port-forward within {_FORWARD_SECONDS} s")
                local = re.search(rb"127\.0\.0\.1:(\d+)", process.stdout.readline())
                if local is None:
                    process.terminate()
                    raise Unreadable(_cause(process.communicate()[1]))
                yield int(local[1])
            finally:
                process.kill()


def _cause(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").strip().splitlines() or ["kubectl failed"]
    return lines[-1].removeprefix("error: ").rstrip(".")
