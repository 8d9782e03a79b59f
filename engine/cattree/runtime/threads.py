"""Coarse parallel work, for kernels that release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import joblib

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Under some libraries' signal handlers, such as Polars', Ctrl-C ends only a wait with a timeout.
_LONGEST_WAIT = threading.TIMEOUT_MAX / 2
_AHEAD = 4  # Some items are slow to make and others slow to use, so one would leave both waiting.

# An event for each `map_in_threads` that this thread works for, set once its caller has left.
_ABANDONED: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


@cache
def available_threads() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    return int(joblib.cpu_count())


def threads_for(asked: int | None) -> int:
    return min(asked or available_threads(), available_threads())


def map_in_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> list[_Result]:
    """`map`, with results in the items' order whatever the number of threads."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    abandoned = threading.Event()
    events = (*_ABANDONED.get(), abandoned)
    size = min(threads, len(items))
    with ThreadPoolExecutor(size, initializer=_ABANDONED.set, initargs=(events,)) as pool:
        try:
            return list(pool.map(function, items, timeout=_LONGEST_WAIT))
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """Long work calls this now and then, since Ctrl-C reaches only the main thread."""
    if any(event.is_set() for event in _ABANDONED.get()):
        raise CancelledError


def map_ahead(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> Iterator[_Result]:
    """`map`, in which a second thread makes the next few results while the caller uses this one."""
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(function, item) for item in items[:_AHEAD])
        for item in items[_AHEAD:]:
            coming.append(pool.submit(function, item))
            yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


class ThreadTeam:
    """The calling thread and helper threads, which are reused until the `with` block ends."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __enter__(self) -> None:
        self._helpers = ThreadPoolExecutor(max(self.size - 1, 1))

    def __exit__(self, *_: object) -> None:
        self._helpers.shutdown()

    def run(
        self, function: Callable[[int], _Result], stop_helpers: Callable[[], None] = lambda: None
    ) -> _Result:
        """Call `function(member)` for every member at once, and give the first one's result.

        `stop_helpers` is called if the first member fails, or is interrupted before it starts.
        """
        try:
            helping = [self._helpers.submit(function, member) for member in range(1, self.size)]
            result = function(0)
        except BaseException:
            stop_helpers()
            raise
        for future in helping:
            future.result()
        return result
