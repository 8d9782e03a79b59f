"""Job records. The queue decides who runs a job; these rows decide what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import sqlalchemy as sa

from cattree_service import logs
from cattree_service.job_states import JobStage, JobStatus
from cattree_service.problems import Problem
from cattree_service.store.database import Database
from cattree_service.store.datasets import read_dataset
from cattree_service.store.files import StoredFile
from cattree_service.store.models import NewVersion, add_version
from cattree_service.store.queued import QueuedTable
from cattree_service.store.tables import LIVE_STATUSES, job_is_live, jobs, now

# Takes a job's id, and whether it is for the side queue.
Enqueue = Callable[[sa.Connection, str, bool], None]

_QUEUED = QueuedTable(jobs, "job", "file_sha256")
_REPORTED_IN_JOB = ("task", "columns", "metrics", "warnings")

_earlier = jobs.alias("earlier")
# A model's jobs run one after another, so that its versions keep the order of their requests.
_IS_DUE = job_is_live & ~sa.exists().where(
    _earlier.c.status.in_(LIVE_STATUSES),
    _earlier.c.model == jobs.c.model,
    _earlier.c.position < jobs.c.position,
)
_DUE_JOBS = sa.select(jobs.c.id, jobs.c.on_side_queue).where(_IS_DUE).order_by(jobs.c.position)


@dataclass(frozen=True)
class Submission:
    id: str
    model: str
    request: StoredFile
    format: int
    dataset: str | None
    validation_dataset: str | None
    idempotency_key: str | None
    on_side_queue: bool


@dataclass(frozen=True)
class Job(Submission):
    position: int
    request_id: str | None
    status: JobStatus
    stage: JobStage | None
    progress: float
    attempts: int
    result: dict[str, Any] | None
    error: dict[str, Any] | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_live(self) -> bool:
        return self.status in LIVE_STATUSES


class JobRegistry:
    """A write that takes an `owner` holds only while that attempt still owns a running job.

    `on_change` is called after this process has added or cancelled a job.
    """

    def __init__(self, database: Database, max_waiting: int) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._database = database
        self._max_waiting = max_waiting

    def admit(self, idempotency_key: str | None, request_sha256: str) -> Job | None:
        """The job that this request repeats, or None if the queue has room for a new one."""
        with self._database.transaction() as connection:
            return self._admit(connection, idempotency_key, request_sha256)

    def add(self, new: Submission, enqueue: Enqueue) -> Job:
        """Record a job, unless it repeats another. If it is due, enqueue it in that transaction."""
        with self._database.exclusive() as connection:
            if earlier := self._admit(connection, new.idempotency_key, new.request.sha256):
                return earlier
            for dataset in filter(None, (new.dataset, new.validation_dataset)):
                read_dataset(connection, dataset)
            connection.execute(
                jobs.insert().values(
                    id=new.id,
                    model=new.model,
                    status="queued",
                    progress=0.0,
                    format=new.format,
                    dataset=new.dataset,
                    validation_dataset=new.validation_dataset,
                    idempotency_key=new.idempotency_key,
                    on_side_queue=new.on_side_queue,
                    request_id=logs.request_id.get(),
                    attempts=0,
                    created_at=now(),
                    **new.request.to_columns(),
                )
            )
            _enqueue_if_due(connection, new.id, enqueue)
            job = _read(connection, new.id)
        self.on_change()
        return job

    def enqueue_if_due(self, job_id: str, enqueue: Enqueue) -> None:
        with self._database.exclusive() as connection:
            _enqueue_if_due(connection, job_id, enqueue)

    def get(self, job_id: str) -> Job:
        with self._database.transaction() as connection:
            return _read(connection, job_id)

    def find(self, job_ids: list[str]) -> list[Job]:
        """Those of the jobs that are on record."""
        query = jobs.select().where(jobs.c.id.in_(job_ids))
        with self._database.transaction() as connection:
            return [_job_of(row) for row in connection.execute(query)]

    def page(
        self,
        limit: int,
        before: int | None = None,
        model: str | None = None,
        status: JobStatus | None = None,
    ) -> list[Job]:
        """The newest first."""
        query = _QUEUED.newest_first(limit, before, model, status)
        with self._database.transaction() as connection:
            return [_job_of(row) for row in connection.execute(query)]

    def count_by_status(self, model: str | None = None) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)
        if model is not None:
            query = query.where(jobs.c.model == model)
        with self._database.transaction() as connection:
            return dict.fromkeys(get_args(JobStatus), 0) | dict(connection.execute(query).all())

    def live_ids(self) -> list[str]:
        query = sa.select(jobs.c.id).where(job_is_live).order_by(jobs.c.position)
        with self._database.transaction() as connection:
            return list(connection.scalars(query))

    def due_ids(self) -> list[str]:
        """The earliest live job of each model."""
        with self._database.reading() as connection:
            return list(connection.scalars(_DUE_JOBS))

    def is_live(self, job_id: str) -> bool:
        return self.get(job_id).is_live

    def cancel(self, job_id: str) -> Job:
        ending = jobs.update().where(jobs.c.id == job_id, job_is_live)
        with self._database.exclusive() as connection:
            connection.execute(ending.values(status="cancelled", finished_at=now()))
            job = _read(connection, job_id)
        self.on_change()
        if job.status != "cancelled":
            raise Problem("job_finished", f"Job {job_id} has already {job.status}.")
        return job

    def claim(self, job_id: str, owner: str) -> Job | None:
        """Start an attempt, which disowns any earlier one. None if the job is not due."""
        return self._update(
            job_id,
            _IS_DUE,
            status="running",
            stage="waiting",
            owner=owner,
            attempts=jobs.c.attempts + 1,
            progress=0.0,
            started_at=now(),
        )

    def report(self, job_id: str, owner: str, stage: JobStage, progress: float) -> bool:
        """Record progress. False if the job was cancelled or taken over."""
        return self._update(job_id, _owned_by(owner), stage=stage, progress=progress) is not None

    def release(self, job_id: str, owner: str) -> None:
        """Hand a job back, without counting the attempt."""
        self._update(
            job_id, _owned_by(owner), status="queued", attempts=jobs.c.attempts - 1, progress=0.0
        )

    def fail(self, job_id: str, owner: str, problem: Problem) -> bool:
        values = {"status": "failed", "error": problem.to_plain(), "finished_at": now()}
        with self._database.using_reserve():  # The problem may be a full disk.
            return self._update(job_id, _owned_by(owner), **values) is not None

    def succeed(self, job: Job, owner: str, file: StoredFile, new: NewVersion) -> bool:
        """Publish the job's one version. False if the job was cancelled or taken over."""
        is_job = jobs.c.id == job.id
        with self._database.exclusive() as connection:
            ending = jobs.update().where(is_job, _owned_by(owner))
            values = {"status": "succeeded", "progress": 1.0, "finished_at": now()}
            if connection.execute(ending.values(values)).rowcount:
                result = {key: new.summary[key] for key in _REPORTED_IN_JOB}
                result["version"] = add_version(
                    connection, job.model, file, new, job.id, job.request_id
                )
                connection.execute(jobs.update().where(is_job).values(result=result))
            # Read back, since this may be the retry of a commit whose reply was lost.
            won = is_job & (jobs.c.status == "succeeded") & (jobs.c.owner == owner)
            return connection.scalar(sa.select(jobs.c.id).where(won)) is not None

    def ended_before(self, moment: datetime, limit: int) -> list[str]:
        query = sa.select(jobs.c.id).where(jobs.c.finished_at < moment).limit(limit)
        with self._database.transaction() as connection:
            return list(connection.scalars(query))

    def delete(self, job_ids: list[str]) -> None:
        with self._database.transaction() as connection:
            connection.execute(jobs.delete().where(jobs.c.id.in_(job_ids)))

    def _admit(self, connection: sa.Connection, key: str | None, sha256: str) -> Job | None:
        row = _QUEUED.admit(connection, key, sha256, self._max_waiting)
        return _job_of(row) if row else None

    def _update(self, job_id: str, condition: sa.ColumnElement[bool], **values: Any) -> Job | None:
        update = jobs.update().where(jobs.c.id == job_id, condition).values(values)
        with self._database.transaction() as connection:
            rows = connection.execute(update.returning(jobs)).all()
        return _job_of(rows[0]) if rows else None


