"""Receiving request bodies: gunzipped, within their limits, and never too many at once."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from pathlib import Path

import anyio.to_thread
from starlette.types import Message, Receive, Scope

from cattree_service.problems import Problem
from cattree_service.settings import MIB, Settings

# A body up to this size is parsed on the event loop, and is not counted as in flight.
SMALL_BODY = MIB
_INFLATED_PIECE = MIB // 4
_LONGEST_SILENCE = 60
_GZIP = 16 + zlib.MAX_WBITS


class Bodies:
    """The large bodies that one API process holds."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bytes_in_flight = 0

    def open(self, scope: Scope, receive: Receive, limit: str = "max_request_bytes") -> "Body":
        """A request's body, within the setting named `limit`. Use it in a `with` block."""
        return Body(self, scope, receive, limit)


class Body:
    """It counts as in flight until its block ends, since what is parsed from it lives as long."""

    __slots__ = ("_bodies", "_encoding", "_held", "_length", "_limit", "_receive")

    def __init__(self, bodies: Bodies, scope: Scope, receive: Receive, limit: str) -> None:
        self._bodies = bodies
        self._receive = receive
        self._limit = limit
        self._held = 0
        self._length: int | None = None
        self._encoding = b"identity"
        for name, value in scope["headers"]:
            if name == b"content-length":
                self._length = int(value)
            elif name == b"content-encoding":
                self._encoding = value.strip().lower() or self._encoding

    def __enter__(self) -> "Body":
        return self

    def __exit__(self, *exception: object) -> None:
        self._bodies.bytes_in_flight -= self._held

    async def read(self) -> bytes:
        length = self._length
        if length is not None and length <= SMALL_BODY and self._encoding == b"identity":
            # Nearly every prediction comes this way, so it does without generators and timers.
            self._admit(length)
            text = b""
            while len(text) < length:
                text += _chunk_of(await self._receive())
            return text
        async with aclosing(self._pieces()) as pieces:
            return b"".join([piece async for piece in pieces])

    async def save(self, path: Path) -> int:
        """Stream the body to a file, and return its size."""
        with path.open("wb") as file:
            async with aclosing(self._pieces()) as pieces:
                async for piece in pieces:
                    await anyio.to_thread.run_sync(file.write, piece)
            return file.tell()

    async def _pieces(self) -> AsyncGenerator[bytes, None]:
        inflater = _inflater_for(self._encoding)
        self._admit(self._length or 0)
        size, more = 0, True
        while more:
            try:
                async with asyncio.timeout(_LONGEST_SILENCE):
                    message = await self._receive()
            except TimeoutError:
                raise _cut_short() from None
            chunk, more = _chunk_of(message), message.get("more_body", False)
            for piece in inflater.feed(chunk) if inflater else (chunk,):
                size += len(piece)
                self._admit(size)
                yield piece
                await asyncio.sleep(0)
        if inflater:
            inflater.finish()

    def _admit(self, size: int) -> None:
        bodies = self._bodies
        limit = getattr(bodies.settings, self._limit)
        if size > limit:
            raise Problem(
                "body_too_large",
                f"The body is over its limit of {limit:,} bytes after decompression "
                f"(CATTREE_{self._limit.upper()}). Send less at once.",
            )
        if size <= SMALL_BODY:
            return
        budget = bodies.settings.max_bytes_in_flight
        if self._limit == "max_dataset_bytes":
            size = min(size, budget // 2)  # It goes to disk, and must not shut out all others.
        others = bodies.bytes_in_flight - self._held
        # A body alone is always let in, or trying again could never succeed.
        if others and others + size > budget:
            raise Problem(
                "server_busy",
                f"Other large requests are in flight, and the limit is {budget:,} bytes together "
                "(CATTREE_MAX_BYTES_IN_FLIGHT). Try again shortly.",
            )
        self._held = max(self._held, size)
        bodies.bytes_in_flight = others + self._held


class _Inflater:
    """Gunzips in pieces of a bounded size, however well the input was compressed."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        while chunk:
            if self._member.eof:  # Gzip files may be joined end to end.
                self._member = zlib.decompressobj(_GZIP)
            try:
                yield self._member.decompress(chunk, _INFLATED_PIECE)
            except zlib.error as error:
                raise _not_gzip(str(error)) from None
            chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail

    def finish(self) -> None:
        if not self._member.eof:
            raise _not_gzip("it ends too early")


def _inflater_for(encoding: bytes) -> _Inflater | None:
    if encoding not in (b"identity", b"gzip", b"x-gzip"):
        raise Problem("unsupported_media_type", "Content-Encoding must be gzip, or left out.")
    return None if encoding == b"identity" else _Inflater()


def _chunk_of(message: Message) -> bytes:
    if message["type"] != "http.request":
        raise _cut_short()
    chunk: bytes = message["body"]
    return chunk


def _not_gzip(reason: str) -> Problem:
    return Problem("invalid_encoding", f"Content-Encoding is gzip, but the body is not: {reason}.")


def _cut_short() -> Problem:
    return Problem("request_timeout", "The body stopped arriving before its end.")
