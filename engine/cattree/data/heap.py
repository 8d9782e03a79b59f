"""Handing freed memory back to the system while a long table is trained on.

Allocators keep freed blocks for reuse, in a heap for each thread. Each stage of training asks for
other sizes, so their memory would add up, to twice what is ever in use.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

LONG_TABLE = 500_000
"""In rows. On fewer, faulting pages in again costs more than they are worth."""

_ROWS_A_THREAD, _MOST_THREADS = 800_000, 4


def frugal_threads(threads: int, n_rows: int) -> int:
    """For a brief stage on a long table. Each thread's heap keeps some 10 MB for good."""
    if n_rows < LONG_TABLE:
        return threads
    return min(threads, max(n_rows // _ROWS_A_THREAD, 1), _MOST_THREADS)


def release_freed_memory(n_rows: int) -> None:
    if n_rows < LONG_TABLE:
        return
    if trim := _malloc_trim():
        trim(0)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Only glibc has it."""
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
