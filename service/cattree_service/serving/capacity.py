"""Where work runs that is too long for the event loop.

Light work runs in a thread. Heavy work runs in a child process at a low priority, since a thread
would hold the GIL and cannot be stopped. Predictions have a lane to themselves, so they never wait
behind explanations, evaluations, pages or uploads.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar, TypeVarTuple

import anyio
import anyio.to_thread
from starlette.types import Receive

from cattree.internal.serving import available_threads
from cattree_service.problems import Problem
from cattree_service.serving.compute_process import ComputeProcess
from cattree_service.serving.receiving import disconnection
from cattree_service.settings import MIB, Settings

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Seconds. A process takes a few to start, and holds a model and the engine while it lives.
_IDLE_LIFETIME = 300
_LARGEST_IDLE_SIZE = 512 * MIB
# Each further thread would compete with predictions for the GIL.
_OTHER_THREADS = 2
# Most heavy requests take a second or so, and batch programs send many at once. So more of them
# may wait than of those that take minutes.
_QUEUE_FACTOR = 16


class Capacity:
    def __init__(self, settings: Settings) -> None:
        self.predictions = Lane(settings, available_threads() + 1)
        self.analyses = Lane(settings, _OTHER_THREADS)
        self.uploads = Lane(settings, _OTHER_THREADS, job_limits=True)


class Lane:
    """Threads for light work, and processes with a bounded queue for heavy work."""

    def __init__(self, settings: Settings, threads: int, *, job_limits: bool = False) -> None:
        self.heavy_requests = 0  # running or waiting
        self._settings = settings
        self._start_process = partial(ComputeProcess, settings, job_limits=job_limits)
        self._threads = anyio.CapacityLimiter(threads)
        self._turns = anyio.Semaphore(settings.heavy_processes)
        self._idle: dict[ComputeProcess, asyncio.TimerHandle] = {}

    async def run(
        self,
        receive: Receive | None,
        call: Callable[[*Arguments], T],
        *arguments: *Arguments,
        is_light: bool,
    ) -> T:
        """Do the work of a request whose body has been read. See `process` for `receive`."""
        if is_light:
            # A thread cannot be stopped, so only a request that waits for one is watched.
            is_waiting = not self._threads.available_tokens
            async with _while_connected(receive if is_waiting else None):
                return await anyio.to_thread.run_sync(call, *arguments, limiter=self._threads)
        async with self.process(receive) as process:
            return await process.call(call, *arguments)

    @asynccontextmanager
    async def process(
        self, receive: Receive | None, *, is_long: bool = False
    ) -> AsyncIterator[ComputeProcess]:
        """A process for the block, which is cancelled if `receive` reports a disconnect."""
        may_wait = self._settings.max_waiting_heavy * (1 if is_long else _QUEUE_FACTOR)
        if self.heavy_requests >= self._settings.heavy_processes + may_wait:
            raise Problem(
                "server_busy",
                f"{self.heavy_requests} heavy requests are running or waiting "
                "(CATTREE_HEAVY_PROCESSES, CATTREE_MAX_WAITING_HEAVY). Try again shortly.",
            )
        self.heavy_requests += 1
        try:
            async with _while_connected(receive), self._turns:
                process = self._take_idle() or await anyio.to_thread.run_sync(self._start_process)
                try:
                    yield process
                finally:
                    self._put_back(process)
        finally:
            self.heavy_requests -= 1

    def _take_idle(self) -> ComputeProcess | None:
        """The one that was used last, so that the others can retire."""
        while self._idle:
            process, retirement = self._idle.popitem()
            retirement.cancel()
            if process.is_alive:
                return process
            process.kill()
        return None

    def _put_back(self, process: ComputeProcess) -> None:
        if not process.is_alive or process.size > _LARGEST_IDLE_SIZE:
            process.kill()
        else:
            loop = asyncio.get_running_loop()
            self._idle[process] = loop.call_later(_IDLE_LIFETIME, self._retire, process)

    def _retire(self, process: ComputeProcess) -> None:
        del self._idle[process]
        process.kill()


@asynccontextmanager
async def _while_connected(receive: Receive | None) -> AsyncIterator[None]:
    if receive is None:
        yield
        return
    with anyio.CancelScope() as scope:
        watching = asyncio.create_task(disconnection(receive))
        watching.add_done_callback(lambda _: scope.cancel())
        try:
            yield
        finally:
            watching.cancel()
    if scope.cancelled_caught:
        raise Problem("request_timeout", "The caller left before the answer was ready.")
