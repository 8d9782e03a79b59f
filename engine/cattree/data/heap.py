"""Handing freed memory back to the system while a long table is trained on.

Allocators keep freed blocks for reuse, in a heap for each thread. Each stage of training asks for
other sizes, so their memory would add up, to twice what is ever in use.
"""

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from cattree.runtime.jit import Array

LONG_TABLE = 500_000
"""In rows. On fewer, faulting pages in again costs more than they are worth."""

_KEPT_BYTES = range(2 * 2**20, 32 * 2**20)  # glibc unmaps larger blocks, and smaller matter little


def release_freed_memory(n_rows: int) -> None:
    if n_rows < LONG_TABLE:
        return
    if trim := _malloc_trim():
        trim(0)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()


def temporary(n_rows: int, dtype: DTypeLike) -> Array:
    """`np.empty` for a pool's thread, the end of whose heap `release_freed_memory` cannot reach."""
    size = n_rows * np.dtype(dtype).itemsize
    if n_rows < LONG_TABLE or size not in _KEPT_BYTES:
        return np.empty(n_rows, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Only glibc has it."""
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
