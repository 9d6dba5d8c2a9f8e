"""Bounds on one document. etcd stores at most 1.5 MiB for an object, so real use is far below."""

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 200
MAX_ALIAS_NODES = 100_000
MAX_ALIAS_CHARACTERS = MAX_DOCUMENT_BYTES