def _enqueue_if_due(connection: sa.Connection, job_id: str, enqueue: Enqueue) -> None:
    """A job leaves the side queue free if the main one is empty, as a small job may be slow too."""
    due = {row.id: bool(row.on_side_queue) for row in connection.execute(_DUE_JOBS)}
    if job_id not in due:
        return
    if all(due.values()):
        due[job_id] = False
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(on_side_queue=False))
    enqueue(connection, job_id, due[job_id])


def _owned_by(owner: str) -> sa.ColumnElement[bool]:
    return (jobs.c.status == "running") & (jobs.c.owner == owner)


def _read(connection: sa.Connection, job_id: str) -> Job:
    row = connection.execute(jobs.select().where(jobs.c.id == job_id)).first()
    if row is None:
        raise Problem("unknown_job", f"There is no job '{job_id}'. GET /jobs lists them.")
    return _job_of(row)


def _job_of(row: sa.Row[*tuple[Any, ...]]) -> Job:
    values = {name: getattr(row, name) for name in Job.__dataclass_fields__.keys() - {"request"}}
    # Release 0.1.0 writes neither the stage nor the queue.
    stages = {"queued": "waiting", "running": row.stage or "fitting"}
    values |= {"stage": stages.get(row.status), "on_side_queue": bool(row.on_side_queue)}
    return Job(request=StoredFile.of(row), **values)
