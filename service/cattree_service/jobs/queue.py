"""The durable queues: DBOS, in the registry's database. A workflow has its job's or part's id.

A worker takes one job at a time from the main queue, and one from the side queue, which is for
small jobs. A job is put on a queue once it is due: when no earlier job of its model is live.
Beside those, a worker takes one part of a batch at a time from the scoring queue.
"""

from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error

from cattree_service.batches.options import BatchOptions, Step, plan
from cattree_service.jobs import workflows
from cattree_service.jobs.request import REQUEST_FORMAT, Envelope
from cattree_service.settings import MIB
from cattree_service.store import Store
from cattree_service.store.batch_parts import Part
from cattree_service.store.batches import Batch, NewBatch
from cattree_service.store.database import unavailable
from cattree_service.store.files import StoredFile
from cattree_service.store.jobs import Job, Submission
from cattree_service.store.migrations import queue_migration

# Queued jobs carry these names, so a release that changes one strands them.
APPLICATION = "cattree"
APPLICATION_VERSION = "1"
MAIN_QUEUE = "training"
SIDE_QUEUE = "side-training"
SCORING_QUEUE = "scoring"

# Each queue, and the seconds between DBOS's looks at it. Those are only a safeguard, as a worker
# wakes a queue when a task is due. A worker of release 0.1.0 serves every queue in the database but
# never wakes one, so this wait is what keeps it from a batch, which it could not run.
QUEUES = {MAIN_QUEUE: 10.0, SIDE_QUEUE: 10.0, SCORING_QUEUE: 1e9}

# A job within these limits is small. So is one that leaves its number of trees to training.
_SMALL_CELLS = 250_000
_SMALL_BYTES = 16 * MIB
_SMALL_TREES = 2000
_DELETED_AT_ONCE = 500


class JobQueue:
    def __init__(self, store: Store) -> None:
        """Create DBOS's tables if they are not there yet."""
        self._store = store
        database = store.database
        try:
            with queue_migration(database):
                DBOS.migrate(database.url.render_as_string(hide_password=False))
        except dbos_error.DBOSInitializationError as error:
            raise unavailable() from error
        self.client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def submit(
        self, job_id: str, request: StoredFile, envelope: Envelope, idempotency_key: str | None
    ) -> Job:
        """Add a job, or return the one that this request repeats."""
        new = Submission(
            id=job_id,
            model=envelope.model,
            request=request,
            format=REQUEST_FORMAT.current,
            dataset=envelope.dataset,
            validation_dataset=envelope.validation_dataset,
            idempotency_key=idempotency_key,
            on_side_queue=self._is_small(request, envelope),
        )
        return self._store.jobs.add(new, self.enqueue)

    def enqueue(self, connection: sa.Connection, job_id: str, on_side_queue: bool) -> None:
        """Does nothing if the job has a workflow already."""
        options: EnqueueOptions = {
            "queue_name": SIDE_QUEUE if on_side_queue else MAIN_QUEUE,
            "workflow_name": workflows.TRAIN,
            "workflow_id": job_id,
            "app_version": APPLICATION_VERSION,
        }
        self.client.enqueue_in_transaction(connection, options, job_id)

    def submit_batch(self, new: NewBatch, n_rows: int, options: BatchOptions) -> Batch:
        """Add a batch, or return the one that this request repeats."""
        parts = [
            Part(f"{new.id}-{step.name.lower()}-{number}", new.id, step.value, number, start, stop)
            for step, number, start, stop in plan(n_rows, options)
        ]
        return self._store.batches.add(new, parts, self.enqueue_part)

    def enqueue_part(self, connection: sa.Connection, part_id: str, number: int) -> None:
        """Low numbers go first, so that a short batch need not wait for all of a long one."""
        options: EnqueueOptions = {
            "queue_name": SCORING_QUEUE,
            "workflow_name": workflows.SCORE,
            "workflow_id": part_id,
            "app_version": APPLICATION_VERSION,
            "priority": number + 1,
        }
        self.client.enqueue_in_transaction(connection, options, part_id)

    def close_batch(self, batch_id: str) -> list[str]:
        """Take an ended batch off the queue. Returns the keys of the files that are needless."""
        with self._store.database.outage_as_problem():
            if waiting := self._part_ids(["ENQUEUED"], workflow_id_prefix=batch_id):
                self.client.cancel_workflows(waiting)
        return self._store.batches.drop_scratch(batch_id, Step.SCORE.value)

    def forget_ended_parts(self) -> None:
        while ended := self._part_ids(["SUCCESS", "ERROR", "CANCELLED"], limit=_DELETED_AT_ONCE):
            self.client.delete_workflows(ended)

    def _part_ids(self, statuses: list[str], **which: Any) -> list[str]:
        found = self.client.list_workflows(
            name=workflows.SCORE, status=statuses, load_input=False, load_output=False, **which
        )
        return [workflow.workflow_id for workflow in found]

    def _is_small(self, request: StoredFile, envelope: Envelope) -> bool:
        cells, size = envelope.cells, request.size
        for dataset_id in filter(None, (envelope.dataset, envelope.validation_dataset)):
            dataset = self._store.datasets.get(dataset_id)
            cells += dataset.rows * len(dataset.columns)
            size += dataset.file.size
        trees = envelope.n_trees or 0
        return cells <= _SMALL_CELLS and size <= _SMALL_BYTES and trees <= _SMALL_TREES
