"""Batch records."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from cattree_service.job_states import JobStatus
from cattree_service.problems import Problem
from cattree_service.store.batch_parts import Enqueue, Part, end_batch, enqueue_due
from cattree_service.store.catalog import absent_model, read_entries
from cattree_service.store.database import Database
from cattree_service.store.datasets import read_dataset
from cattree_service.store.queued import QueuedTable
from cattree_service.store.tables import (
    LIVE_STATUSES,
    batch_is_live,
    batch_parts,
    batches,
    now,
    versions,
)

_QUEUED = QueuedTable(batches, "batch", "request_sha256")


@dataclass(frozen=True)
class NewBatch:
    id: str
    model: str
    version: int
    dataset: str
    format: int
    options: dict[str, Any]
    request_sha256: str
    idempotency_key: str | None


@dataclass(frozen=True)
class Batch(NewBatch):
    position: int
    status: JobStatus
    progress: float
    result: dict[str, Any] | None
    error: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_live(self) -> bool:
        return self.status in LIVE_STATUSES


class BatchRegistry:
    """`on_change` is called after this process has added a batch."""

    def __init__(self, database: Database, max_waiting: int) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._database = database
        self._max_waiting = max_waiting

    def admit(self, idempotency_key: str | None, request_sha256: str) -> Batch | None:
        """The batch that this request repeats, or None if the queue has room for a new one."""
        with self._database.transaction() as connection:
            return self._admit(connection, idempotency_key, request_sha256)

    def add(self, new: NewBatch, parts: Sequence[Part], enqueue: Enqueue) -> Batch:
        """Record a batch and enqueue its first step, unless it repeats another."""
        with self._database.exclusive() as connection:
            if earlier := self._admit(connection, new.idempotency_key, new.request_sha256):
                return earlier
            # Either may have been deleted since the request was checked.
            read_dataset(connection, new.dataset)
            if not (entries := read_entries(connection, versions.c.model == new.model)):
                raise absent_model(connection, new.model)
            entries[0].resolve(new.version)
            state = {"status": "queued", "progress": 0.0, "created_at": now()}
            connection.execute(batches.insert().values(asdict(new) | state))
            rows = [asdict(part) | {"status": "queued"} for part in parts]
            connection.execute(batch_parts.insert(), rows)
            enqueue_due(connection, batch_parts.c.batch == new.id, enqueue)
            batch = _read(connection, new.id)
        self.on_change()
        return batch

    def get(self, batch_id: str) -> Batch:
        with self._database.transaction() as connection:
            return _read(connection, batch_id)

    def find(self, batch_ids: list[str]) -> list[Batch]:
        """Those of the batches that are on record."""
        return self._all(batches.select().where(batches.c.id.in_(batch_ids)))

    def page(
        self, limit: int, before: int | None, model: str | None, status: JobStatus | None
    ) -> list[Batch]:
        """The newest first."""
        return self._all(_QUEUED.newest_first(limit, before, model, status))

    def live_ids(self) -> list[str]:
        return self._ids(batch_is_live)

    def ended_before(self, moment: datetime) -> list[str]:
        return self._ids(batches.c.finished_at < moment)

    def cancel(self, batch_id: str) -> Batch:
        with self._database.exclusive() as connection:
            end_batch(connection, batch_id, status="cancelled")
            batch = _read(connection, batch_id)
        if batch.status != "cancelled":
            raise Problem("job_finished", f"Batch {batch_id} has already {batch.status}.")
        return batch

    def drop_scratch(self, batch_id: str, result_step: int) -> list[str]:
        """Once a batch has ended, forget the parts that are not its result. Returns their keys."""
        with self._database.exclusive() as connection:
            status = connection.scalar(sa.select(batches.c.status).where(batches.c.id == batch_id))
            if status in LIVE_STATUSES:
                return []
            needless = batch_parts.c.step != result_step if status == "succeeded" else sa.true()
            return _delete_parts(connection, batch_id, needless)

    def delete(self, batch_id: str) -> list[str]:
        """Delete a batch, and return the keys of its files."""
        with self._database.exclusive() as connection:
            if (batch := _read(connection, batch_id)).is_live:
                raise Problem(
                    "in_use",
                    f"Batch {batch_id} is {batch.status}. Cancel it or wait for it to end.",
                )
            keys = _delete_parts(connection, batch_id, sa.true())
            connection.execute(batches.delete().where(batches.c.id == batch_id))
        return keys

    def _admit(self, connection: sa.Connection, key: str | None, sha256: str) -> Batch | None:
        row = _QUEUED.admit(connection, key, sha256, self._max_waiting)
        return Batch(**row._mapping) if row else None

    def _all(self, query: sa.Select[*tuple[Any, ...]]) -> list[Batch]:
        with self._database.transaction() as connection:
            return [Batch(**row._mapping) for row in connection.execute(query)]

    def _ids(self, condition: sa.ColumnElement[bool]) -> list[str]:
        with self._database.transaction() as connection:
            return list(connection.scalars(sa.select(batches.c.id).where(condition)))


def _read(connection: sa.Connection, batch_id: str) -> Batch:
    row = connection.execute(batches.select().where(batches.c.id == batch_id)).first()
    if row is None:
        raise Problem(
            "unknown_batch",
            f"There is no batch '{batch_id}'. It may have expired. GET /batches lists them.",
        )
    return Batch(**row._mapping)


def _delete_parts(
    connection: sa.Connection, batch_id: str, which: sa.ColumnElement[bool]
) -> list[str]:
    deletion = batch_parts.delete().where(batch_parts.c.batch == batch_id, which)
    return [key for key in connection.scalars(deletion.returning(batch_parts.c.file_key)) if key]
