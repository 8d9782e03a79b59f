"""A child process for heavy work, which can be killed without harm to its parent.

The parent writes a task as a line of JSON, and `tasks.py` answers in lines of JSON.
"""

import json
import select
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import psutil

from cattree_service.jobs.processes import spawn
from cattree_service.problems import Problem
from cattree_service.settings import MIB, Settings

_CHECK_INTERVAL = 0.02
# A child is kept for the next task unless it has grown by this much since it was ready.
_MAX_GROWTH = 192 * MIB


class Stopped(Exception):
    """The caller no longer wanted the result."""


class ChildDied(Exception):
    """The child crashed, or something else killed it."""


class Child:
    """Runs one task at a time, within a job's limits on time and memory."""

    def __init__(self, settings: Settings, *, warm: bool = False) -> None:
        self._settings = settings
        self._warm = warm
        self._start()

    def run(
        self,
        task: str,
        arguments: dict[str, Any],
        stop: threading.Event,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> Any:
        """The task's result. Raises its `Problem`, `Stopped` or `ChildDied`."""
        if self._process.poll() is not None:
            self._replace()
        if not self._size_when_ready:
            self._wait_until_ready(stop)
        try:
            answer = self._converse(task, arguments, stop, on_progress)
        except BaseException:
            self._replace()
            raise
        if self._size() > self._size_when_ready + _MAX_GROWTH:
            self._replace()
        if "problem" in answer:
            raise Problem.from_plain(answer["problem"])
        return answer["result"]

    def kill(self) -> None:
        with self._process:  # Closes the pipes and reaps the process.
            self._process.kill()

    def _start(self) -> None:
        arguments = [str(self._settings.job_niceness), "warm" if self._warm else "cold"]
        self._process = spawn("cattree_service.jobs.tasks", *arguments, stdout=subprocess.PIPE)
        self._usage = psutil.Process(self._process.pid)
        self._size_when_ready = 0

    def _replace(self) -> None:
        self.kill()
        self._start()

    def _wait_until_ready(self, stop: threading.Event) -> None:
        """Compiling kernels is no part of a job's time, and a cancel does not waste it."""
        if stop.is_set():
            raise Stopped
        next(filter(None, self._messages(stop)))
        self._size_when_ready = self._size()

    def _converse(
        self,
        task: str,
        arguments: dict[str, Any],
        stop: threading.Event,
        on_progress: Callable[[float], None],
    ) -> dict[str, Any]:
        assert self._process.stdin is not None
        started = time.monotonic()
        with suppress(BrokenPipeError):  # Reading reports the death.
            self._process.stdin.write(json.dumps([task, arguments], default=str).encode() + b"\n")
        messages = self._messages(stop)
        while True:
            message = next(messages)
            self._enforce_limits(time.monotonic() - started)
            if message and "progress" in message:
                on_progress(message["progress"])
            elif message:
                return message

    def _messages(self, stop: threading.Event) -> Iterator[dict[str, Any] | None]:
        """Each message as it comes, and None whenever the child has been quiet for a moment."""
        pipe = self._process.stdout
        assert pipe is not None
        watcher = select.poll()
        watcher.register(pipe, select.POLLIN)
        unread = b""
        while not stop.is_set():
            if not watcher.poll(_CHECK_INTERVAL * 1000):
                yield None
                continue
            if not (chunk := pipe.read(MIB)):
                raise ChildDied(f"exit status {self._process.wait()}")
            *lines, unread = (unread + chunk).split(b"\n")
            yield from map(json.loads, lines)
        raise Stopped

    def _enforce_limits(self, elapsed: float) -> None:
        settings = self._settings
        if elapsed > settings.job_timeout:
            raise Problem(
                "time_limit_exceeded",
                f"The work ran past its time limit of {settings.job_timeout:g} seconds "
                "(CATTREE_JOB_TIMEOUT). Use less data or a smaller model, or raise the limit.",
            )
        if self._size() > settings.job_memory:
            raise Problem(
                "memory_limit_exceeded",
                f"The work needed more than its memory limit of {settings.job_memory // MIB:,} MiB "
                "(CATTREE_JOB_MEMORY). Use less data or a smaller model, or raise the limit.",
            )

    def _size(self) -> int:
        try:
            return int(self._usage.memory_info().rss)
        except psutil.NoSuchProcess:
            return 0
