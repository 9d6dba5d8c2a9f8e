"""Bounds on one document or item. etcd stores 1.5 MiB, but a List in JSON holds a whole release."""

MAX_DOCUMENT_BYTES = 32 * 1024 * 1024
MAX_LINES_AND_COMMAS = 1_000_000
MAX_DEPTH = 200
MAX_ALIAS_NODES = 100_000
MAX_ALIAS_CHARACTERS = MAX_DOCUMENT_BYTES
