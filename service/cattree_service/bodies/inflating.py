"""Decompressing a body as it arrives."""

import zlib
from collections.abc import Iterator

from cattree_service.problems import Problem

GZIP_MARK = b"\x1f\x8b\x08"
_PIECE = 2**18
# HTTP's deflate is the zlib format.
_WINDOW_BITS = {
    "gzip": 16 + zlib.MAX_WBITS,
    "x-gzip": 16 + zlib.MAX_WBITS,
    "deflate": zlib.MAX_WBITS,
}


class Inflater:
    """Gives pieces of a bounded size, however well the input was compressed."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._member = zlib.decompressobj(_WINDOW_BITS[encoding])

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        while chunk:
            if self._member.eof:  # Gzip files may be joined end to end.
                self._member = zlib.decompressobj(_WINDOW_BITS[self._encoding])
            try:
                yield self._member.decompress(chunk, _PIECE)
            except zlib.error as error:
                raise self._invalid(str(error)) from None
            chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail

    def finish(self) -> None:
        if not self._member.eof:
            raise self._invalid("it ends too early")

    def _invalid(self, reason: str) -> Problem:
        detail = f"By its Content-Encoding or its first bytes the body is {self._encoding}"
        return Problem("invalid_encoding", f"{detail}, but it cannot be read so: {reason}.")


def inflater_for(content_encoding: bytes) -> Inflater | None:
    encoding = content_encoding.decode("latin-1")
    if encoding == "identity":
        return None
    if encoding not in _WINDOW_BITS:
        detail = "Content-Encoding must be gzip or deflate, or left out."
        raise Problem("unsupported_media_type", detail)
    return Inflater(encoding)
