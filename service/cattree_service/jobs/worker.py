"""The training worker, which runs one job at a time."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer

from cattree_service.jobs.attempt import Attempt
from cattree_service.jobs.child import Child
from cattree_service.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW, JobQueue
from cattree_service.jobs.upkeep import Upkeep
from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store, new_id

logger = logging.getLogger(__name__)

_BEATS_PER_TIMEOUT = 10
_LONGEST_CLEARING_INTERVAL = 3600
_RETRY_INTERVAL = 1.0
_HAND_BACK_TIMEOUT = 5.0


class Worker:
    """DBOS is global to a process, so a process has one worker and ends with it."""

    def __init__(self, settings: Settings, child: Child) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.waiting_for: str | None = "The worker is waiting for the database."
        self._id = new_id()
        self._child = child
        self._stopping = threading.Event()
        self._working = threading.Lock()
        self._attempt: Attempt | None = None
        self._upkeep: Upkeep | None = None

    def start(self) -> None:
        """Begin to take jobs, once the database answers."""
        # The job's own record counts its attempts, so DBOS need never give up on it.
        DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)(self._workflow())
        while not (upkeep := self._join_queue()):
            if self._stopping.wait(_RETRY_INTERVAL):
                return
        self._upkeep = upkeep
        settings = self.settings
        beat_interval = settings.worker_timeout / _BEATS_PER_TIMEOUT
        shortest_retention = min(settings.job_retention, settings.orphan_retention)
        self._repeat(upkeep.beat, beat_interval)
        self._repeat(upkeep.take_over, beat_interval)
        self._repeat(upkeep.clear_out, min(shortest_retention, _LONGEST_CLEARING_INTERVAL))
        self.waiting_for = None
        logger.info("Worker %s is taking jobs", self._id)

    def stop(self) -> None:
        """Kill the fit and hand its job back. The process must then end with `os._exit`."""
        self._stopping.set()
        leaving = threading.Thread(target=self._leave, daemon=True)
        leaving.start()
        leaving.join(_HAND_BACK_TIMEOUT)
        self._child.kill()

    def _join_queue(self) -> Upkeep | None:
        try:
            self.store.prepare()
            queue = JobQueue(self.store.database)
            upkeep = Upkeep(self._id, self.settings, self.store, queue)
            upkeep.beat()
            queue.client.register_queue(
                QUEUE,
                worker_concurrency=1,
                polling_interval_sec=self.settings.queue_poll_interval,
                on_conflict="always_update",
            )
            self._launch_dbos()
        except (Problem, sa.exc.OperationalError):
            logger.warning(self.waiting_for)
            DBOS.destroy()
            return None
        return upkeep

    def _launch_dbos(self) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._id,
                "system_database_url": self.store.database.url.render_as_string(),
                "system_database_engine": self.store.database.create_engine(),
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "ERROR",
            }
        )
        DBOS.launch()

    def _workflow(self) -> Callable[[str], None]:
        def train(job_id: str) -> None:
            with self._working:
                self._attempt = Attempt(job_id, self.settings, self.store, self._child)
                if not self._stopping.is_set():
                    self._attempt.run()
            if self._stopping.is_set():
                # Never returning keeps the workflow pending, for another worker to recover.
                threading.Event().wait()

        return train

    def _leave(self) -> None:
        if self._attempt:
            self._attempt.stop.set()
        with self._working, suppress(Problem):
            if self._attempt:
                self._attempt.hand_back()
            if self._upkeep:
                self._upkeep.leave()

    def _repeat(self, duty: Callable[[], None], interval: float) -> None:
        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    duty()
                except (Problem, sa.exc.OperationalError, sa.exc.TimeoutError):
                    pass  # An outage, which the store has logged. The next round tries again.
                except Exception:
                    logger.exception("The worker's duty '%s' failed", duty.__name__)
                self._stopping.wait(interval)

        threading.Thread(target=loop, name=duty.__name__, daemon=True).start()
