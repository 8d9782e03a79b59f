"""What the routes share: the store, the models in memory, and threads to wait in."""

import asyncio
import gc
import logging
import shutil
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar, TypeVarTuple

import anyio.to_thread
from fastapi import Depends, Request

from cattree.model import Model
from cattree.runtime.threads import available_threads
from cattree.warmup import warm_prediction
from cattree_service.bodies.sizes import TableLimits
from cattree_service.problems import Problem
from cattree_service.serving.cache import ModelCache
from cattree_service.serving.readers import Helpers
from cattree_service.serving.receiving import Bodies
from cattree_service.settings import Settings
from cattree_service.store import Store, database
from cattree_service.store.catalog import Catalog, ModelEntry, VersionRef

if TYPE_CHECKING:
    from cattree_service.jobs.queue import JobQueue

logger = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_CATALOG_INTERVAL = 0.5
_SWEEP_INTERVAL = 3600
_QUERIES_AT_ONCE = 10
_TRANSFERS_AT_ONCE = 16
_WAITING_FOR_DATABASE = "The server is waiting for the database."
_WAITING_FOR_KERNELS = (
    "The server is loading its prediction kernels. On the very first start it compiles them, "
    "which takes longer."
)


class Loaded(NamedTuple):
    name: str
    version: int
    model: Model


class Services:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.catalog = Catalog(self.store.database)
        self.cache = ModelCache(self.store.files, settings.model_cache_bytes)
        self.bodies = Bodies(settings)
        self.helpers = Helpers(settings)
        self.prediction_limits = TableLimits.for_prediction(settings)
        self.is_stopping = False
        self._has_store = asyncio.Event()
        self._has_kernels = asyncio.Event()
        self._queue: JobQueue | None = None
        self._opening_queue = threading.Lock()
        # Each kind of waiting has threads of its own, so that an outage delays no prediction.
        self._queries = anyio.CapacityLimiter(_QUERIES_AT_ONCE)
        self._transfers = anyio.CapacityLimiter(_TRANSFERS_AT_ONCE)
        self._computations = anyio.CapacityLimiter(available_threads() + 1)

    @property
    def waiting_for(self) -> str | None:
        """Why this process is not ready yet. Once it is, no outage makes it unready."""
        if not self._has_kernels.is_set():
            return _WAITING_FOR_KERNELS
        return None if self._has_store.is_set() else _WAITING_FOR_DATABASE

    async def run(self) -> None:
        """Get ready, then follow other processes' changes until cancelled."""
        await asyncio.gather(self._load_kernels(), self._open_store())
        logger.info("Ready")
        with suppress(Problem):
            await self.query(self.queue)
        # What exists by now lives for good, and walking it would pause predictions.
        gc.freeze()
        await asyncio.gather(self._follow_catalog(), self._sweep_spool())

    def stop_waiting(self) -> None:
        """Let requests that wait for a job answer now, since the server is stopping."""
        self.is_stopping = True

    async def query(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Use the database from a thread. One that has frozen never answers, so give up on it."""
        timeout = self.settings.store_timeout
        token = database.deadline.set(time.monotonic() + timeout)
        try:
            async with asyncio.timeout(timeout):
                await self._has_store.wait()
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

    async def compute(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Do work that is too long for the event loop."""
        return await anyio.to_thread.run_sync(call, *arguments, limiter=self._computations)

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A folder for the block. Deleting a large file takes too long for the event loop."""
        with self.store.spool.folder() as folder:
            try:
                yield folder
            finally:
                await anyio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))

    async def refresh(self) -> None:
        """Call before reporting a change, so that this process's next prediction reflects it."""
        before = self.catalog.entries
        await self.query(self.catalog.refresh)
        if self.catalog.entries is not before:
            self._update_cache(before)

    async def model(self, name: str, ref: VersionRef) -> Loaded:
        try:
            return await self._model_in_catalog(name, ref)
        except Problem as problem:
            if problem.status == 503:
                raise
        # Another replica may have added or deleted the version a moment ago.
        await self.refresh()
        return await self._model_in_catalog(name, ref)

    def queue(self) -> "JobQueue":
        """Blocks. DBOS is slow to import and no prediction needs it, so it comes last."""
        from cattree_service.jobs.queue import JobQueue

        with self._opening_queue:
            self._queue = self._queue or JobQueue(self.store.database)
            return self._queue

    async def _model_in_catalog(self, name: str, ref: VersionRef) -> Loaded:
        if not self._has_kernels.is_set():
            await self._has_kernels.wait()
        version, file = self.catalog.resolve(name, ref)
        return Loaded(name, version, await self.cache.get(file))

    async def _load_kernels(self) -> None:
        logger.info(_WAITING_FOR_KERNELS)
        await anyio.to_thread.run_sync(warm_prediction, abandon_on_cancel=True)
        self._has_kernels.set()

    async def _open_store(self) -> None:
        while not self._has_store.is_set():
            try:
                for step in (self.store.prepare, self.catalog.refresh):
                    await anyio.to_thread.run_sync(step, abandon_on_cancel=True)
                self._has_store.set()
            except Problem:
                logger.warning(_WAITING_FOR_DATABASE)
                await asyncio.sleep(_CATALOG_INTERVAL)

    async def _follow_catalog(self) -> None:
        while True:
            await asyncio.sleep(_CATALOG_INTERVAL)
            try:
                await self.refresh()
            except Problem:
                pass  # An outage: keep serving what is known.
            except Exception:
                logger.exception("The list of models could not be read")

    async def _sweep_spool(self) -> None:
        while True:
            await self.transfer(self.store.spool.sweep)
            await asyncio.sleep(_SWEEP_INTERVAL)

    def _update_cache(self, before: dict[str, ModelEntry]) -> None:
        """Load the new default version of each model in use, and drop deleted versions."""
        entries = self.catalog.entries
        for name in before.keys() & entries.keys():
            old, new = (entry.files[entry.resolve(None)] for entry in (before[name], entries[name]))
            if old in self.cache and new not in self.cache:
                self.cache.load(new)
        self.cache.keep_only({f.key for entry in entries.values() for f in entry.files.values()})


async def _services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services_of)]
