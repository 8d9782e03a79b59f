"""A call that any number of requests may ask for, at a bounded cost."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedCall(Generic[T]):
    """Each caller gets the result of a run that began after it asked. Runs are `interval` apart."""

    def __init__(self, call: Callable[[], Awaitable[T]], interval: float) -> None:
        self._call = call
        self._interval = interval
        self._due = 0.0
        self._next: asyncio.Task[T] | None = None

    async def __call__(self) -> T:
        self._next = self._next or asyncio.create_task(self._run())
        return await asyncio.shield(self._next)  # One caller's leaving must not fail the others.

    async def _run(self) -> T:
        await asyncio.sleep(self._due - time.monotonic())
        self._next, self._due = None, time.monotonic() + self._interval
        return await self._call()
