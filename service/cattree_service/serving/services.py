"""The parts of an API process, and the order in which they start."""

import asyncio
import gc
import logging
from contextlib import suppress

import anyio.to_thread

from cattree.internal.serving import warm_json
from cattree_service.bodies.sizes import TableLimits
from cattree_service.problems import Problem
from cattree_service.serving.capacity import Capacity
from cattree_service.serving.job_watcher import JobWatcher
from cattree_service.serving.live_drift import LiveDrift
from cattree_service.serving.models import WAITING_FOR_KERNELS, Models
from cattree_service.serving.receiving import Bodies
from cattree_service.serving.store_access import WAITING_FOR_DATABASE, StoreAccess
from cattree_service.settings import Settings
from cattree_service.store import Store

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.prediction_limits = TableLimits.for_prediction(settings)
        self.bodies = Bodies(settings)
        self.capacity = Capacity(settings)
        self._access = access = StoreAccess(store, settings.store_timeout)
        self.models = Models(store, access, settings.model_cache_bytes)
        self.drift = LiveDrift(settings, store.drift_counts, access, self.models)
        self.jobs = JobWatcher(store.jobs, access, self.models.refresh)
        self.batches = JobWatcher(store.batches, access, self.models.refresh)
        self._json_kernels: asyncio.Task[None] | None = None
        # Short names for what most routes call.
        self.query, self.transfer = access.query, access.transfer
        self.scratch, self.queue = access.scratch, access.queue
        self.model, self.refresh = self.models.get, self.models.refresh

    @property
    def waiting_for(self) -> str | None:
        """Why this process is not ready yet. Once it is, no outage makes it unready."""
        if not self.models.kernels_loaded.is_set():
            return WAITING_FOR_KERNELS
        return None if self._access.opened.is_set() else WAITING_FOR_DATABASE

    def has_json_kernels(self) -> bool:
        """The first call starts loading them. Rows can be read without, so nothing waits."""
        if self._json_kernels is None:
            loading = anyio.to_thread.run_sync(warm_json, abandon_on_cancel=True)
            self._json_kernels = asyncio.create_task(loading)
        return self._json_kernels.done()

    async def run(self) -> None:
        """Get ready, then follow other processes' changes until cancelled."""
        saving = self.drift.counts.keep_saving()
        await asyncio.gather(self._serve_models(), self.jobs.run(), self.batches.run(), saving)

    def release_waiters(self) -> None:
        """A signal handler may call this."""
        self.jobs.stop()
        self.batches.stop()

    async def _serve_models(self) -> None:
        models = self.models
        await asyncio.gather(models.load_kernels(), self._access.open(models.catalog.refresh))
        logger.info("Ready")
        with suppress(Problem):
            await self.query(self.queue)
        # These objects are never freed, and scanning them for cycles would pause predictions.
        gc.freeze()
        await asyncio.gather(models.follow_catalog(), self._access.keep_sweeping())
