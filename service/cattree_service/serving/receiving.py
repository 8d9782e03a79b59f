"""Receiving request bodies: decompressed, fast enough, within their limits and a shared budget."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import cast

import anyio.to_thread
from starlette.types import Message, Receive, Scope

from cattree_service.bodies.inflating import GZIP_MARK, inflater_for
from cattree_service.bodies.sizes import SMALL_BODY
from cattree_service.problems import Problem
from cattree_service.settings import Settings


class Bodies:
    """The large bodies that one API process holds."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._held: dict[Body, int] = {}  # the bytes that have arrived, the oldest body first

    @property
    def bytes_in_flight(self) -> int:
        return sum(self._held.values())

    def open(self, scope: Scope, receive: Receive, limit: str = "max_request_bytes") -> "Body":
        """A request's body, within the setting named `limit`. Use it in a `with` block."""
        return Body(self, scope, receive, limit)

    def check_room(self, body: "Body", size: int) -> None:
        """Refuse a body of this size if it does not fit beside the others.

        No body waits for room and the oldest is never refused, so one always gets through.
        """
        if next(iter(self._held), body) is body:
            return
        budget = self.settings.max_bytes_in_flight
        if self.bytes_in_flight - self._held.get(body, 0) + size > budget:
            raise Problem(
                "server_busy",
                f"Other large requests are in flight, and the limit is {budget:,} bytes together "
                "(CATTREE_MAX_BYTES_IN_FLIGHT). Try again shortly.",
            )

    def hold(self, body: "Body", size: int) -> None:
        self.check_room(body, size)
        self._held[body] = size

    def release(self, body: "Body") -> None:
        self._held.pop(body, None)


class Body:
    """It counts as in flight until its block ends, since what is parsed from it lives as long."""

    __slots__ = ("_bodies", "_encoding", "_length", "_limit", "_receive", "_time_left")

    def __init__(self, bodies: Bodies, scope: Scope, receive: Receive, limit: str) -> None:
        self._bodies = bodies
        self._receive = receive
        self._limit = limit
        self._time_left = bodies.settings.client_timeout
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
        self._bodies.release(self)

    async def read(self) -> bytes:
        length = self._length
        if length is not None and length <= SMALL_BODY and self._encoding == b"identity":
            # Nearly every prediction comes this way, so it does without a generator.
            self._check_limit(length)
            text = b""
            while len(text) < length:
                text += (await self._next_chunk())[0]
            return text
        async with aclosing(self._pieces()) as arriving:
            pieces = [piece async for piece in arriving]
        if sum(map(len, pieces)) <= SMALL_BODY:
            return b"".join(pieces)
        return await anyio.to_thread.run_sync(b"".join, pieces)  # A large join releases the GIL.

    async def save(self, path: Path) -> int:
        """Stream the body to a file, and return its size."""
        with path.open("wb") as file:
            async with aclosing(self._pieces()) as pieces:
                async for piece in pieces:
                    await anyio.to_thread.run_sync(file.write, piece)
            return file.tell()

    async def _pieces(self) -> AsyncGenerator[bytes, None]:
        inflater = inflater_for(self._encoding)
        declared = self._length or 0
        self._check_limit(declared)
        if declared > SMALL_BODY:  # Refusing now spares the sender a useless upload.
            self._bodies.check_room(self, self._counted(declared))
        # A browser's page cannot say that a file is gzipped, and no table begins as gzip does.
        may_be_gzip = inflater is None and self._limit == "max_dataset_bytes"
        size, more = 0, True
        while more:
            chunk, more = await self._next_chunk()
            if may_be_gzip:
                while more and len(chunk) < len(GZIP_MARK):
                    rest, more = await self._next_chunk()
                    chunk += rest
                inflater = inflater_for(b"gzip") if chunk.startswith(GZIP_MARK) else None
                may_be_gzip = False
            for piece in inflater.feed(chunk) if inflater else (chunk,):
                size += len(piece)
                self._check_limit(size)
                if size > SMALL_BODY:
                    self._bodies.hold(self, self._counted(size))
                yield piece
                await asyncio.sleep(0)
        if inflater:
            inflater.finish()

    async def _next_chunk(self) -> tuple[bytes, bool]:
        """The next bytes, and whether more follow.

        Waiting uses up the sender's time, and bytes earn it back at the least rate. It cannot be
        saved up past the timeout, so a fast start does not pay for a slow end.
        """
        settings, started = self._bodies.settings, time.monotonic()
        try:
            if (message := _if_arrived(self._receive)) is None:
                async with asyncio.timeout(self._time_left):
                    message = await self._receive()
        except TimeoutError:
            raise Problem(
                "request_timeout",
                f"The body fell {settings.client_timeout:g} seconds behind a rate of "
                f"{settings.min_body_rate:,} bytes a second (CATTREE_CLIENT_TIMEOUT and "
                "CATTREE_MIN_BODY_RATE).",
            ) from None
        if message["type"] != "http.request":
            raise Problem("request_timeout", "The body stopped arriving before its end.")
        gain = len(message["body"]) / settings.min_body_rate - (time.monotonic() - started)
        self._time_left = min(self._time_left + gain, settings.client_timeout)
        return message["body"], message.get("more_body", False)

    def _check_limit(self, size: int) -> None:
        limit = getattr(self._bodies.settings, self._limit)
        if size > limit:
            raise Problem(
                "body_too_large",
                f"The body is over its limit of {limit:,} bytes after decompression "
                f"(CATTREE_{self._limit.upper()}). Send less at once.",
            )

    def _counted(self, size: int) -> int:
        """A dataset is streamed to disk, and must leave room for the bodies that are not."""
        if self._limit == "max_dataset_bytes":
            return min(size, self._bodies.settings.max_bytes_in_flight // 2)
        return size


def _if_arrived(receive: Receive) -> Message | None:
    """The next message, if it needs no wait. A timer would cost as much as a small prediction."""
    steps = receive().__await__()
    try:
        next(steps)
    except StopIteration as finished:
        return cast(Message, finished.value)
    steps.close()  # as a timeout would cancel it
    return None


async def disconnection(receive: Receive) -> None:
    """Returns when the caller has left. For a request whose body has been read."""
    while (await receive())["type"] != "http.disconnect":
        pass
