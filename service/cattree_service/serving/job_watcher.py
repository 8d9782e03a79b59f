"""Waiting for jobs or batches to end. One loop asks the database for all a process's waiters."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from cattree_service.problems import Problem
from cattree_service.serving.store_access import StoreAccess
from cattree_service.store.batches import Batch
from cattree_service.store.jobs import Job

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
# Looking less often as time passes adds at most this share to a wait.
_PAUSE_SHARE = 1 / 20


Awaited = TypeVar("Awaited", Job, Batch)


class Findable(Protocol[Awaited]):
    def find(self, ids: list[str], /) -> list[Awaited]: ...


@dataclass
class Watch(Generic[Awaited]):
    """`job` is as it was last seen. `over` is set when it has ended, or the server is stopping."""

    job: Awaited
    over: asyncio.Event = field(default_factory=asyncio.Event)
    since: float = field(default_factory=time.monotonic)
    waiters: int = 0


class JobWatcher(Generic[Awaited]):
    def __init__(
        self,
        jobs: Findable[Awaited],
        access: StoreAccess,
        refresh_models: Callable[[], Awaitable[None]],
    ) -> None:
        self._jobs: Findable[Awaited] = jobs
        self._access = access
        self._refresh_models = refresh_models
        self._watches: dict[str, Watch[Awaited]] = {}
        self._new_watch = asyncio.Event()
        self._is_stopping = False
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def watch(self, job: Awaited) -> AsyncIterator[Watch[Awaited]]:
        if job.id not in self._watches:
            self._watches[job.id] = Watch(job)
            self._new_watch.set()
        watch = self._watches[job.id]
        if self._is_stopping:
            watch.over.set()
        watch.waiters += 1
        try:
            yield watch
        finally:
            watch.waiters -= 1
            if not watch.waiters:
                del self._watches[job.id]

    def awaited(self, job_id: str, seconds: float) -> Awaited | None:
        """A job that others wait for, so that one more waiter costs no query.

        None for a wait that might end before the next look, and so miss a recent change.
        """
        watch = self._watches.get(job_id)
        return watch.job if watch and seconds > _LONGEST_PAUSE else None

    def stop(self) -> None:
        """Release the waiters. A signal handler may call this."""
        self._is_stopping = True
        if self._loop:
            for watch in self._watches.values():
                self._loop.call_soon_threadsafe(watch.over.set)

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        while True:
            self._new_watch.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pause()):
                    await self._new_watch.wait()
                await asyncio.sleep(_SHORTEST_PAUSE)
            try:
                await self._look()
            except Problem:
                pass  # A job is safe through an outage, so its waiters go on waiting.
            except Exception:
                logger.exception("The awaited jobs could not be read")

    def _pause(self) -> float | None:
        if not self._watches:
            return None
        shortest_wait = time.monotonic() - max(watch.since for watch in self._watches.values())
        return min(max(shortest_wait * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    async def _look(self) -> None:
        watches = {key: watch for key, watch in self._watches.items() if not watch.over.is_set()}
        if not watches:
            return
        jobs = await self._access.query(self._jobs.find, list(watches))
        if any(job.status == "succeeded" for job in jobs):
            await self._refresh_models()  # The waiter's next request may name the new version.
        for job in jobs:
            watches[job.id].job = job
            if not job.is_live:
                watches[job.id].over.set()
