"""Requests to the API server, through one `kubectl proxy` on a socket that only this user can open.

One process means one login. It also keeps one connection open, so where a cluster has several API
servers, the one that takes a probe is normally the one whose counters are read.
"""

import json
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, NamedTuple, NoReturn
from urllib.parse import quote, urlencode

from postrender import temporary
from postrender.cluster.kubectl import LOGIN_SECONDS, ApiError, Kubectl
from postrender.errors import HostError

Object = dict[str, Any]

_FIRST_CONTACT_SECONDS = 8
# As long as Helm waits for its own first answer, so that a deploy does not go on without ours.
HELMS_PATIENCE_SECONDS = 32
_READ_SECONDS = 120
# client-go's bound on the retries that a server asks for with Retry-After.
_MAX_RETRIES = 10
_MAX_RETRY_SECONDS = 30
# For a failed read that names no time, as when a load balancer loses one API server.
_BACKOFF_SECONDS = (0.25, 0.5, 1.0)
_PAGE_SIZE = 500
_SOCKET_PATH_BYTES = 103
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_LOG_LINE = re.compile(rb"(?m)^([EWI]\d{4}|\d{4}/\d\d/\d\d) \d\d:\d\d:.*\n?")


class Forbidden(ApiError):
    """The user lacks a permission."""


class _Timeout(ApiError):
    """The API server did not respond in time."""

    pass


class ApiResource(NamedTuple):
    """The objects of one kind, as the API addresses them."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        """The URL path of one object, or without a name of the list of them."""
        scope = ["namespaces", namespace] if namespace and self.namespaced else []
        steps = [quote(step, safe="") for step in (*scope, self.plural, name) if step]
        return "/".join(["/apis" if self.group else "/api", self.api_version, *steps])


class Response(NamedTuple):
    """The API server's response. `retry_after` is the wait that it asks for, in seconds."""

    status: int
    body: bytes
    retry_after: int | None = None

    @property
    def may_be_transient(self) -> bool:
        """Whether the status is 429 or 5xx, so that a retry may succeed."""
        return (
            self.status == HTTPStatus.TOO_MANY_REQUESTS
            or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        )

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
    def error(self) -> ApiError:
        """The exception for a failed request: `Forbidden` if RBAC denied it, else `ApiError`.

        Admission plugins also answer 403, so only the message tells the two apart.
        """
        lacks_permission = self.status == HTTPStatus.FORBIDDEN and '" cannot ' in self.message
        return (Forbidden if lacks_permission else ApiError)(self.message)

    def content(self) -> bytes:
        """The body. Raises an `ApiError` if the request failed."""
        if not self.succeeded:
            raise self.error
        return self.body

    def parsed(self) -> Object:
        """The body as a JSON object. Raises an `ApiError` if the request failed."""
        try:
            return dict(json.loads(self.content()))
        except (ValueError, TypeError):
            raise ApiError("the answer is not from a Kubernetes API server") from None


def one_line(text: str) -> str:
    """Shortens a server's text to one printable line, since it may hold terminal escapes."""
    words = "".join(c if c.isprintable() else " " for c in text[:600]).split()
    return " ".join(words).rstrip(".")


