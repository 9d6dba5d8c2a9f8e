"""Input is worked on as UTF-8, and output goes back to the encoding that came in."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from postrender.errors import InputError

_CHUNK_BYTES = 1024 * 1024


class Encoding(NamedTuple):
    """A text encoding, and the byte-order mark that the input began with."""

    name: str = "utf-8"
    mark: bytes = b""

    def encode(self, utf8: bytes) -> bytes:
        """Converts UTF-8 to this encoding."""
        return utf8 if self.name == "utf-8" else utf8.decode().encode(self.name)


_WITH_BYTE_ORDER_MARK = (
    Encoding("utf-8", codecs.BOM_UTF8),
    Encoding("utf-32-le", codecs.BOM_UTF32_LE),
    Encoding("utf-32-be", codecs.BOM_UTF32_BE),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
)


def read_utf8(source: IO[bytes], file: str) -> tuple[Encoding, Iterator[bytes]]:
    """The input's encoding, by its byte-order mark, and its contents as chunks of UTF-8."""
    start = source.read(4)
    encoding = next(
        (known for known in _WITH_BYTE_ORDER_MARK if start.startswith(known.mark)), Encoding()
    )
    if not encoding.mark and start[:2].count(0) == 1:
        raise InputError(
            f"{file}: the first character has a zero byte, as in UTF-16 without a byte-order mark; "
            "save it as UTF-8"
        )
    chunks = chain([start[len(encoding.mark) :]], iter(partial(source.read, _CHUNK_BYTES), b""))
    return encoding, chunks if encoding.name == "utf-8" else _transcode(chunks, encoding.name, file)


def _transcode(chunks: Iterator[bytes], name: str, file: str) -> Iterator[bytes]:
    """The chunks converted to UTF-8 from the encoding called `name`."""
    try:
        for piece in codecs.iterdecode(chunks, name):
            yield piece.encode()
    except UnicodeError:
        raise InputError(f"{file}: the text is neither UTF-8 nor valid {name.upper()}") from None
