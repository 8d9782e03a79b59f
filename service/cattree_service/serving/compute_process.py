"""A child process that calls functions for one heavy request at a time.

Calls and results travel as pickles, so a function must be importable by its name.
`compute_child.py` is the other end.
"""

import asyncio
import pickle
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

import anyio.to_thread
import psutil

from cattree_service.jobs.child import enforce_limits
from cattree_service.jobs.processes import spawn
from cattree_service.logs import request_id
from cattree_service.monitoring import fresh_counts
from cattree_service.monitoring.predictions import add_tally
from cattree_service.problems import Problem
from cattree_service.serving import compute_child
from cattree_service.settings import Settings

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_CHECK_INTERVAL = 0.02


class ComputeProcess:
    def __init__(self, settings: Settings, *, job_limits: bool) -> None:
        """With `job_limits`, each call is held to a job's limits on time and memory."""
        self._settings = settings
        self._job_limits = job_limits
        self._socket, other_end = socket.socketpair()
        with other_end:
            niceness = str(settings.job_niceness)
            self._process = spawn(compute_child.__name__, niceness, stdout=other_end.fileno())
        self._is_killed = False

    @property
    def is_alive(self) -> bool:
        return not self._is_killed and self._process.poll() is None

    @property
    def size(self) -> int:
        """Resident memory in bytes."""
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """The function's result, or its `Problem`. Cancelling the call kills the process."""
        message = (request_id.get(), function, arguments)
        exchange = asyncio.create_task(
            anyio.to_thread.run_sync(self._exchange, message, abandon_on_cancel=True)
        )
        try:
            started = time.monotonic()
            while self._job_limits and (await asyncio.wait([exchange], timeout=_CHECK_INTERVAL))[1]:
                enforce_limits(self._settings, time.monotonic() - started, self.size)
            result: T
            result, problem, tallies, counted = await exchange
        except BaseException:
            exchange.cancel()
            self.kill()
            raise
        for tally in tallies:
            add_tally(tally)
        fresh_counts.add(counted)
        if problem:
            raise Problem.from_plain(problem)
        return result

    def kill(self) -> None:
        if not self._is_killed:
            self._is_killed = True
            self._process.kill()
            # A large process takes too long to end for the event loop to wait.
            threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        with self._process, self._socket:
            self._process.wait()

    def _exchange(self, message: Any) -> Any:
        """Protocol 5 moves large bytes without copying them, and so without holding the GIL."""
        try:
            with self._socket.makefile("rwb") as stream:
                pickle.dump(message, stream, protocol=5)
                stream.flush()
                return pickle.load(stream)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise Problem(
                "memory_limit_exceeded",
                "The process that had this request died. The usual cause is a lack of memory: "
                "send less at once, or give the server more.",
            ) from None
