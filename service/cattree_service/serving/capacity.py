"""Threads for work that is too long for the event loop."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

from cattree.internal.serving import available_threads

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Capacity:
    def __init__(self) -> None:
        self._computations = anyio.CapacityLimiter(available_threads() + 1)

    async def compute(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await anyio.to_thread.run_sync(call, *arguments, limiter=self._computations)
