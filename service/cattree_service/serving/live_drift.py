"""How far the rows that a version is asked to predict have drifted from its training rows."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio.to_thread

from cattree.errors import CattreeError
from cattree.internal.serving import Baseline
from cattree.results import Drift
from cattree_service.monitoring.drift import Window
from cattree_service.monitoring.fresh_counts import Counts, VersionKey
from cattree_service.problems import Problem
from cattree_service.serving.live_counts import LiveCounts
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.models import Models
from cattree_service.serving.store_access import StoreAccess
from cattree_service.settings import Settings
from cattree_service.store.drift_counts import HOUR, DriftCounts, hour_of

logger = logging.getLogger(__name__)

DEFAULT_HOURS = 24
# The short window shows a change soon, and the long one has enough rows of a quiet model.
WATCHED_HOURS = (1, DEFAULT_HOURS)
MOST_WATCHED_VERSIONS = 20


class LiveDrift:
    def __init__(
        self, settings: Settings, stored: DriftCounts, access: StoreAccess, models: Models
    ) -> None:
        self.counts = LiveCounts(stored, access)
        self._settings, self._stored, self._access, self._models = settings, stored, access, models
        self._baselines: dict[VersionKey, Baseline] = {}
        self._watched: dict[Window, Drift] = {}
        self._as_of: dict[Window, tuple[int, int]] = {}  # its first hour, and its stored rows
        self._updating: asyncio.Task[None] | None = None
        self._one_thread = anyio.CapacityLimiter(1)  # More would compete with predictions.

    async def report(self, loaded: Loaded, hours: int = DEFAULT_HOURS) -> Drift:
        counts = await self.counts_of(loaded, hours)
        return await self._in_thread(lambda: loaded.model.baseline.report(counts))

    async def counts_of(self, loaded: Loaded, hours: int = DEFAULT_HOURS) -> Counts:
        """Of all replicas, in each hour of the clock that overlaps the last `hours`."""
        if not self._settings.live_drift:
            raise Problem(
                "counting_off",
                "This server counts no predictions, as CATTREE_LIVE_DRIFT is false. "
                "POST /drift compares rows that you send.",
            )
        no_counts = loaded.model.no_counts()
        return await self.counts.add_up(
            loaded.name, loaded.version, self._first_hour(hours), no_counts
        )

    async def watched(self, patience: float) -> dict[Window, Drift]:
        """The busiest versions' reports. Those that are not renewed in time are the last ones."""
        if self._settings.live_drift:
            if self._updating is None or self._updating.done():
                self._updating = asyncio.create_task(self._update())
            await asyncio.wait([self._updating], timeout=patience)
        return self._watched

    async def _update(self) -> None:
        try:
            await self._renew_changed(await self._windows_to_watch())
        except Problem:
            pass  # An outage, which `cattree_database_up` shows.
        except Exception:
            logger.exception("The drift scores could not be computed")

    async def _windows_to_watch(self) -> dict[Window, tuple[int, int]]:
        firsts = {hours: self._first_hour(hours) for hours in WATCHED_HOURS}
        rows = await self._access.query(
            self._stored.busiest, list(firsts.values()), MOST_WATCHED_VERSIONS
        )
        return {
            Window(*version, hours): (first, n_rows)
            for version, by_window in rows.items()
            for (hours, first), n_rows in zip(firsts.items(), by_window, strict=True)
            if n_rows
        }

    async def _renew_changed(self, wanted: dict[Window, tuple[int, int]]) -> None:
        versions = {window[:2] for window in wanted}
        self._baselines = {key: each for key, each in self._baselines.items() if key in versions}
        self._watched = {key: each for key, each in self._watched.items() if key in wanted}
        self._as_of = {key: each for key, each in self._as_of.items() if key in wanted}
        for window, as_of in wanted.items():
            if self._as_of.get(window) != as_of and (baseline := await self._baseline(*window[:2])):
                counts = await self.counts.add_up(*window[:2], as_of[0], baseline.no_counts())
                self._watched[window] = await self._in_thread(partial(baseline.report, counts))
                self._as_of[window] = as_of

    async def _baseline(self, name: str, version: int) -> Baseline | None:
        """None while the model cannot be read, which must not hide the other versions' scores."""
        if (name, version) not in self._baselines:
            with suppress(Problem, CattreeError):
                _, file, _ = self._models.catalog.resolve(name, version)
                self._baselines[name, version] = await self._models.cache.baseline(file)
        return self._baselines.get((name, version))

    async def _in_thread(self, report: Callable[[], Drift]) -> Drift:
        return await anyio.to_thread.run_sync(report, limiter=self._one_thread)

    def _first_hour(self, hours: int) -> int:
        return hour_of(time.time() - min(hours * HOUR, self._settings.drift_retention))
