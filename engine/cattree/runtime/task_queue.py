"""Threads that share the work inside one compiled call.

A split lasts microseconds, too short to wake a thread for. So while a tree grows, helpers spin on a
board where the leader posts jobs. The leader takes any part that no helper has taken, so a late
helper costs nothing, and a part's result never depends on who did it.
"""

import numpy as np

from cattree.runtime.intrinsics import atomic_add, atomic_read, atomic_swap, pause, yield_processor
from cattree.runtime.jit import Array, inlined

# The board's cells. Those that different threads write are a cache line apart.
_UNCLAIMED, _FINISHED, _DISMISSED, JOB, NODE, SIBLING, N_PARTS = 0, 8, 16, 24, 25, 26, 27
_SPINS_BEFORE_YIELDING = 2000


def new_board() -> Array:
    return np.zeros(32, np.int64)


def call_in(board: Array, n_threads: int) -> None:
    board[:] = 0
    board[N_PARTS] = n_threads


@inlined
def post(board: Array, job: int, node: int, sibling: int) -> None:
    """Offer every part but the last, which the leader keeps so that its data stay in its cache."""
    board[JOB], board[NODE], board[SIBLING], board[_FINISHED] = job, node, sibling, 0
    atomic_swap(board, _UNCLAIMED, board[N_PARTS] - 1)


@inlined
def claim(board: Array) -> int:
    """A part of the posted job that is now the caller's to do, or a negative number."""
    return int(atomic_add(board, _UNCLAIMED, -1) - 1)


@inlined
def finish(board: Array) -> None:
    atomic_add(board, _FINISHED, 1)


@inlined
def wait_for_parts(board: Array) -> None:
    spins = 0
    while atomic_read(board, _FINISHED) < board[N_PARTS]:
        spins = _spin(spins)


@inlined
def wait_for_job(board: Array) -> bool:
    """False once the helpers are dismissed."""
    spins = 0
    while atomic_read(board, _UNCLAIMED) <= 0:
        if atomic_read(board, _DISMISSED):
            return False
        spins = _spin(spins)
    return True


def dismiss(board: Array) -> None:
    board[_DISMISSED] = 1


@inlined
def _spin(spins: int) -> int:
    if spins > _SPINS_BEFORE_YIELDING:
        yield_processor()
    pause()
    return spins + 1
