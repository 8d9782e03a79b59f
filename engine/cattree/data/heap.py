"""Handing freed memory back to the system between the stages of a long table's training.

Allocators keep freed blocks for reuse. The next stage asks for other sizes, so without this the
stages' memory would add up.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

_FEWEST_ROWS = 500_000  # on fewer, faulting the pages in again costs more than they are worth


def release_freed_memory(n_rows: int) -> None:
    if n_rows < _FEWEST_ROWS:
        return
    if trim := _malloc_trim():
        trim(0)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Only glibc has it."""
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
