"""The client repeats a request that the API server could not serve just then."""

import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from postrender.cluster import connection
from postrender.cluster.kubectl import Kubectl


@pytest.fixture
def answering(tmp_path_factory, monkeypatch):
    """Makes a client whose server gives these answers in turn, and returns it with its pauses.

    An answer is a status, or "STATUS+SECONDS" to add a Retry-After header.
    """
    pauses, servers = [], []
    monkeypatch.setattr(connection.time, "sleep", pauses.append)

    def make(answers):
        left = list(answers)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, _, seconds = left.pop(0).partition("+")
                self.send_response(int(status))
                if seconds:
                    self.send_header("Retry-After", seconds)
                self.end_headers()

            do_POST = do_GET

            def log_message(self, *_):
                pass

        address = str(tmp_path_factory.mktemp("s") / "api")
        servers.append(socketserver.UnixStreamServer(address, Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return connection.Connection(Kubectl(), address), pauses

    yield make
    for server in servers:
        server.shutdown()
        server.server_close()


REQUESTS = {
    "read": lambda client: client.read("/"),
    "probe": lambda client: client.probe("/", 5),
    "dry run": lambda client: client.dry_run("POST", "/", {}),
}


@pytest.mark.parametrize(
    ("request_", "answers", "status", "expected_pauses"),
    [
        ("read", "429+2 503+1 200", 200, [2, 1]),
        ("read", "429 500 200", 200, [0.25, 0.5]),
        ("read", "502 502 502 502 200", 502, [0.25, 0.5, 1]),
        ("read", "429+1 " * 12, 429, [1] * 10),
        ("read", "429+600 200", 429, []),
        ("read", "403+1 200", 403, []),
        ("dry run", "429+1 201", 201, [1]),
        # These are the probe's result: a webhook or an aggregated server has failed.
        ("dry run", "500 201", 500, []),
        ("probe", "503 200", 503, []),
    ],
)
def test_a_transient_failure_is_retried_unless_it_is_a_probes_result(
    answering, request_, answers, status, expected_pauses
):
    client, pauses = answering(answers.split())
    assert REQUESTS[request_](client).status == status
    assert pauses == expected_pauses
