"""The durable queues: DBOS, in the registry's database. A workflow's id is its job's id.

A worker takes one job at a time from the main queue, and one from the side queue, which is for
small jobs. A job is put on a queue once it is due: when no earlier job of its model is live.
"""

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error

from cattree_service.jobs.request import REQUEST_FORMAT, Envelope
from cattree_service.settings import MIB
from cattree_service.store import Store
from cattree_service.store.database import unavailable
from cattree_service.store.files import StoredFile
from cattree_service.store.jobs import Job, Submission
from cattree_service.store.migrations import queue_migration

# Queued jobs carry these names, so a release that changes one strands them.
APPLICATION = "cattree"
APPLICATION_VERSION = "1"
MAIN_QUEUE = "training"
SIDE_QUEUE = "side-training"
WORKFLOW = "train"

QUEUES = (MAIN_QUEUE, SIDE_QUEUE)

# A job within these limits is small. So is one that leaves its number of trees to training.
_SMALL_CELLS = 250_000
_SMALL_BYTES = 16 * MIB
_SMALL_TREES = 2000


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
            "workflow_name": WORKFLOW,
            "workflow_id": job_id,
            "app_version": APPLICATION_VERSION,
        }
        self.client.enqueue_in_transaction(connection, options, job_id)

    def _is_small(self, request: StoredFile, envelope: Envelope) -> bool:
        cells, size = envelope.cells, request.size
        for dataset_id in filter(None, (envelope.dataset, envelope.validation_dataset)):
            dataset = self._store.datasets.get(dataset_id)
            cells += dataset.rows * len(dataset.columns)
            size += dataset.file.size
        trees = envelope.n_trees or 0
        return cells <= _SMALL_CELLS and size <= _SMALL_BYTES and trees <= _SMALL_TREES
