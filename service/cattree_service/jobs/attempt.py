"""One worker's attempt at one job: claim it, fit in the child, publish the version."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cattree_service.job_states import JobStage
from cattree_service.jobs.child import ChildDied, Stopped
from cattree_service.jobs.pool import ChildPool
from cattree_service.monitoring.jobs import count_job
from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store, new_id
from cattree_service.store.jobs import Job

logger = logging.getLogger(__name__)

T = TypeVar("T")

_REPORT_INTERVAL = 0.25
_RETRY_INTERVAL = 1.0


class Attempt:
    """Setting `stop` kills the fit, and ends any wait for the database or storage."""

    def __init__(self, job_id: str, settings: Settings, store: Store, children: ChildPool) -> None:
        self.stop = threading.Event()
        self._job_id = job_id
        self._settings = settings
        self._store = store
        self._children = children
        self._owner = new_id()
        self._progress: tuple[JobStage, float] = ("waiting", 0.0)
        self._ended = threading.Event()
        self._started = time.monotonic()

    def run(self) -> None:
        """Work until the job has ended, or is no longer this attempt's."""
        try:
            while job := self._patiently(self._store.jobs.claim, self._job_id, self._owner):
                try:
                    return self._run_claimed(job)
                except ChildDied as death:
                    logger.warning("The process fitting job %s died: %s", job.id, death)
        except Stopped:
            pass
        finally:
            self._ended.set()
        return None

    def hand_back(self) -> None:
        """Call after setting `stop`."""
        self._ended.wait()
        self._store.jobs.release(self._job_id, self._owner)

    def _run_claimed(self, job: Job) -> None:
        logger.info("Job %s started on model %s, attempt %d", job.id, job.model, job.attempts)
        self._set_progress("reading", 0.0)
        done = threading.Event()
        # Reports block during an outage, so they stay off the thread that enforces the limits.
        threading.Thread(target=self._report_until, args=(done,), daemon=True).start()
        try:
            self._check_attempts(job)
            with self._store.spool.folder() as folder:
                self._fit_and_publish(job, folder, done)
        except Problem as problem:
            self._fail(job, problem)
        except (Stopped, ChildDied):
            raise
        except Exception:
            logger.exception("Job %s met an unexpected error", job.id)
            self._fail(job, Problem("internal_error", "The job failed. The worker's log has more."))
        finally:
            done.set()

    def _check_attempts(self, job: Job) -> None:
        if job.attempts > self._settings.job_attempts:
            raise Problem(
                "worker_lost",
                f"The process running this job died {job.attempts - 1} times "
                "(CATTREE_JOB_ATTEMPTS). The usual cause is a lack of memory: use less data, "
                "or give the worker more.",
            )

    def _fit_and_publish(self, job: Job, folder: Path, done: threading.Event) -> None:
        store = self._store
        model_path = folder / "model.joblib"
        arguments = {
            "request": self._patiently(store.files.local_path, job.request, folder),
            "request_format": job.format,
            "dataset": self._dataset_path(job.dataset, folder),
            "validation_dataset": self._dataset_path(job.validation_dataset, folder),
            "destination": model_path,
        }
        summary = self._children.fit(arguments, self.stop, self._set_progress)
        file = self._patiently(store.put, "models", job.id, model_path)
        done.set()
        if self._patiently(store.jobs.succeed, job, self._owner, file, summary):
            logger.info("Job %s succeeded", job.id)
            count_job("succeeded", time.monotonic() - self._started)
            store.files.discard(job.request.key)
        else:
            store.files.discard(file.key)

    def _fail(self, job: Job, problem: Problem) -> None:
        # The detail may quote the rows, which must stay out of the log.
        logger.info("Job %s failed: %s", job.id, problem.code)
        count_job(problem.code, time.monotonic() - self._started)
        if self._patiently(
            self._store.jobs.fail, job.id, self._owner, problem, also="storage_full"
        ):
            self._store.files.discard(job.request.key)

    def _dataset_path(self, dataset_id: str | None, folder: Path) -> Path | None:
        if dataset_id is None:
            return None
        dataset = self._patiently(self._store.datasets.get, dataset_id)
        return self._patiently(self._store.files.local_path, dataset.file, folder)

    def _set_progress(self, stage: JobStage, share: float) -> None:
        self._progress = stage, min(share, 0.99)  # Only a published version is complete.

    def _report_until(self, done: threading.Event) -> None:
        while not done.wait(_REPORT_INTERVAL):
            with suppress(Problem):
                is_ours = self._store.jobs.report(self._job_id, self._owner, *self._progress)
                if not is_ours and not done.is_set():
                    self.stop.set()
                    return

    def _patiently(self, call: Callable[..., T], *arguments: object, also: str | None = None) -> T:
        """Retry through an outage, and any problem with the code `also`, to keep the job."""
        while not self.stop.is_set():
            try:
                return call(*arguments)
            except Problem as problem:
                if not problem.is_outage and problem.code != also:
                    raise
            self.stop.wait(_RETRY_INTERVAL)
        raise Stopped
