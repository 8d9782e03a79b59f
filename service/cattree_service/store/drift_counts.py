"""What each version has been asked to predict, as counts by bin and hour."""

import time
import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from cattree_service.store.database import Database
from cattree_service.store.tables import batches, drift_counts, versions

Counts = NDArray[np.int64]

HOUR = 3600
_BATCHES = "batches"  # the writer that all workers share
_KEY = sa.tuple_(*drift_counts.primary_key)


def hour_of(timestamp: float) -> int:
    """Hours are numbered from 1970, in UTC."""
    return int(timestamp // HOUR)


class Total(NamedTuple):
    """All that one writer has counted of a version in an hour."""

    model: str
    version: int
    hour: int
    writer: str
    counts: Counts

    @property
    def n_rows(self) -> int:
        return int(self.counts[0])


class DriftCounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, totals: Sequence[Total]) -> None:
        """Each replaces its writer's last, so a write whose reply was lost can be repeated."""
        rows = list(map(_row_of, totals))
        version = versions.c["model", "number"]
        wanted = sa.select(*version).where(sa.tuple_(*version).in_([t[:2] for t in totals]))
        with self._database.exclusive(use_reserve=False) as connection:
            kept = set(map(tuple, connection.execute(wanted)))
            connection.execute(drift_counts.delete().where(_KEY.in_([t[:4] for t in totals])))
            if rows := [row for row in rows if (row["model"], row["version"]) in kept]:
                connection.execute(drift_counts.insert(), rows)

    def add_up(
        self, model: str, version: int, first_hour: int, start: Counts, but: Collection[str]
    ) -> Counts:
        """`start`, and the totals of all writers but these."""
        table = drift_counts.c
        query = sa.select(table.counts).where(
            table.model == model,
            table.version == version,
            table.hour >= first_hour,
            table.writer.not_in(but),
        )
        with self._database.transaction() as connection:
            packed = connection.scalars(query).all()
        return sum(map(_unpack, packed), start)

    def busiest(self, first_hours: Sequence[int], limit: int) -> dict[tuple[str, int], list[int]]:
        """The versions with the most rows since the earliest hour, and their rows since each."""
        table = drift_counts.c
        since = [sa.func.sum(table.n_rows).filter(table.hour >= first) for first in first_hours]
        query = (
            sa.select(table.model, table.version, *since)
            .where(table.hour >= min(first_hours))
            .group_by(table.model, table.version)
            .order_by(sa.func.sum(table.n_rows).desc(), table.model, table.version)
            .limit(limit)
        )
        with self._database.transaction() as connection:
            rows = connection.execute(query).all()
        return {(model, version): [int(n or 0) for n in sums] for model, version, *sums in rows}

    def expire(self, retention: float) -> None:
        is_old = drift_counts.c.hour < hour_of(time.time() - retention)
        with self._database.exclusive(use_reserve=False) as connection:
            connection.execute(drift_counts.delete().where(is_old))


def add_batch_counts(connection: sa.Connection, batch_id: str, counts: Counts) -> None:
    """The transaction must be exclusive."""
    of_batch = sa.select(*batches.c["model", "version"]).where(batches.c.id == batch_id)
    model, version = connection.execute(of_batch).one()
    key = model, version, hour_of(time.time()), _BATCHES
    taking = drift_counts.delete().where(_KEY.in_([key]))
    earlier = connection.scalars(taking.returning(drift_counts.c.counts)).all()
    total = Total(*key, sum(map(_unpack, earlier), counts))
    connection.execute(drift_counts.insert().values(_row_of(total)))


def _row_of(total: Total) -> dict[str, object]:
    packed = zlib.compress(total.counts.astype("<i8").tobytes(), 1)
    return total._asdict() | {"n_rows": total.n_rows, "counts": packed}


def _unpack(packed: bytes) -> Counts:
    return np.frombuffer(zlib.decompress(packed), "<i8")
