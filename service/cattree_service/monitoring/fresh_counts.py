"""The rows that this process has predicted, counted by bin, until the counts are taken.

A child's are taken for its parent, and an API process's by `serving/live_counts.py`. They refer to
no model, so they outlast its place in the cache.
"""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]  # The first is the number of rows.
VersionKey = tuple[str, int]

# The main thread takes the counts, so it needs no lock for its own.
_of_main_thread: dict[VersionKey, Counts] = {}
_of_others: dict[VersionKey, Counts] = {}
_lock = threading.Lock()


def to_count_into(version: VersionKey, no_counts: Callable[[], Counts]) -> Counts:
    """For the main thread alone, which must not keep the vector."""
    counts = _of_main_thread.get(version)
    if counts is None:
        counts = _of_main_thread[version] = no_counts()
    return counts


def add(counted: dict[VersionKey, Counts]) -> None:
    """For any thread."""
    with _lock:
        for version, counts in counted.items():
            _of_others[version] = counts + _of_others.get(version, 0)


def take() -> dict[VersionKey, Counts]:
    """For the main thread alone."""
    add(_of_main_thread)
    _of_main_thread.clear()
    with _lock:
        taken = {version: counts for version, counts in _of_others.items() if counts[0]}
        _of_others.clear()
    return taken
