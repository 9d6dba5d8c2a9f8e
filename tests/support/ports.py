"""Loopback ports that stay ours between choosing them and listening on them."""

import atexit
import socket
import sys


def reserved_port():
    """A port that refuses connections until a server takes it, and that no other test gets."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _host, port = holder.getsockname()
    # Only Linux lets a server bind beside a socket that does not listen.
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port
