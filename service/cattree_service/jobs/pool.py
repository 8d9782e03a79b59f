"""A worker's child processes, which share one memory limit."""

import threading
from contextlib import suppress
from typing import Any

from cattree_service.job_states import JobStage
from cattree_service.jobs.child import Call, Child, Stopped
from cattree_service.jobs.kinds.kind import OnProgress
from cattree_service.settings import Settings

_CHECK_INTERVAL = 0.1
# A new child takes seconds to start, and most small tasks end sooner.
_WAIT_FOR_SPARE = 1.0


class _OutOfRoom(Exception):
    """The tasks together are past the memory limit, and this one began last."""


class ChildPool:
    """One child is kept ready, and another starts when two tasks overlap.

    No task fails for the memory that another uses: the later one is stopped, and starts again
    once the earlier has ended.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Condition()
        self._spare: Child | None = Child(settings)
        # Each task by its stop event, the earliest first. One that is waiting has no child.
        self._tasks: dict[threading.Event, Child | None] = {}

    def run(self, call: Call, stop: threading.Event, on_progress: OnProgress) -> Any:
        """As `Child.run`."""
        try:
            with suppress(_OutOfRoom):
                return self._run(call, stop, on_progress)
            on_progress("waiting", 0.0)
            while not self._is_earliest(stop):
                if stop.wait(_CHECK_INTERVAL):
                    raise Stopped
            return self._run(call, stop, on_progress)
        finally:
            with self._lock:
                self._tasks.pop(stop, None)

    def kill(self) -> None:
        for child in self._children():
            child.kill()

    def _run(self, call: Call, stop: threading.Event, report: OnProgress) -> Any:
        def on_progress(stage: JobStage, share: float) -> None:
            if self._is_past_limit() and not self._is_earliest(stop):
                raise _OutOfRoom
            report(stage, share)

        with self._lock:
            self._tasks[stop] = None
            self._lock.wait_for(lambda: self._spare, _WAIT_FOR_SPARE)
            child = self._tasks[stop] = self._spare or Child(self._settings)
            self._spare = None
        try:
            return child.run(call, stop, on_progress)
        finally:
            with self._lock:
                self._tasks[stop] = None
                if self._spare:
                    child.kill()
                else:
                    self._spare = child
                    self._lock.notify()

    def _is_past_limit(self) -> bool:
        """Whether the tasks need more than the limit. A spare child is killed to make room."""
        if sum(child.size for child in self._children()) <= self._settings.job_memory:
            return False
        with self._lock:
            spare, self._spare = self._spare, None
        if spare:
            spare.kill()
        return spare is None

    def _is_earliest(self, stop: threading.Event) -> bool:
        with self._lock:
            return next(iter(self._tasks)) is stop

    def _children(self) -> list[Child]:
        with self._lock:
            return [child for child in (self._spare, *self._tasks.values()) if child]
