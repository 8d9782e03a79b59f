"""Sharing work among threads inside one compiled call.

Searching a node takes microseconds, which is less than waking a thread takes. So while a tree
grows, helper threads spin on a queue of one task, which the main thread posts in parts. The main
thread runs any part that no helper has claimed, so a late helper costs nothing. A part's result
never depends on which thread ran it.
"""

import numpy as np

from cattree.runtime.intrinsics import atomic_add, atomic_read, atomic_swap, pause, yield_processor
from cattree.runtime.jit import Array, inlined

# Positions in the queue, an int64 array. Those that different threads write are a cache line apart.
_UNCLAIMED, _FINISHED, _CLOSED, TASK, TASK_NODE, TASK_SIBLING, N_PARTS = 0, 8, 16, 24, 25, 26, 27
_SPINS_BEFORE_YIELDING = 2000


def new_queue() -> Array:
    return np.zeros(32, np.int64)


def open_queue(queue: Array, n_threads: int) -> None:
    queue[:] = 0
    queue[N_PARTS] = n_threads


@inlined
def post(queue: Array, task: int, node: int, sibling: int) -> None:
    """Publish all parts but the last, which the main thread runs, as its cache holds the data."""
    queue[TASK], queue[TASK_NODE], queue[TASK_SIBLING], queue[_FINISHED] = task, node, sibling, 0
    atomic_swap(queue, _UNCLAIMED, queue[N_PARTS] - 1)


@inlined
def claim(queue: Array) -> int:
    """The number of a part that the caller must now run, or a negative one if none is left."""
    return int(atomic_add(queue, _UNCLAIMED, -1) - 1)


@inlined
def finish(queue: Array) -> None:
    atomic_add(queue, _FINISHED, 1)


@inlined
def wait_for_parts(queue: Array) -> None:
    spins = 0
    while atomic_read(queue, _FINISHED) < queue[N_PARTS]:
        spins = _spin(spins)


@inlined
def wait_for_task(queue: Array) -> bool:
    """False once the queue is closed."""
    spins = 0
    while atomic_read(queue, _UNCLAIMED) <= 0:
        if atomic_read(queue, _CLOSED):
            return False
        spins = _spin(spins)
    return True


def close_queue(queue: Array) -> None:
    queue[_CLOSED] = 1


close_queue_in_kernel = inlined(close_queue)


@inlined
def _spin(spins: int) -> int:
    if spins > _SPINS_BEFORE_YIELDING:
        yield_processor()
    pause()
    return spins + 1
