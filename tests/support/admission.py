"""A real TLS admission server on loopback."""

import json
import socket
import ssl
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import pki, spark


class AdmissionServer(ThreadingHTTPServer):
    """A webhook server that appends `mark` to the annotation `mutated-by` of objects.

    It mutates only the requests that `wants` accepts. Like Spark's mutation, this one is not
    idempotent: a second call appends the mark again. `reviewed` has the name in each request.
    """

    def __init__(self, certificate, key, *, port=0, mark="server", wants=lambda request: True):
        super().__init__(("127.0.0.1", port), _Handler)
        self.mark, self.wants = mark, wants
        self.reviewed = []
        self.present(certificate, key)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def present(self, certificate, key):
        """Serves this PEM certificate and key from the next connection on."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate + key)
            file.flush()
            context.load_cert_chain(file.name)
        self._context, self.certificate = context, certificate

    def finish_request(self, request, address):
        with self._context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)

    def handle_error(self, request, address):
        """Prints nothing, since many tests cause failed handshakes on purpose."""

    def stop(self):
        # A process that another thread is just starting holds the socket too, and so the port.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()


def _spark_pod_patch(pod):
    """The JSON patch that gives a Spark pod what `spark.application` asks for."""
    labels = pod["metadata"].get("labels", {})
    if "spark-role" not in labels:
        return []
    env = [*pod["spec"]["containers"][0].get("env", ()), spark.VARIABLE]
    patch = [{"op": "add", "path": "/spec/containers/0/env", "value": env}]
    if labels["spark-role"] == "driver":
        owners = [spark.owner(labels[spark.APPLICATION_LABEL])]
        patch.append({"op": "add", "path": "/metadata/ownerReferences", "value": owners})
    return patch


class _Handler(BaseHTTPRequestHandler):
    """Answers AdmissionReviews and ConversionReviews."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review["request"]
        response = {"uid": request["uid"]}
        if review["kind"] == "ConversionReview":
            version = {"apiVersion": request["desiredAPIVersion"]}
            converted = [each | version for each in request["objects"]]
            response |= {"convertedObjects": converted, "result": {"status": "Success"}}
        else:
            self.server.reviewed.append(request.get("name"))
            response |= {"allowed": True, **self._mutation(request)}
        body = json.dumps(
            {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def _mutation(self, request):
        """The patch fields of an admission response, or none if the server ignores the object."""
        if not self.server.wants(request):
            return {}
        before = request["object"]["metadata"].get("annotations", {}).get("mutated-by", "")
        annotations = {"mutated-by": f"{before} {self.server.mark}".strip()}
        patch = [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
        patch += _spark_pod_patch(request["object"])
        return {"patchType": "JSONPatch", "patch": pki.encoded(json.dumps(patch).encode())}

    def log_message(self, *_):
        pass
