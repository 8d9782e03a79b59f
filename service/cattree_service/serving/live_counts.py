"""Taking this process's counts of predicted rows to the database. For use on one event loop."""

import asyncio
import logging
import time
from contextlib import suppress

from cattree_service.monitoring import fresh_counts
from cattree_service.problems import Problem
from cattree_service.serving.store_access import StoreAccess
from cattree_service.settings import MIB
from cattree_service.store import new_id
from cattree_service.store.drift_counts import Counts, DriftCounts, Total, hour_of

logger = logging.getLogger(__name__)

_SAVE_INTERVAL = 5
_LAST_SAVE_TIMEOUT = 5
_TOTALS_A_TRANSACTION = 100
_MOST_BYTES = 64 * MIB
_BYTES_BESIDE_COUNTS = 1024


class LiveCounts:
    """Keeps a running total for each version and hour, and stores it again whenever it has grown.

    A total that is forgotten and begun again gets a new writer, so it replaces nothing.
    """

    def __init__(self, stored: DriftCounts, access: StoreAccess) -> None:
        self.lost_rows = 0
        self._stored = stored
        self._access = access
        self._totals: dict[tuple[str, int, int], Total] = {}  # the oldest first
        self._saved_rows: dict[str, int] = {}  # by writer
        self._saving = asyncio.Lock()
        self._is_failing = False

    @property
    def unsaved_rows(self) -> int:
        return sum(map(self._unsaved_rows, self._totals.values()))

    async def add_up(self, model: str, version: int, first_hour: int, start: Counts) -> Counts:
        """`start`, and all replicas' counts. This one's come from memory, and so are not behind."""
        self._collect()
        own = {
            total.writer: total.counts
            for total in self._totals.values()
            if total[:2] == (model, version) and total.hour >= first_hour
        }
        arguments = model, version, first_hour, sum(own.values(), start), list(own)
        return await self._access.query(self._stored.add_up, *arguments)

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_INTERVAL)
            await self.save()

    async def save_at_exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SAVE_TIMEOUT):
                await self.save()
        if n_rows := self.unsaved_rows:
            logger.warning("The drift counts of %d rows could not be saved", n_rows)

    async def save(self) -> None:
        self._collect()
        async with self._saving:  # Or an older total could replace a newer one.
            unsaved = list(filter(self._unsaved_rows, self._totals.values()))
            try:
                for start in range(0, len(unsaved), _TOTALS_A_TRANSACTION):
                    totals = unsaved[start : start + _TOTALS_A_TRANSACTION]
                    await self._access.query(self._stored.save, totals)
                    self._saved_rows |= {total.writer: total.n_rows for total in totals}
                self._is_failing = False
            except Problem as problem:
                if not self._is_failing:
                    logger.warning("The drift counts are kept in memory for now: %s", problem.code)
                self._is_failing = True
            except Exception:
                logger.exception("The drift counts could not be saved")
            self._make_room()

    def _collect(self) -> None:
        hour = hour_of(time.time())
        for version, fresh in fresh_counts.take().items():
            key = (*version, hour)
            if known := self._totals.get(key):
                # A new array, as a thread may be reading the last.
                self._totals[key] = Total(*key, known.writer, known.counts + fresh)
            else:
                self._totals[key] = Total(*key, new_id(), fresh)

    def _make_room(self) -> None:
        """Forget past hours that are saved. Past the limit, the other saved totals go first."""
        hour, lost = hour_of(time.time()), 0
        excess = sum(map(_size_of, self._totals.values())) - _MOST_BYTES
        by_need = sorted(self._totals.items(), key=lambda item: self._unsaved_rows(item[1]) > 0)
        for key, total in by_need:
            unsaved = self._unsaved_rows(total)
            if excess > 0 or (total.hour < hour and not unsaved):
                del self._totals[key]
                self._saved_rows.pop(total.writer, None)
                excess -= _size_of(total)
                lost += unsaved
        if lost:
            self.lost_rows += lost
            logger.warning("The drift counts of %d rows were dropped before they were saved", lost)

    def _unsaved_rows(self, total: Total) -> int:
        return total.n_rows - self._saved_rows.get(total.writer, 0)


def _size_of(total: Total) -> int:
    return total.counts.nbytes + _BYTES_BESIDE_COUNTS
