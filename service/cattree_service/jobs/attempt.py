"""One worker's attempt at one task, of any kind: claim it, do it, and record how it ended."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from cattree_service.job_states import JobStage
from cattree_service.jobs.child import ChildDied, Stopped
from cattree_service.jobs.kinds.kind import Kind, Task
from cattree_service.jobs.pool import ChildPool
from cattree_service.problems import Problem
from cattree_service.store import new_id

logger = logging.getLogger(__name__)

T = TypeVar("T")

_REPORT_INTERVAL = 0.25
_RETRY_INTERVAL = 1.0


class Attempt:
    """Setting `stop` kills the child, and ends any wait for the database or storage."""

    def __init__(self, kind: Kind[Any], task_id: str, children: ChildPool) -> None:
        self.stop = threading.Event()
        self._task_id = task_id
        self._kind = kind
        self._records = kind.records
        self._children = children
        self.owner = new_id()
        self._progress: tuple[JobStage, float] = ("waiting", 0.0)
        self._done = threading.Event()
        self._ended = threading.Event()
        self._started = time.monotonic()

    def run(self) -> None:
        """Work until the task has ended, or is no longer this attempt's."""
        try:
            while task := self.patiently(self._records.claim, self._task_id, self.owner):
                try:
                    return self._run_claimed(task)
                except ChildDied as death:
                    logger.warning("The process that ran %s died: %s", task.id, death)
        except Stopped:
            pass
        finally:
            self._ended.set()
        return None

    def hand_back(self) -> None:
        """Call after setting `stop`."""
        self._ended.wait()
        self._records.release(self._task_id, self.owner)

    def _run_claimed(self, task: Task) -> None:
        logger.info("%s %s started, attempt %d", self._kind.subject, task.id, task.attempts)
        self._set_progress("reading", 0.0)
        done = self._done = threading.Event()
        # Reports block during an outage, so they stay off the thread that enforces the limits.
        threading.Thread(target=self._report_until, args=(done,), daemon=True).start()
        try:
            self._check_attempts(task)
            with self._kind.store.spool.folder() as folder:
                if self._kind.work(task, self, folder):
                    logger.info("%s %s succeeded", self._kind.subject, task.id)
                    self._kind.tidy(task, "succeeded", time.monotonic() - self._started)
        except Problem as problem:
            self._fail(task, problem)
        except (Stopped, ChildDied):
            raise
        except Exception:
            logger.exception("%s %s met an unexpected error", self._kind.subject, task.id)
            self._fail(
                task, Problem("internal_error", "The job failed. The worker's log has more.")
            )
        finally:
            done.set()

    def _check_attempts(self, task: Task) -> None:
        if task.attempts > self._kind.settings.job_attempts:
            raise Problem(
                "worker_lost",
                f"The process running this job died {task.attempts - 1} times "
                "(CATTREE_JOB_ATTEMPTS). The usual cause is a lack of memory: use less data, "
                "or give the worker more.",
            )

    def _fail(self, task: Task, problem: Problem) -> None:
        if self.patiently(self._records.fail, task.id, self.owner, problem, also="storage_full"):
            # The detail may quote the rows, which must stay out of the log.
            logger.info("%s %s failed: %s", self._kind.subject, task.id, problem.code)
            self._kind.tidy(task, problem.code, time.monotonic() - self._started)

    def in_child(self, arguments: Mapping[str, Any]) -> Any:
        return self._children.run((self._kind.workflow, arguments), self.stop, self._set_progress)

    def stop_reporting(self) -> None:
        """Call before publishing, or the task's own end would be taken for its cancellation."""
        self._done.set()

    def _set_progress(self, stage: JobStage, share: float) -> None:
        self._progress = stage, min(share, 0.99)  # Only a published version is complete.

    def _report_until(self, done: threading.Event) -> None:
        while not done.wait(_REPORT_INTERVAL):
            with suppress(Problem):
                is_ours = self._records.report(self._task_id, self.owner, *self._progress)
                if not is_ours and not done.is_set():
                    self.stop.set()
                    return

    def patiently(self, call: Callable[..., T], *arguments: object, also: str | None = None) -> T:
        """Retry through an outage, and any problem with the code `also`, to keep the task."""
        while not self.stop.is_set():
            try:
                return call(*arguments)
            except Problem as problem:
                if not problem.is_outage and problem.code != also:
                    raise
            self.stop.wait(_RETRY_INTERVAL)
        raise Stopped
