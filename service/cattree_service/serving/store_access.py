"""Using the store, whose methods all block, from the event loop."""

import asyncio
import logging
import shutil
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

import anyio.to_thread

from cattree_service.problems import Problem
from cattree_service.store import Store, database

if TYPE_CHECKING:
    from cattree_service.jobs.queue import JobQueue

logger = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

WAITING_FOR_DATABASE = "The server is waiting for the database."
_RETRY_INTERVAL = 0.5
_SWEEP_INTERVAL = 3600
_QUERIES_AT_ONCE = 10
_TRANSFERS_AT_ONCE = 16


class StoreAccess:
    """The database and the files each have threads of their own, so an outage delays no other."""

    def __init__(self, store: Store, timeout: float) -> None:
        self.opened = asyncio.Event()
        self._store = store
        self._timeout = timeout
        self._queue: JobQueue | None = None
        self._opening_queue = threading.Lock()
        self._queries = anyio.CapacityLimiter(_QUERIES_AT_ONCE)
        self._transfers = anyio.CapacityLimiter(_TRANSFERS_AT_ONCE)

    async def open(self, first_query: Callable[[], None]) -> None:
        """Wait for the database, prepare it, and run `first_query` before any other."""
        while not self.opened.is_set():
            try:
                for step in (self._store.prepare, first_query):
                    await anyio.to_thread.run_sync(step, abandon_on_cancel=True)
                self.opened.set()
            except Problem:
                logger.warning(WAITING_FOR_DATABASE)
                await asyncio.sleep(_RETRY_INTERVAL)

    async def query(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Use the database from a thread. One that has frozen never answers, so give up on it."""
        token = database.deadline.set(time.monotonic() + self._timeout)
        try:
            async with asyncio.timeout(self._timeout):
                await self.opened.wait()
                return await anyio.to_thread.run_sync(
                    call, *arguments, limiter=self._queries, abandon_on_cancel=True
                )
        except TimeoutError:
            raise database.unavailable() from None
        finally:
            database.deadline.reset(token)

    async def transfer(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Use the file store, which has timeouts of its own, from a thread."""
        return await anyio.to_thread.run_sync(call, *arguments, limiter=self._transfers)

    def queue(self) -> "JobQueue":
        """Blocks. DBOS is slow to import and no prediction needs it, so it comes last."""
        from cattree_service.jobs.queue import JobQueue

        with self._opening_queue:
            self._queue = self._queue or JobQueue(self._store)
            return self._queue

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A folder for the block. Deleting a large file takes too long for the event loop."""
        with self._store.spool.folder() as folder:
            try:
                yield folder
            finally:
                await anyio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))

    async def keep_sweeping(self) -> None:
        while True:
            await self.transfer(self._store.spool.sweep)
            await asyncio.sleep(_SWEEP_INTERVAL)