class Connection:
    """A client of the API server. `start_proxy` starts `kubectl proxy` unless it is running."""

    def __init__(
        self, kubectl: Kubectl, address: str, start_proxy: Callable[[], None] = lambda: None
    ) -> None:
        self.kubectl = kubectl
        self._address = address
        self._start_proxy = start_proxy
        self.version: tuple[int, int] | None = None

    @contextmanager
    def _request(
        self, method: str, path: str, content: Object | None, accept: str, seconds: int
    ) -> Iterator[tuple[HTTPResponse, socket.socket]]:
        """Opens one HTTP request to the proxy, and yields its response and its socket."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": accept, "Content-Type": content_type}
        if self.kubectl.token:
            headers["Authorization"] = f"Bearer {self.kubectl.token}"
        body = None if content is None else json.dumps(content)
        self._start_proxy()
        try:
            with closing(HTTPConnection("localhost")) as http:
                http.sock = opened = socket.socket(socket.AF_UNIX)
                opened.settimeout(seconds)
                opened.connect(self._address)
                http.request(method, path, body, headers)
                yield http.getresponse(), opened
        except TimeoutError:
            raise _Timeout(f"no answer within {seconds} s") from None
        except (OSError, HTTPException) as error:
            raise ApiError(f"kubectl proxy failed: {error}") from None

    def _send(
        self,
        method: str,
        path: str,
        content: Object | None = None,
        *,
        accept: str = "application/json",
        seconds: int = _READ_SECONDS,
        is_probe: bool = False,
    ) -> Response:
        """Sends one request, and repeats it after a 429 or a 5xx with Retry-After, like client-go.

        A GET is repeated without that header too, unless it `is_probe`: its failure is the result.
        """
        backoff = iter(_BACKOFF_SECONDS if method == "GET" and not is_probe else ())
        deadline = time.monotonic() + _MAX_RETRY_SECONDS
        for retries_left in range(_MAX_RETRIES, -1, -1):
            with self._request(method, path, content, accept, seconds) as (http_response, _):
                retry_header = http_response.getheader("Retry-After", "")
                retry_after = int(retry_header) if retry_header.isdecimal() else None
                response = Response(http_response.status, http_response.read(), retry_after)
            if not (response.may_be_transient and retries_left):
                break
            pause = next(backoff, None) if retry_after is None else retry_after
            if pause is None or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        return response

    def watch(
        self, collection: ApiResource, namespace: str, name: str, stop: threading.Event
    ) -> Iterator[Object]:
        """Yields an object now and after each change, until `stop` is set or the watch ends."""
        query = urlencode({"watch": "true", "fieldSelector": f"metadata.name={name}"})
        path = f"{collection.path(namespace)}?{query}"
        with self._request("GET", path, None, "application/json", _READ_SECONDS) as opened:
            response, stream = opened
            if response.status != HTTPStatus.OK:
                raise Response(response.status, response.read()).error

            def hang_up() -> None:
                stop.wait()
                with suppress(OSError):
                    stream.shutdown(socket.SHUT_RDWR)

            threading.Thread(target=hang_up, daemon=True).start()
            while (line := response.readline()).endswith(b"\n"):
                event = Response(HTTPStatus.OK, line).parsed()
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]

    def dry_run(self, method: str, path: str, content: Object) -> Response:
        """Sends a write as a server-side dry run, which runs admission and stores nothing."""
        return self._send(method, f"{path}?dryRun=All&fieldManager=postrender", content)

    def write(self, method: str, path: str, content: Object) -> Response:
        """Changes the cluster. Only `deploy.applier` calls this. A PATCH is a merge patch."""
        return self._send(method, f"{path}?fieldManager=postrender", content)

    def allows(self, verb: str, collection: ApiResource, name: str) -> bool:
        """Whether RBAC lets the user do `verb` to an object. Asking stores nothing.

        The question names no namespace, so for a namespaced kind it is about all of them.
        """
        attributes = {"verb": verb, "group": collection.group, "resource": collection.plural}
        review = {"spec": {"resourceAttributes": {**attributes, "name": name}}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self._send("POST", path, review).parsed()["status"]["allowed"])

    def read(
        self, path: str, *, accept: str = "application/json", seconds: int = _READ_SECONDS
    ) -> Response:
        """Sends a GET, and retries it after a transient failure."""
        return self._send("GET", path, accept=accept, seconds=seconds)

    def probe(self, path: str, seconds: int) -> Response:
        """Sends a GET for a server behind the API server. A 5xx without Retry-After is a result."""
        return self._send("GET", path, seconds=seconds, is_probe=True)

    def get(self, collection: ApiResource, namespace: str, name: str) -> Object | None:
        """One object, or None if it does not exist."""
        response = self.read(collection.path(namespace, name))
        return None if response.status == HTTPStatus.NOT_FOUND else response.parsed()

    def each(
        self,
        collection: ApiResource,
        namespace: str = "",
        *,
        labels: str = "",
        only_metadata: bool = False,
    ) -> Iterator[Object]:
        """Lists the objects of a kind, page by page. A kind that the cluster lacks has none.

        An empty `namespace` means all namespaces. `labels` is a label selector.
        """
        query = {"limit": _PAGE_SIZE, "labelSelector": labels}
        accept = _ONLY_METADATA if only_metadata else "application/json"
        while True:
            path = f"{collection.path(namespace)}?{urlencode(query)}"
            response = self.read(path, accept=accept)
            if response.status == HTTPStatus.NOT_FOUND:
                return
            page = response.parsed()
            for item in page.get("items") or ():
                yield {**item, "apiVersion": collection.api_version, "kind": collection.kind}
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return


@contextmanager
def connect(kubectl: Kubectl, seconds: int = _FIRST_CONTACT_SECONDS) -> Iterator[Connection]:
    """Starts the proxy, and waits `seconds` for the API server's first answer.

    Raises an `ApiError` when the cluster cannot be reached, or does not accept the login.
    """
    with ExitStack() as stack:
        try:
            address = str(stack.enter_context(temporary.folder()) / "api")
        except HostError as error:
            raise ApiError(str(error)) from None
        if len(os.fsencode(address)) > _SOCKET_PATH_BYTES:
            raise ApiError("TMPDIR is too long to hold kubectl's socket; set a shorter one")
        arguments = ["proxy", f"--unix-socket={address}", "--append-server-path"]
        proxy: subprocess.Popen[bytes] | None = None
        starting = threading.Lock()

        def start_proxy() -> None:
            # Ctrl-C ends the proxy too, and a deploy may still have a write to take back.
            nonlocal proxy
            with starting:
                if proxy is None or proxy.poll() is not None:
                    proxy, _ = stack.enter_context(kubectl.serving(arguments))
                    assert proxy.stderr is not None
                    stderr_fd = os.dup(proxy.stderr.fileno())
                    threading.Thread(
                        target=_relay_login_prompts, args=(stderr_fd,), daemon=True
                    ).start()

        connection = Connection(kubectl, address, start_proxy)
        _read_version(connection, seconds)
        yield connection


def _read_version(connection: Connection, seconds: int) -> None:
    """Makes the first request, and sets `connection.version` if the user may read it.

    After a timeout it waits longer if a credential plugin may be waiting for a person.
    """
    try:
        response = connection.read("/version", seconds=seconds)
    except _Timeout:
        if not connection.kubectl.uses_exec_plugin:
            raise
        response = connection.read("/version", seconds=LOGIN_SECONDS)
    if response.status != HTTPStatus.FORBIDDEN:
        found = re.match(r"v(\d+)\.(\d+)", response.parsed().get("gitVersion", ""))
        connection.version = (int(found[1]), int(found[2])) if found else None


def _relay_login_prompts(stderr_fd: int) -> None:
    """Copies the proxy's stderr to ours, since a login may print an address to visit.

    kubectl's log lines are left out: they only repeat the errors in its responses.
    """
    with open(stderr_fd, "rb", buffering=0) as pipe:
        while output := pipe.read(65536):
            with suppress(OSError):
                os.write(2, _LOG_LINE.sub(b"", output))


class Unreachable(Connection):
    """A stand-in for a connection that could not be made. Every request raises the cause."""

    def __init__(self, kubectl: Kubectl, cause: Exception) -> None:
        super().__init__(kubectl, "")
        self._cause = str(cause)

    def _request(self, *arguments: Any) -> NoReturn:
        raise ApiError(self._cause)


@contextmanager
def connect_if_possible(kubectl: Kubectl) -> Iterator[Connection]:
    """Connects like `connect`, but yields an `Unreachable` instead of raising."""
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(connect(kubectl, HELMS_PATIENCE_SECONDS))
        except (ApiError, HostError) as error:
            connection = Unreachable(kubectl, error)
        yield connection
