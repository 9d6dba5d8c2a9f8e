"""Holds the stream until the whole release is judged, on disk once it is large."""

import io
import os
from typing import IO

from postrender.errors import PostrenderError

_IN_MEMORY_BYTES = 8 * 1024 * 1024


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._size = 0

    def append(self, raw: bytes) -> int:
        offset = self._size
        self._size += len(raw)
        try:
            if self._size > _IN_MEMORY_BYTES and isinstance(self._file, io.BytesIO):
                raw = self._file.getvalue() + raw
                self._file = _private_file()
            self._file.seek(0, os.SEEK_END)
            write_all(self._file, raw)
        except OSError as error:
            raise PostrenderError(
                f"cannot write a temporary file: {error.strerror}; point TMPDIR at a folder with "
                "room"
            ) from None
        return offset

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def close(self) -> None:
        self._file.close()


def write_all(file: IO[bytes], raw: bytes) -> None:
    """An unbuffered file may take only a part, and report the full disk on the next write."""
    view = memoryview(raw)
    while view:
        view = view[file.write(view) :]


def _private_file() -> IO[bytes]:
    import tempfile

    # Naming the folder stops tempfile from falling back to the working directory with Secrets.
    return tempfile.TemporaryFile(buffering=0, dir=os.environ.get("TMPDIR") or "/tmp")
