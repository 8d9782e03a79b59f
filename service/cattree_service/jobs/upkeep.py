"""What every worker does beside training: its heartbeat, repairing the queues, and expiry."""

import logging
import time
from datetime import timedelta

import sqlalchemy as sa
from dbos import DBOS

from cattree_service.jobs.queue import JobQueue
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.store.tables import now, workers

logger = logging.getLogger(__name__)

_JOBS_DELETED_AT_ONCE = 500
_ON_QUEUE = ("ENQUEUED", "PENDING")


class Upkeep:
    def __init__(self, worker_id: str, settings: Settings, store: Store, queue: JobQueue) -> None:
        self._worker_id = worker_id
        self._settings = settings
        self._store = store
        self._queue = queue
        # Each worker's count of beats, and when this process first saw that count. Judging by
        # one clock makes skew between machines harmless.
        self._seen: dict[str, tuple[int, float]] = {}
        self._last_look = 0.0

    def beat(self) -> None:
        beat = workers.update().where(workers.c.id == self._worker_id)
        with self._store.database.transaction() as connection:
            if not connection.execute(beat.values(beats=workers.c.beats + 1)).rowcount:
                connection.execute(workers.insert().values(id=self._worker_id, beats=0))

    def leave(self) -> None:
        """Let another worker take over at once."""
        with self._store.database.transaction() as connection:
            connection.execute(workers.delete().where(workers.c.id == self._worker_id))

    def repair_queues(self, due_ids: list[str]) -> bool:
        """Enqueue each due job that no living worker holds. True if this worker could take one."""
        found = self._queue.client.list_workflows(
            workflow_ids=due_ids, load_input=False, load_output=False
        )
        running = [workflow for workflow in found if workflow.status == "PENDING"]
        # A worker beats before it takes a job, so in this order a new one is not taken for dead.
        if dead := {w.executor_id for w in running if w.executor_id} - self._living_workers():
            logger.warning("Taking over the jobs of workers that are gone: %s", sorted(dead))
            DBOS.recover_workflows(sorted(dead))
        statuses = {workflow.workflow_id: workflow.status for workflow in found}
        off_queue = [job_id for job_id in due_ids if statuses.get(job_id) not in _ON_QUEUE]
        for job_id in off_queue:
            self._enqueue(job_id, has_ended_workflow=job_id in statuses)
        waiting = {w.queue_name for w in found if w.status == "ENQUEUED"}
        busy = {w.queue_name for w in running if w.executor_id == self._worker_id}
        return bool(dead or off_queue or waiting - busy)

    def clear_out(self) -> None:
        settings, store = self._settings, self._store
        expiry = now() - timedelta(seconds=settings.job_retention)
        while job_ids := store.jobs.ended_before(expiry, _JOBS_DELETED_AT_ONCE):
            self._queue.client.delete_workflows(job_ids)
            store.jobs.delete(job_ids)
        store.discard_orphans(now() - timedelta(seconds=settings.orphan_retention))
        store.spool.sweep()

    def _living_workers(self) -> set[str]:
        timeout = self._settings.worker_timeout
        with self._store.database.transaction() as connection:
            beats: dict[str, int] = dict(connection.execute(sa.select(workers)).all())
            moment = time.monotonic()
            if moment - self._last_look > timeout / 2:
                self._seen = {}  # After an outage the others have had no chance to beat either.
            self._last_look = moment
            self._seen = {
                worker: seen if (seen := self._seen.get(worker)) and seen[0] == n else (n, moment)
                for worker, n in beats.items()
            }
            quiet = {w for w, (_, since) in self._seen.items() if moment - since > timeout}
            if quiet:
                connection.execute(workers.delete().where(workers.c.id.in_(quiet)))
        return beats.keys() - quiet

    def _enqueue(self, job_id: str, has_ended_workflow: bool) -> None:
        """A workflow ends before its job if the job was not yet due, or was taken over."""
        if has_ended_workflow:
            if not self._store.jobs.get(job_id).is_live:
                return
            self._queue.client.delete_workflow(job_id)
        self._store.jobs.enqueue_if_due(job_id, self._queue.enqueue)
