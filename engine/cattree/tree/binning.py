"""Features as small integers, which is all that the grower reads. Bin 0 holds missing values."""

import math
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, as_int, inlined

NARROW_BINS = 256

COLUMN_INFO = np.dtype(
    [
        ("feature", "i8"),
        ("categorical", "i8"),
        ("n_bins", "i8"),
        ("matrix_row", "i8"),  # in `narrow`, or in `wide` if it has over NARROW_BINS bins
        ("first_bound", "i8"),  # where its bins start in `bounds`
        ("trend", "i8"),  # 1 or -1 if a split may only raise or only lower the first output
    ]
)


class BinnedTable(NamedTuple):
    columns: Array  # COLUMN_INFO [columns]
    narrow: Array  # uint8 [columns, rows]
    wide: Array  # uint32 [columns, rows]
    bounds: Array  # float64 [bins, 2]


@inlined
def _plan_search(edges: Array) -> tuple[int, int]:
    """A first step after which the rest of a binary search is whole bits, and how many.

    Later steps are then shifts. A product would be compiled to a branch on Intel's processors,
    which guess it wrongly half of the time.
    """
    n_bits = 0
    while 2 << n_bits <= len(edges):
        n_bits += 1
    return len(edges) + 1 - (1 << n_bits), n_bits


@inlined
def count_below(edges: Array, value: float) -> int:
    """How many of the sorted `edges` are less than `value`."""
    first, n_bits = _plan_search(edges)
    count = first * (first > 0 and edges[first - 1] < value)
    for bit in range(n_bits - 1, -1, -1):
        count += as_int(edges[np.uint64(count + (1 << bit) - 1)] < value) << bit
    return int(count)


@inlined
def count_all_below(edges: Array, values: Array, counts: Array) -> None:
    """`count_below` for each value. The searches run in lockstep, so their loads overlap."""
    first, n_bits = _plan_search(edges)
    probe = edges[first - 1] if first else math.inf
    for row in range(len(values)):
        counts[row] = first * (probe < values[row])
    for bit in range(n_bits - 1, -1, -1):
        probes = edges[(1 << bit) - 1 :]
        for row in range(len(values)):
            counts[row] += np.int64(probes[np.uint64(counts[row])] < values[row]) << bit
