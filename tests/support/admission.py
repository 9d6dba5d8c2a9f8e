"""A real TLS admission server on loopback."""

import json
import socket
import ssl
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import pki


class AdmissionServer(ThreadingHTTPServer):
    """Adds the annotation `mutated-by` to each object that `wants` accepts."""

    def __init__(self, certificate, key, *, port=0, mark="server", wants=lambda request: True):
        super().__init__(("127.0.0.1", port), _Handler)
        self.mark, self.wants = mark, wants
        self.reviewed = []
        self.present(certificate, key)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def present(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate + key)
            file.flush()
            context.load_cert_chain(file.name)
        self._context = context

    def finish_request(self, request, address):
        with self._context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)

    def handle_error(self, request, address):
        """Failed handshakes are what many tests are about."""

    def stop(self):
        self.shutdown()
        # A process that another thread is just starting holds the socket too, and so the port.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.reviewed.append(review["request"].get("name"))
        response = {"uid": review["request"]["uid"], "allowed": True}
        if self.server.wants(review["request"]):
            patch = [
                {
                    "op": "add",
                    "path": "/metadata/annotations",
                    "value": {"mutated-by": self.server.mark},
                }
            ]
            response |= {"patchType": "JSONPatch", "patch": pki.encoded(json.dumps(patch).encode())}
        body = json.dumps(
            {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
