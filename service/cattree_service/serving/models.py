"""From a model's name and version to a model in memory."""

import asyncio
import logging
from typing import NamedTuple

import anyio.to_thread

from cattree.internal.serving import ServedModel, warm_prediction
from cattree_service.problems import Problem
from cattree_service.serving.cache import ModelCache
from cattree_service.serving.store_access import StoreAccess
from cattree_service.store import Store
from cattree_service.store.catalog import Catalog, ModelEntry, VersionRef

logger = logging.getLogger(__name__)

WAITING_FOR_KERNELS = (
    "The server is loading its prediction kernels. On the very first start it compiles them, "
    "which takes longer."
)
_CATALOG_INTERVAL = 0.5


class Loaded(NamedTuple):
    name: str
    version: int
    model: ServedModel


class Models:
    def __init__(self, store: Store, access: StoreAccess, cache_bytes: int) -> None:
        self.catalog = Catalog(store.database)
        self.cache = ModelCache(store.files, cache_bytes)
        self.kernels_loaded = asyncio.Event()
        self._access = access

    async def get(self, name: str, ref: VersionRef) -> Loaded:
        try:
            return await self._get_known(name, ref)
        except Problem as problem:
            if problem.is_outage:
                raise
        # Another replica may have added or deleted the version a moment ago.
        await self.refresh()
        return await self._get_known(name, ref)

    async def refresh(self) -> None:
        """Call before reporting a change, so that this process's next prediction reflects it."""
        before = self.catalog.entries
        await self._access.query(self.catalog.refresh)
        if self.catalog.entries is not before:
            self._update_cache(before)

    async def load_kernels(self) -> None:
        logger.info(WAITING_FOR_KERNELS)
        await anyio.to_thread.run_sync(warm_prediction, abandon_on_cancel=True)
        self.kernels_loaded.set()

    async def follow_catalog(self) -> None:
        """Pick up other processes' changes, until cancelled."""
        while True:
            await asyncio.sleep(_CATALOG_INTERVAL)
            try:
                await self.refresh()
            except Problem:
                pass  # An outage: keep serving what is known.
            except Exception:
                logger.exception("The list of models could not be read")

    async def _get_known(self, name: str, ref: VersionRef) -> Loaded:
        if not self.kernels_loaded.is_set():
            await self.kernels_loaded.wait()
        version, file = self.catalog.resolve(name, ref)
        return Loaded(name, version, await self.cache.get(file))

    def _update_cache(self, before: dict[str, ModelEntry]) -> None:
        """Load the new default version of each model in use, and drop deleted versions."""
        entries = self.catalog.entries
        for name in before.keys() & entries.keys():
            old, new = (entry.files[entry.resolve(None)] for entry in (before[name], entries[name]))
            if old in self.cache and new not in self.cache:
                self.cache.load(new)
        self.cache.keep_only({f.key for entry in entries.values() for f in entry.files.values()})
