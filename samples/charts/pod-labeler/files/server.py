"""A mutating admission webhook that gives each new pod the label `labeled-by`.

Like many servers, it reads its certificate once, as it starts.
"""

import base64
import json
import os
import signal
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def review(request, label):
    """The response to an AdmissionReview's request. It adds the label, unless that is None."""
    response = {"uid": request["uid"], "allowed": True}
    if label is not None:
        labels = request["object"]["metadata"].get("labels", {})
        patch = [{"op": "add", "path": "/metadata/labels", "value": labels | {"labeled-by": label}}]
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
    return response


class ReviewHandler(BaseHTTPRequestHandler):
    """Answers one call and closes the connection, so that a bad certificate shows at once."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = asked.pop("request")
        response = self.server.respond(request)
        body = json.dumps(asked | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class WebhookServer(ThreadingHTTPServer):
    """Serves HTTPS. `label_for` takes a request, and returns the label's value or None."""

    request_queue_size = 128

    def __init__(self, port, certificate_file, key_file, label_for):
        self.label_for = label_for
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate_file, key_file)
        super().__init__(("", port), ReviewHandler)

    def respond(self, request):
        return review(request, self.label_for(request))

    def finish_request(self, request, client_address):
        # This runs in the connection's thread, where a slow handshake holds up no other.
        try:
            with self.tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)
        except OSError as error:
            print(f"Connection from {client_address[0]} failed: {error}", file=sys.stderr)


if __name__ == "__main__":
    # A container's first process ignores the signals that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    time.sleep(float(os.environ["START_DELAY"]))
    label = os.environ["LABEL"]
    WebhookServer(8443, "/tls/tls.crt", "/tls/tls.key", lambda _: label).serve_forever()
