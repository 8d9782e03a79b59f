"""Coarse parallel work, for kernels that release the GIL."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def available_threads() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores or 1, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return cores or 1


def threads_for(asked: int | None) -> int:
    return min(asked or available_threads(), available_threads())


def map_in_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> list[_Result]:
    """`map`, with results in the items' order whatever the number of threads."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(threads, len(items))) as pool:
        return list(pool.map(function, items))


def map_ahead(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> Iterator[_Result]:
    """`map`, in which a second thread makes the next result while the caller uses this one."""
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(function, items[0])
        for item in items[1:]:
            ready, coming = coming, pool.submit(function, item)
            yield ready.result()
        yield coming.result()


class ThreadTeam:
    """The calling thread and helper threads that are reused, for frequent short work."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers = ThreadPoolExecutor(max(size - 1, 1))

    def run(self, function: Callable[[int], _Result]) -> _Result:
        """Call `function(member)` for every member at once, and give the first one's result."""
        helping = [self._helpers.submit(function, member) for member in range(1, self.size)]
        try:
            return function(0)
        finally:
            for future in helping:
                future.result()
