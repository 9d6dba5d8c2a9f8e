"""What a node expects around it: an image registry, and DNS for Services.

Both listen where node.sh tells the node to look, so they must run in the cluster's network.
"""

import shutil
import socket
import struct
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingUDPServer

from tests.e2e.node.images import MANIFEST, digest_of

REGISTRY = ("127.0.0.1", 5000)
DNS = ("10.88.0.1", 53)


class Registry(BaseHTTPRequestHandler):
    """Serves the pulls of a container runtime from `server.images`."""

    def do_HEAD(self):
        *_, name, kind, reference = self.path.partition("?")[0].split("/")
        path = self.server.images.find(name, reference)
        if path is None:
            self.send_error(404)
            return None
        self.send_response(200)
        self.send_header("Content-Length", str(path.stat().st_size))
        if kind == "manifests":
            self.send_header("Content-Type", MANIFEST)
            self.send_header("Docker-Content-Digest", digest_of(path.read_bytes()))
        self.end_headers()
        return path

    def do_GET(self):
        if path := self.do_HEAD():
            with path.open("rb") as blob:
                shutil.copyfileobj(blob, self.wfile)

    def log_message(self, *_):
        pass


class Dns(BaseRequestHandler):
    """Answers NAME.NAMESPACE.svc.cluster.local with that Service's ClusterIP (RFC 1035)."""

    HEADER_SIZE, TYPE_A, CLASS_IN, TTL = 12, 1, 1, 5
    FOUND, NO_SUCH_NAME = 0x8580, 0x8583
    POINTER_TO_QUESTION = 0xC00C

    def handle(self):
        query, channel = self.request
        labels, position = [], self.HEADER_SIZE
        while size := query[position]:
            labels.append(query[position + 1 : position + 1 + size].decode().lower())
            position += size + 1
        (query_id,) = struct.unpack_from("!H", query)
        (record_type,) = struct.unpack_from("!H", query, position + 1)
        question = query[self.HEADER_SIZE : position + 5]

        address, answers = self.cluster_ip(labels), []
        if address and record_type == self.TYPE_A:
            fields = (self.POINTER_TO_QUESTION, self.TYPE_A, self.CLASS_IN, self.TTL, 4)
            answers.append(struct.pack("!HHHIH", *fields) + socket.inet_aton(address))
        flags = self.FOUND if address else self.NO_SUCH_NAME
        header = struct.pack("!6H", query_id, flags, 1, len(answers), 0, 0)
        channel.sendto(header + question + b"".join(answers), self.client_address)

    def cluster_ip(self, labels):
        match labels:
            case [name, namespace, "svc", "cluster", "local"]:
                service = self.server.api.get(f"/api/v1/namespaces/{namespace}/services/{name}")
                if service and service["spec"].get("clusterIP", "None") != "None":
                    return service["spec"]["clusterIP"]
        return None


@contextmanager
def serving(images, api):
    with ExitStack() as stack:
        registry = stack.enter_context(ThreadingHTTPServer(REGISTRY, Registry))
        dns = stack.enter_context(ThreadingUDPServer(DNS, Dns))
        registry.images, dns.api = images, api
        for server in (registry, dns):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield
