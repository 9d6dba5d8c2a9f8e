"""Holds the stream until the whole release is judged, on disk once it is large."""

import os
from bisect import bisect_right
from typing import IO

from postrender import temporary
from postrender.errors import PostrenderError

_IN_MEMORY_BYTES = 8 * 1024 * 1024


class Spool:
    """An append-only store of bytes, which moves to a temporary file once it is large."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        # In memory the pieces stay apart, so that reading a whole one copies nothing.
        self._pieces: dict[int, bytes] = {}
        self._starts: list[int] = []
        self._size = 0

    def append(self, raw: bytes) -> int:
        """Stores a piece, and returns the offset at which to read it."""
        offset = self._size
        self._size += len(raw)
        self._pieces[offset] = raw
        self._starts.append(offset)
        if self._size > _IN_MEMORY_BYTES:
            self._spill()
        return offset

    def _spill(self) -> None:
        """Moves the pieces that are in memory to the end of the temporary file."""
        try:
            self._file = self._file or temporary.unnamed_file()
            self._file.seek(0, os.SEEK_END)
            for piece in self._pieces.values():
                write_all(self._file, piece)
        except OSError as error:
            raise PostrenderError(
                f"cannot write a temporary file: {error.strerror}; point TMPDIR at a folder with "
                "room"
            ) from None
        self._pieces, self._starts = {}, []

    def read(self, offset: int, size: int) -> bytes:
        """All or a part of one piece."""
        if self._file:
            self._file.seek(offset)
            return self._file.read(size)
        if offset in self._pieces:
            return self._pieces[offset][:size]
        start = self._starts[bisect_right(self._starts, offset) - 1]
        return self._pieces[start][offset - start : offset - start + size]

    def close(self) -> None:
        if self._file:
            self._file.close()


def write_all(file: IO[bytes], raw: bytes) -> None:
    """Writes every byte. An unbuffered file may take a part, and fail only on the next write."""
    view = memoryview(raw)
    while view:
        view = view[file.write(view) :]
