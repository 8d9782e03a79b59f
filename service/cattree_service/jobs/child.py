"""A child process that runs jobs, which can be killed without harm to its parent.

The parent writes a kind of job and its arguments as a line of JSON. `child_main.py` answers so too.
"""

import json
import select
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import psutil

from cattree_service.jobs.kinds.kind import OnProgress
from cattree_service.jobs.processes import spawn
from cattree_service.problems import Problem
from cattree_service.settings import MIB, Settings

# A name in `KINDS`, and the arguments of that kind's `compute`.
Call = tuple[str, Mapping[str, Any]]

_CHECK_INTERVAL = 0.02
# A child is kept for the next task unless it has grown by this much since it began its first.
_MAX_GROWTH = 192 * MIB
# A child may begin before it has loaded its libraries and kernels, and those are no growth.
_WARM_SIZE = 256 * MIB


class Stopped(Exception):
    """The caller no longer wanted the result."""


class ChildDied(Exception):
    """The child crashed, or something else killed it."""


class Child:
    """Runs one task at a time, within a job's limits on time and memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start()

    @property
    def size(self) -> int:
        """Resident memory in bytes."""
        try:
            return int(self._usage.memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    def run(self, call: Call, stop: threading.Event, on_progress: OnProgress) -> Any:
        """The call's result. Raises its `Problem`, `Stopped` or `ChildDied`.

        `on_progress` is called many times a second, and ends the call by raising.
        """
        if stop.is_set():
            raise Stopped
        if self._process.poll() is not None:
            self._replace()
        try:
            answer = self._converse(call, stop, on_progress)
        except BaseException:
            self._replace()
            raise
        if self.size > max(self._first_size, _WARM_SIZE) + _MAX_GROWTH:
            self._replace()
        if "problem" in answer:
            raise Problem.from_plain(answer["problem"])
        return answer["result"]

    def kill(self) -> None:
        with self._process:  # Closes the pipes and reaps the process.
            self._process.kill()

    def _start(self) -> None:
        niceness = str(self._settings.job_niceness)
        self._process = spawn("cattree_service.jobs.child_main", niceness, stdout=subprocess.PIPE)
        self._usage = psutil.Process(self._process.pid)
        self._first_size = 0
        self._unread = b""

    def _replace(self) -> None:
        self.kill()
        self._start()

    def _converse(
        self, call: Call, stop: threading.Event, on_progress: OnProgress
    ) -> dict[str, Any]:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # Reading reports the death.
            self._process.stdin.write(json.dumps(call, default=str).encode() + b"\n")
        state: dict[str, Any] = {"stage": "waiting", "share": 0.0, "compiling": False}
        elapsed, last_look = 0.0, time.monotonic()
        for message in self._messages(stop):
            # Starting the process and compiling kernels are no part of a job's time.
            moment = time.monotonic()
            if state["stage"] != "waiting" and not state["compiling"]:
                elapsed += moment - last_look
            last_look = moment
            state |= message
            if state["stage"] != "waiting":
                self._first_size = self._first_size or self.size
                enforce_limits(self._settings, elapsed, self.size)
            if "result" in message or "problem" in message:
                return message
            on_progress("compiling" if state["compiling"] else state["stage"], state["share"])
        raise Stopped

    def _messages(self, stop: threading.Event) -> Iterator[dict[str, Any]]:
        """Each message until `stop`, and an empty one whenever the child is quiet for a moment."""
        pipe = self._process.stdout
        assert pipe is not None
        watcher = select.poll()
        watcher.register(pipe, select.POLLIN)
        while not stop.is_set():
            if b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                yield json.loads(line)
            elif not watcher.poll(_CHECK_INTERVAL * 1000):
                yield {}
            elif chunk := pipe.read(MIB):
                self._unread += chunk
            else:
                raise ChildDied(f"exit status {self._process.wait()}")


def enforce_limits(settings: Settings, elapsed: float, size: int) -> None:
    if elapsed > settings.job_timeout:
        raise Problem(
            "time_limit_exceeded",
            f"The work ran past its time limit of {settings.job_timeout:g} seconds "
            "(CATTREE_JOB_TIMEOUT). Use less data or a smaller model, or raise the limit.",
        )
    if size > settings.job_memory:
        raise Problem(
            "memory_limit_exceeded",
            f"The work needed more than its memory limit of {settings.job_memory // MIB:,} MiB "
            "(CATTREE_JOB_MEMORY). Use less data or a smaller model, or raise the limit.",
        )
