"""What every worker does beside training: beat, take over from the dead, and clear out the old."""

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

    def take_over(self) -> None:
        """Put back on the queue each live job that no living worker holds."""
        job_ids = self._store.jobs.live_ids()
        # A worker beats before it takes a job, so reading in this order condemns no newcomer.
        holders = self._holders(job_ids)
        living = self._living_workers()
        if dead := {holder for holder in holders.values() if holder and holder not in living}:
            logger.warning("Taking over the jobs of workers that are gone: %s", sorted(dead))
            DBOS.recover_workflows(sorted(dead))
        # An attempt that lost its job to a worker which then died has ended the job's workflow.
        if stranded := set(job_ids) - holders.keys():
            self._enqueue_again(stranded)

    def clear_out(self) -> None:
        settings, store = self._settings, self._store
        expiry = now() - timedelta(seconds=settings.job_retention)
        while job_ids := store.jobs.ended_before(expiry, _JOBS_DELETED_AT_ONCE):
            self._queue.client.delete_workflows(job_ids)
            store.jobs.delete(job_ids)
        store.discard_orphans(now() - timedelta(seconds=settings.orphan_retention))
        store.spool.sweep()

    def _holders(self, job_ids: list[str]) -> dict[str, str | None]:
        """The worker that holds each of these jobs that is on the queue. None if it waits."""
        if not job_ids:
            return {}
        workflows = self._queue.client.list_workflows(
            workflow_ids=job_ids,
            status=["ENQUEUED", "PENDING"],
            load_input=False,
            load_output=False,
        )
        return {w.workflow_id: w.executor_id if w.status == "PENDING" else None for w in workflows}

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

    def _enqueue_again(self, job_ids: set[str]) -> None:
        for job_id in job_ids.intersection(self._store.jobs.live_ids()):
            logger.warning("Job %s was off the queue, and goes back on it", job_id)
            self._queue.client.delete_workflow(job_id)
            with self._store.database.transaction() as connection:
                self._queue.enqueue(connection, job_id)
