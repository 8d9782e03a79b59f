"""What every worker does beside its jobs: its heartbeat, repairing the queues, and expiry."""

import logging
import time
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from dbos import DBOS

from cattree_service.jobs.kinds import KINDS
from cattree_service.jobs.kinds.kind import Kind
from cattree_service.jobs.queue import JobQueue
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.store.tables import now, workers

logger = logging.getLogger(__name__)

_ON_QUEUE = ("ENQUEUED", "PENDING")


class Upkeep:
    def __init__(self, worker_id: str, settings: Settings, store: Store, queue: JobQueue) -> None:
        self._worker_id = worker_id
        self._settings = settings
        self._store = store
        self._queue = queue
        self.kinds = {name: kind(settings, store, queue) for name, kind in KINDS.items()}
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

    def due(self) -> dict[str, Kind[Any]]:
        """The id of each task that is due, with its kind."""
        return {task: kind for kind in self.kinds.values() for task in kind.records.due_ids()}

    def repair_queues(self, due: dict[str, Kind[Any]]) -> bool:
        """Enqueue each due task that no living worker holds. True if this worker could take one."""
        found = self._queue.client.list_workflows(
            workflow_ids=list(due), load_input=False, load_output=False
        )
        running = [workflow for workflow in found if workflow.status == "PENDING"]
        # A worker beats before it takes a job, so in this order a new one is not taken for dead.
        if dead := {w.executor_id for w in running if w.executor_id} - self._living_workers():
            logger.warning("Taking over the jobs of workers that are gone: %s", sorted(dead))
            DBOS.recover_workflows(sorted(dead))
        statuses = {workflow.workflow_id: workflow.status for workflow in found}
        off_queue = [task_id for task_id in due if statuses.get(task_id) not in _ON_QUEUE]
        for task_id in off_queue:
            self._enqueue(due[task_id], task_id, has_ended_workflow=task_id in statuses)
        waiting = {w.queue_name for w in found if w.status == "ENQUEUED"}
        busy = {w.queue_name for w in running if w.executor_id == self._worker_id}
        return bool(dead or off_queue or waiting - busy)

    def clear_out(self) -> None:
        settings, store = self._settings, self._store
        for kind in self.kinds.values():
            kind.expire()
        store.drift_counts.expire(settings.drift_retention)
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

    def _enqueue(self, kind: Kind[Any], task_id: str, has_ended_workflow: bool) -> None:
        """A workflow ends before its task if the task was not yet due, or was taken over."""
        if has_ended_workflow:
            if not kind.records.is_live(task_id):
                return
            self._queue.client.delete_workflow(task_id)
        kind.enqueue_if_due(task_id)
