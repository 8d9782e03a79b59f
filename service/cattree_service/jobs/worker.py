"""The worker. It runs at once one training job of any size, a small one, and a part of a batch."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any

from dbos import DBOS

from cattree_service.jobs import executor
from cattree_service.jobs.attempt import Attempt
from cattree_service.jobs.kinds import KINDS
from cattree_service.jobs.kinds.kind import Kind
from cattree_service.jobs.pool import ChildPool
from cattree_service.jobs.queue import JobQueue
from cattree_service.jobs.upkeep import Upkeep
from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store, new_id

logger = logging.getLogger(__name__)

_BEATS_PER_TIMEOUT = 4
_REPAIRS_PER_TIMEOUT = 10
_LONGEST_CLEARING_INTERVAL = 3600
_RETRY_INTERVAL = 1.0
_HAND_BACK_TIMEOUT = 5.0
_POLL_INTERVAL = 0.05
_FIRST_RECHECK = 0.005
_NOTIFIED_POLL_INTERVAL = 1.0
# How long an idle worker polls on one connection, which a failover may have left behind.
_IDLE_ROUND = 5.0


class Worker:
    """DBOS is global to a process, so a process has one worker and ends with it.

    A worker that is `notified` of new jobs need not look for them as often.
    """

    def __init__(
        self, settings: Settings, children: ChildPool, notified: threading.Event | None = None
    ) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.waiting_for: str | None = "The worker is waiting for the database."
        self._id = new_id()
        self._children = children
        self._poll_interval = settings.queue_poll_interval or (
            _NOTIFIED_POLL_INTERVAL if notified else _POLL_INTERVAL
        )
        self._stopping = threading.Event()
        self._must_poll = notified is None
        self._notified = notified or threading.Event()
        self._has_room = False  # since the last look at the queues
        self._attempts: list[Attempt] = []
        self._upkeep: Upkeep | None = None

    def start(self) -> None:
        """Begin to take jobs, once the database answers."""
        # The job's own record counts its attempts, so DBOS need never give up on it.
        for name in KINDS:
            DBOS.workflow(name=name, max_recovery_attempts=None)(self._workflow(name))
        while not (upkeep := self._join_queue()):
            if self._stopping.wait(_RETRY_INTERVAL):
                return
        settings = self.settings
        shortest_retention = min(
            settings.job_retention,
            settings.batch_retention,
            settings.orphan_retention,
            settings.drift_retention,
        )
        self._repeat(upkeep.beat, settings.worker_timeout / _BEATS_PER_TIMEOUT)
        self._repeat(upkeep.clear_out, min(shortest_retention, _LONGEST_CLEARING_INTERVAL))
        threading.Thread(target=self._follow_jobs, args=(upkeep,), daemon=True).start()
        self.waiting_for = None
        logger.info("Worker %s is taking jobs", self._id)

    def stop(self) -> None:
        """Kill the children and hand the tasks back. The process must then end with `os._exit`."""
        self._stopping.set()
        leaving = threading.Thread(target=self._leave, daemon=True)
        leaving.start()
        leaving.join(_HAND_BACK_TIMEOUT)
        self._children.kill()

    def _join_queue(self) -> Upkeep | None:
        try:
            self.store.prepare()
            queue = JobQueue(self.store)
            upkeep = Upkeep(self._id, self.settings, self.store, queue)
            upkeep.beat()
            self._upkeep = upkeep  # A workflow may start as soon as DBOS has.
            with self.store.database.outage_as_problem():
                executor.launch(self._id, self.store.database, queue)
        except Problem:
            logger.warning(self.waiting_for)
            DBOS.destroy()
            return None
        return upkeep

    def _workflow(self, name: str) -> Callable[[str], None]:
        def run(task_id: str) -> None:
            assert self._upkeep is not None
            attempt = Attempt(self._upkeep.kinds[name], task_id, self._children)
            self._attempts.append(attempt)
            if self._stopping.is_set():
                attempt.stop.set()
            # Outside the workflow's context, where DBOS refuses to enqueue a batch's next step.
            Context().run(attempt.run)
            if self._stopping.is_set():
                # Never returning keeps the workflow pending, for another worker to recover.
                threading.Event().wait()
            self._attempts.remove(attempt)
            self._has_room = True
            self._notified.set()

        return run

    def _follow_jobs(self, upkeep: Upkeep) -> None:
        """Wake the queues as soon as they have a job that this worker has room for."""
        repair_interval = self.settings.worker_timeout / _REPAIRS_PER_TIMEOUT
        next_repair, recheck = 0.0, _FIRST_RECHECK
        due: dict[str, Kind[Any]] = {}
        while not self._stopping.is_set():
            pause = self._poll_interval
            self._notified.clear()
            with self._surviving("follow jobs"):
                before, due = set(due), upkeep.due()
                # A task has ended: there may be room, and its model's next job is on no queue.
                if self._has_room or before.difference(due):
                    self._has_room = False
                    next_repair, recheck = 0.0, _FIRST_RECHECK
                elif not before.issuperset(due):  # A new job is on its queue, as a rule.
                    executor.wake_queues()
                    next_repair = time.monotonic() + _POLL_INTERVAL
                if due and time.monotonic() >= next_repair:
                    if can_take_one := upkeep.repair_queues(due):
                        executor.wake_queues()
                    # A queue may still count a job that has just ended, so look again soon.
                    interval = recheck if can_take_one else repair_interval
                    recheck = min(2 * recheck, _POLL_INTERVAL)
                    next_repair = time.monotonic() + interval
                if due:
                    pause = min(pause, next_repair - time.monotonic())
                elif self._must_poll:
                    self.store.wait_for_work(self._poll_interval, _IDLE_ROUND)
                    pause = 0
            self._notified.wait(pause)

    def _leave(self) -> None:
        attempts = self._attempts[:]
        for attempt in attempts:
            attempt.stop.set()
        with suppress(Problem):
            for attempt in attempts:
                attempt.hand_back()
            if self._upkeep:
                self._upkeep.leave()

    def _repeat(self, duty: Callable[[], None], interval: float) -> None:
        def loop() -> None:
            while not self._stopping.is_set():
                with self._surviving(duty.__name__):
                    duty()
                self._stopping.wait(interval)

        threading.Thread(target=loop, name=duty.__name__, daemon=True).start()

    @contextmanager
    def _surviving(self, duty: str) -> Iterator[None]:
        try:
            with self.store.database.outage_as_problem():
                yield
        except Problem:
            pass  # The store has logged it, and the next round tries again.
        except Exception:
            logger.exception("The worker's duty '%s' failed", duty)
