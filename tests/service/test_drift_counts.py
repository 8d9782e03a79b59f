"""Counts on their way to the database, with the hours and faults that a server cannot be given."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa

from cattree_service.monitoring import fresh_counts
from cattree_service.serving import live_counts
from cattree_service.serving.live_counts import LiveCounts
from cattree_service.settings import Settings
from cattree_service.store import Store, database, tables
from cattree_service.store.drift_counts import HOUR, Total, hour_of
from cattree_service.store.models import NewVersion


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    url = request.param == "postgres" and request.getfixturevalue("postgres").create_database()
    store = Store(Settings(data_dir=tmp_path / "data", database_url=url or None))
    store.prepare()
    (tmp_path / "model").write_text("never opened")
    for _ in range(2):
        store.import_version("m", tmp_path / "model", NewVersion({}))
    fresh_counts.take()
    yield store
    store.database.engine.dispose()


class Link:
    """Stands for `StoreAccess`. It can lose a query, or only its reply."""

    loses = None

    async def query(self, call, *arguments):
        result = None if self.loses == "query" else call(*arguments)
        if self.loses:
            raise database.unavailable()
        return result


def predicted(n_rows, version=1):
    fresh_counts.add({("m", version): np.array([n_rows, 2 * n_rows])})


def stored(store, version=1, first_hour=0):
    return store.drift_counts.add_up("m", version, first_hour, np.zeros(2, int), []).tolist()


def n_records(store):
    with store.database.transaction() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.drift_counts))


def test_a_write_whose_reply_is_lost_counts_once(store):
    counts = LiveCounts(store.drift_counts, link := Link())
    for n_rows, link.loses in ((1, None), (10, "reply"), (100, "query"), (1000, None)):
        predicted(n_rows)
        asyncio.run(counts.save())
    assert stored(store) == [1111, 2222]
    predicted(5)
    assert asyncio.run(counts.add_up("m", 1, 0, np.zeros(2, int))).tolist() == [1116, 2232]


def test_a_long_outage_drops_the_oldest_hours_and_says_how_many_rows(store, monkeypatch):
    monkeypatch.setattr(live_counts, "_MOST_BYTES", 3 * (live_counts._BYTES_BESIDE_COUNTS + 16))
    counts = LiveCounts(store.drift_counts, link := Link())
    for hour, link.loses in enumerate([None, "query", "query", "query", "query", "query", None]):
        monkeypatch.setattr(live_counts, "hour_of", lambda _, hour=hour: hour)
        predicted(10**hour)
        asyncio.run(counts.save())
    assert (stored(store)[0], counts.lost_rows, counts.unsaved_rows) == (1_111_001, 110, 0)
    assert stored(store, first_hour=5)[0] == 1_100_000


def test_a_total_that_is_forgotten_for_room_loses_nothing(store, monkeypatch):
    monkeypatch.setattr(live_counts, "_MOST_BYTES", 0)
    counts = LiveCounts(store.drift_counts, Link())
    for n_rows in (1, 10):
        predicted(n_rows)
        asyncio.run(counts.save())
    assert (stored(store)[0], counts.lost_rows) == (11, 0)


def test_counts_go_with_their_version_and_when_they_are_old(store):
    now, counts = hour_of(time.time()), store.drift_counts
    totals = [Total("m", v, now - age, "w", np.array([v, 0])) for v in (1, 2) for age in (0, 2, 9)]
    counts.save(totals)
    assert counts.busiest([now, now - 5], 1) == {("m", 2): [2, 4]}
    store.models.delete_version("m", 2)
    counts.save(totals)  # by a replica that has yet to hear of it
    assert n_records(store) == 3
    counts.expire(5 * HOUR)
    assert stored(store)[0] == n_records(store) == 2
    store.models.delete("m")
    assert n_records(store) == 0


def test_threads_lose_no_count_while_they_are_taken():
    fresh_counts.take()
    n_rows = 0
    with ThreadPoolExecutor(4) as threads:
        adding = [threads.submit(lambda: [predicted(1) for _ in range(2000)]) for _ in range(4)]
        while not all(each.done() for each in adding):
            n_rows += sum(counts[0] for counts in fresh_counts.take().values())
    assert n_rows + sum(counts[0] for counts in fresh_counts.take().values()) == 8000
