"""The parts of batches. The queue decides who runs a part; these rows decide what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from cattree_service.job_states import JobStage
from cattree_service.problems import Problem
from cattree_service.store.database import Database
from cattree_service.store.drift_counts import Counts, add_batch_counts
from cattree_service.store.files import StoredFile
from cattree_service.store.tables import LIVE_STATUSES, batch_is_live, batches, now
from cattree_service.store.tables import batch_parts as parts

# Takes a part's id and its number.
Enqueue = Callable[[sa.Connection, str, int], None]
# Makes a batch's result from those of its last step's parts, in order.
Summarise = Callable[[list[dict[str, Any]]], dict[str, Any]]

_is_live = parts.c.status.in_(LIVE_STATUSES)
_earlier = parts.alias("earlier")
# A step begins once every part of the one before has succeeded.
_IS_DUE = _is_live & ~sa.exists().where(
    _earlier.c.batch == parts.c.batch,
    _earlier.c.step < parts.c.step,
    _earlier.c.status.in_(LIVE_STATUSES),
)
_DUE_PARTS = sa.select(parts.c.id).where(_IS_DUE)


@dataclass(frozen=True)
class Part:
    id: str
    batch: str
    step: int
    number: int
    start: int
    stop: int
    attempts: int = 0


class PartRegistry:
    """A write that takes an `owner` holds only while that attempt still owns a running part."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def due_ids(self) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(_DUE_PARTS))

    def is_live(self, part_id: str) -> bool:
        return self._exists(parts.c.id == part_id, _is_live)

    def enqueue_if_due(self, part_id: str, enqueue: Enqueue) -> None:
        with self._database.exclusive() as connection:
            enqueue_due(connection, parts.c.id == part_id, enqueue)

    def files(self, batch_id: str, step: int) -> list[StoredFile]:
        """What a finished step has made, in the rows' order."""
        with self._database.transaction() as connection:
            return [StoredFile.of(row) for row in connection.execute(_of_step(batch_id, step))]

    def claim(self, part_id: str, owner: str) -> Part | None:
        """Start an attempt, which disowns any earlier one. None if the part is not due."""
        claim = parts.update().where(parts.c.id == part_id, _IS_DUE)
        claim = claim.values(status="running", owner=owner, attempts=parts.c.attempts + 1)
        with self._database.exclusive() as connection:
            rows = connection.execute(claim.returning(*parts.c[*Part.__dataclass_fields__])).all()
            if not rows:
                return None
            part = Part(*rows[0])
            start = batches.update().where(batches.c.id == part.batch, batches.c.status == "queued")
            connection.execute(start.values(status="running", started_at=now()))
        return part

    def report(self, part_id: str, owner: str, stage: JobStage, progress: float) -> bool:
        """False if the part was cancelled or taken over. Progress counts only whole parts."""
        return self._exists(_owned(part_id, owner))

    def release(self, part_id: str, owner: str) -> None:
        """Hand a part back, without counting the attempt."""
        values = {"status": "queued", "attempts": parts.c.attempts - 1}
        with self._database.transaction() as connection:
            connection.execute(parts.update().where(_owned(part_id, owner)).values(values))

    def fail(self, part_id: str, owner: str, problem: Problem) -> bool:
        """Fail the part's whole batch."""
        with self._database.exclusive() as connection:
            batch_id = connection.scalar(sa.select(parts.c.batch).where(_owned(part_id, owner)))
            if batch_id is not None:
                end_batch(connection, batch_id, status="failed", error=problem.to_plain())
        return batch_id is not None

    def succeed(
        self,
        part: Part,
        owner: str,
        file: StoredFile,
        result: dict[str, Any],
        counts: Counts | None,
        enqueue: Enqueue,
        summarise: Summarise,
    ) -> bool:
        """Record the part's file and its rows' counts, once. False if cancelled or taken over."""
        values = {"status": "succeeded", "result": result, **file.to_columns()}
        with self._database.exclusive() as connection:
            ending = parts.update().where(_owned(part.id, owner)).values(values)
            if connection.execute(ending).rowcount:
                if counts is not None:
                    add_batch_counts(connection, part.batch, counts)
                _advance(connection, part, enqueue, summarise)
            # Read back, since this may be the retry of a commit whose reply was lost.
            won = sa.select(parts.c.id).where(parts.c.id == part.id, parts.c.file_key == file.key)
            return connection.scalar(won) is not None

    def _exists(self, *conditions: sa.ColumnElement[bool]) -> bool:
        with self._database.transaction() as connection:
            return connection.scalar(sa.select(parts.c.id).where(*conditions)) is not None


def enqueue_due(connection: sa.Connection, which: sa.ColumnElement[bool], enqueue: Enqueue) -> None:
    due = sa.select(parts.c.id, parts.c.number).where(which, _IS_DUE)
    for part_id, number in connection.execute(due).all():
        enqueue(connection, part_id, number)


def end_batch(connection: sa.Connection, batch_id: str, **values: Any) -> None:
    """Does nothing to a batch that has ended. The transaction must be exclusive."""
    ending = batches.update().where(batches.c.id == batch_id, batch_is_live)
    connection.execute(ending.values(finished_at=now(), **values))
    unfinished = parts.update().where(parts.c.batch == batch_id, _is_live)
    connection.execute(unfinished.values(status="cancelled"))


def _advance(connection: sa.Connection, done: Part, enqueue: Enqueue, summarise: Summarise) -> None:
    of_batch = parts.c.batch == done.batch
    found = connection.execute(sa.select(parts.c.step, parts.c.status).where(of_batch)).all()
    steps_left = [step for step, status in found if status in LIVE_STATUSES]
    if not steps_left:
        results = [row.result for row in connection.execute(_of_step(done.batch, done.step))]
        result = summarise(results)
        end_batch(connection, done.batch, status="succeeded", progress=1.0, result=result)
        return
    progress = 1 - len(steps_left) / len(found)
    connection.execute(batches.update().where(batches.c.id == done.batch).values(progress=progress))
    if done.step not in steps_left:
        enqueue_due(connection, of_batch, enqueue)


def _of_step(batch_id: str, step: int) -> sa.Select[*tuple[Any, ...]]:
    of_step = parts.select().where(parts.c.batch == batch_id, parts.c.step == step)
    return of_step.order_by(parts.c.number)


def _owned(part_id: str, owner: str) -> sa.ColumnElement[bool]:
    return (parts.c.id == part_id) & (parts.c.status == "running") & (parts.c.owner == owner)
