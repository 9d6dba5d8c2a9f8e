"""Requests to the API server, through one `kubectl proxy` on a socket that only this user can open.

One process means one login. It also keeps one connection open, so where a cluster has several API
servers, the one that takes a probe is normally the one whose counters are read.
"""

import json
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from postrender.cluster.kubectl import LOGIN_SECONDS, Kubectl, Unreadable
from postrender.errors import HostError

Object = dict[str, Any]

_FIRST_CONTACT_SECONDS = 8
_READ_SECONDS = 120
_PAGE = 500
_SOCKET_PATH_BYTES = 103
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_LOG_LINE = re.compile(rb"(?m)^([EWI]\d{4}|\d{4}/\d\d/\d\d) \d\d:\d\d:.*\n?")


class Forbidden(Unreadable):
    """The user lacks a permission."""


class _Silence(Unreadable):
    pass


class Collection(NamedTuple):
    """The objects of one kind, as the API addresses them."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = ["namespaces", namespace] if namespace and self.namespaced else []
        steps = [quote(step, safe="") for step in (*scope, self.plural, name) if step]
        return "/".join(["/apis" if self.group else "/api", self.api_version, *steps])


class Answer(NamedTuple):
    status: int
    body: bytes

    @property
    def succeeded(self) -> bool:
        return self.status < HTTPStatus.MULTIPLE_CHOICES

    @property
    def message(self) -> str:
        """The reason for a failure, as one line that is safe to print."""
        text = self.body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            text = str(json.loads(text)["message"])
        return one_line(text) or f"status {self.status}"

    @property
    def error(self) -> Unreadable:
        """Admission plugins use the same status as a lack of permission, but other words."""
        lacks_permission = self.status == HTTPStatus.FORBIDDEN and '" cannot ' in self.message
        return (Forbidden if lacks_permission else Unreadable)(self.message)

    def content(self) -> bytes:
        if not self.succeeded:
            raise self.error
        return self.body

    def parsed(self) -> Object:
        try:
            return dict(json.loads(self.content()))
        except (ValueError, TypeError):
            raise Unreadable("the answer is not from a Kubernetes API server") from None


def one_line(text: str) -> str:
    """Text from a server may hold anything, terminal commands too."""
    words = "".join(c if c.isprintable() else " " for c in text[:600]).split()
    return " ".join(words).rstrip(".")


class Connection:
    def __init__(self, kubectl: Kubectl, address: str) -> None:
        self.kubectl = kubectl
        self._address = address
        self.version: tuple[int, int] | None = None

    def _send(
        self,
        method: str,
        path: str,
        content: Object | None = None,
        *,
        accept: str = "application/json",
        seconds: int = _READ_SECONDS,
    ) -> Answer:
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": accept, "Content-Type": form}
        if self.kubectl.token:
            headers["Authorization"] = f"Bearer {self.kubectl.token}"
        body = None if content is None else json.dumps(content)
        try:
            with closing(HTTPConnection("localhost")) as http:
                http.sock = socket.socket(socket.AF_UNIX)
                http.sock.settimeout(seconds)
                http.sock.connect(self._address)
                http.request(method, path, body, headers)
                response = http.getresponse()
                return Answer(response.status, response.read())
        except TimeoutError:
            raise _Silence(f"no answer within {seconds} s") from None
        except (OSError, HTTPException) as error:
            raise Unreadable(f"kubectl proxy failed: {error}") from None

    def dry_run(self, method: str, path: str, content: Object) -> Answer:
        return self._send(method, f"{path}?dryRun=All&fieldManager=postrender", content)

    def write(self, method: str, path: str, content: Object) -> Answer:
        """Only `deploy.carrying` calls this. A PATCH is a merge patch."""
        return self._send(method, f"{path}?fieldManager=postrender", content)

    def allows(self, verb: str, collection: Collection, name: str) -> bool:
        """Whether the user may do that to an object. The question itself stores nothing."""
        asked = {"verb": verb, "group": collection.group, "resource": collection.plural}
        review = {"spec": {"resourceAttributes": {**asked, "name": name}}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self._send("POST", path, review).parsed()["status"]["allowed"])

    def read(
        self, path: str, *, accept: str = "application/json", seconds: int = _READ_SECONDS
    ) -> Answer:
        return self._send("GET", path, accept=accept, seconds=seconds)

    def get(self, collection: Collection, namespace: str, name: str) -> Object | None:
        answer = self.read(collection.path(namespace, name))
        return None if answer.status == HTTPStatus.NOT_FOUND else answer.parsed()

    def each(
        self,
        collection: Collection,
        namespace: str = "",
        *,
        labels: str = "",
        only_metadata: bool = False,
    ) -> Iterator[Object]:
        """Nothing for a kind that the cluster does not have."""
        query = {"limit": _PAGE, "labelSelector": labels}
        accept = _ONLY_METADATA if only_metadata else "application/json"
        while True:
            path = f"{collection.path(namespace)}?{urlencode(query)}"
            answer = self.read(path, accept=accept)
            if answer.status == HTTPStatus.NOT_FOUND:
                return
            page = answer.parsed()
            for item in page.get("items") or ():
                yield {**item, "apiVersion": collection.api_version, "kind": collection.kind}
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return


@contextmanager
def connect(kubectl: Kubectl) -> Iterator[Connection]:
    """Raises `Unreadable` when the cluster cannot be reached, or does not accept the login."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(TemporaryDirectory(prefix="postrender-"))
        except OSError as error:
            raise Unreadable(f"no temporary folder: {error.strerror}") from None
        address = os.path.join(folder, "api")
        if len(os.fsencode(address)) > _SOCKET_PATH_BYTES:
            raise Unreadable("TMPDIR is too long to hold kubectl's socket; set a shorter one")
        arguments = ["proxy", f"--unix-socket={address}", "--append-server-path"]
        process, _ = stack.enter_context(kubectl.serving(arguments))
        assert process.stderr is not None
        errors = os.dup(process.stderr.fileno())
        threading.Thread(target=_show_login, args=(errors,), daemon=True).start()
        connection = Connection(kubectl, address)
        _greet(connection)
        yield connection


def _greet(connection: Connection) -> None:
    try:
        answer = connection.read("/version", seconds=_FIRST_CONTACT_SECONDS)
    except _Silence:
        if not connection.kubectl.logs_in:
            raise
        answer = connection.read("/version", seconds=LOGIN_SECONDS)
    if answer.status != HTTPStatus.FORBIDDEN:
        found = re.match(r"v(\d+)\.(\d+)", answer.parsed().get("gitVersion", ""))
        connection.version = (int(found[1]), int(found[2])) if found else None


def _show_login(errors: int) -> None:
    """A login may print an address to visit. kubectl's own log only repeats what it answers."""
    with open(errors, "rb", buffering=0) as pipe:
        while said := pipe.read(65536):
            with suppress(OSError):
                os.write(2, _LOG_LINE.sub(b"", said))


class Unreachable(Connection):
    """Stands where no connection could be made. Every request fails for the same reason."""

    def __init__(self, kubectl: Kubectl, cause: Exception) -> None:
        super().__init__(kubectl, "")
        self._cause = str(cause)

    def _send(self, *arguments: Any, **options: Any) -> Answer:
        raise Unreadable(self._cause)


@contextmanager
def connect_if_possible(kubectl: Kubectl) -> Iterator[Connection]:
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(connect(kubectl))
        except (Unreadable, HostError) as error:
            connection = Unreachable(kubectl, error)
        yield connection
