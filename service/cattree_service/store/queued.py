"""What the records of jobs and of batches share: admitting a request, and listing."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from cattree_service.job_states import JobStatus
from cattree_service.problems import Problem

Row = sa.Row[*tuple[Any, ...]]


class QueuedTable(NamedTuple):
    table: sa.Table
    noun: str
    sha256_column: str  # of the request's body

    def admit(
        self, connection: sa.Connection, key: str | None, sha256: str, max_waiting: int
    ) -> Row | None:
        """The row that this request repeats, or None if the queue has room for a new one."""
        table = self.table
        same_key = table.select().where(table.c.idempotency_key == key)
        if key is not None and (row := connection.execute(same_key).first()):
            if getattr(row, self.sha256_column) != sha256:
                raise Problem(
                    "idempotency_key_reused",
                    f"This Idempotency-Key started {self.noun} {row.id} with another body. "
                    "Send the same body, or a new key.",
                )
            return row
        waiting = sa.select(sa.func.count()).where(table.c.status == "queued")
        if connection.execute(waiting).scalar_one() >= max_waiting:
            raise Problem(
                "queue_full",
                f"The queue is at its limit of {max_waiting:,} waiting {table.name} "
                f"(CATTREE_MAX_WAITING_JOBS). Try again later, or cancel a {self.noun}.",
            )
        return None

    def newest_first(
        self, limit: int, before: int | None, model: str | None, status: JobStatus | None
    ) -> sa.Select[*tuple[Any, ...]]:
        table = self.table
        query = table.select().order_by(table.c.position.desc()).limit(limit)
        if before is not None:
            query = query.where(table.c.position < before)
        if model is not None:
            query = query.where(table.c.model == model)
        if status is not None:
            query = query.where(table.c.status == status)
        return query
