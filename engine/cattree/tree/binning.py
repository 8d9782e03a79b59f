"""Features as small integers, which is all that the grower reads. Bin 0 holds missing values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, as_int, inlined, kernel

NARROW_BINS = 256
_BLOCK_ROWS = 512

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


class BinnedColumn(NamedTuple):
    feature: int
    bins: Array  # uint8 or uint32 [rows]
    n_bins: int
    bounds: Array | None  # numbers only: float64 [bins, 2], each bin's least and greatest value


class BinnedTable(NamedTuple):
    columns: Array  # COLUMN_INFO [columns]
    narrow: Array  # uint8 [columns, rows]
    wide: Array  # uint32 [columns, rows]
    bounds: Array  # float64 [bins, 2]


def bin_categories(feature: int, codes: Array, n_categories: int) -> BinnedColumn:
    """Unseen categories join the missing values."""
    bins = _empty_bins(len(codes), n_categories + 1)
    _shift_codes(codes, n_categories, bins)
    return BinnedColumn(feature, bins, n_categories + 1, None)


def bin_numbers(feature: int, values: Array, max_bins: int, n_fitted: int) -> BinnedColumn:
    """Bins chosen from the first `n_fitted` values, and applied to all."""
    bounds = bin_bounds(values[:n_fitted], max_bins)
    bins = _empty_bins(len(values), len(bounds))
    _find_bins(values, edges_between(bounds), bins)
    return BinnedColumn(feature, bins, len(bounds), bounds)


def bin_bounds(values: Array, max_bins: int) -> Array:
    """One bin a distinct value if `max_bins` allows, else bins of about equal counts."""
    ordered = _sorted_by_counting(values)
    if len(ordered) == 0:
        ordered = np.sort(values)
        ordered = ordered[: np.searchsorted(ordered, np.nan)]
    bounds = np.zeros((min(max_bins, len(ordered)) + 1, 2))
    return bounds[: _fill_bounds(ordered, bounds)]


def edges_between(bounds: Array) -> Array:
    """The values that separate neighbouring bins, each belonging to the lower one."""
    below, above = bounds[1:-1, 1], bounds[2:, 0]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def stack(binned: Sequence[BinnedColumn], n_rows: int) -> BinnedTable:
    columns = np.zeros(len(binned), COLUMN_INFO)
    narrow: list[Array] = []
    wide: list[Array] = []
    bounds = [np.empty((0, 2))]
    first_bound = 0
    for at, column in enumerate(binned):
        matrix = narrow if column.n_bins <= NARROW_BINS else wide
        is_categorical = column.bounds is None
        columns[at] = column.feature, is_categorical, column.n_bins, len(matrix), first_bound, 0
        matrix.append(column.bins)
        if column.bounds is not None:
            bounds.append(column.bounds)
            first_bound += column.n_bins
    return BinnedTable(
        columns,
        np.array(narrow, np.uint8).reshape(len(narrow), n_rows),
        np.array(wide, np.uint32).reshape(len(wide), n_rows),
        np.concatenate(bounds),
    )


def _empty_bins(n_rows: int, n_bins: int) -> Array:
    return np.empty(n_rows, np.uint8 if n_bins <= NARROW_BINS else np.uint32)


@kernel
def _shift_codes(codes: Array, n_categories: int, bins: Array) -> None:
    for row in range(len(codes)):
        bins[row] = int(codes[row]) + 1 if codes[row] < n_categories else 0


@kernel
def _fill_bounds(ordered: Array, bounds: Array) -> int:
    distinct_left = min(len(ordered), 1)
    for at in range(1, len(ordered)):
        distinct_left += ordered[at] != ordered[at - 1]
    n_bins, start, run_start = 1, 0, 0
    for stop in range(1, len(ordered) + 1):
        if stop < len(ordered) and ordered[stop] == ordered[stop - 1]:
            continue
        bins_left = len(bounds) - n_bins
        fair_count = (len(ordered) - start) / bins_left
        if stop - run_start >= fair_count and run_start > start and bins_left > 1:
            # A value that fills a bin alone does not share it with its rarer neighbours.
            bounds[n_bins, 0], bounds[n_bins, 1] = ordered[start], ordered[run_start - 1]
            n_bins, bins_left, start = n_bins + 1, bins_left - 1, run_start
        distinct_left -= 1
        run_start = stop
        if distinct_left < bins_left or (stop - start >= fair_count and bins_left > 1):
            bounds[n_bins, 0], bounds[n_bins, 1] = ordered[start], ordered[stop - 1]
            n_bins, start = n_bins + 1, stop
    return n_bins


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


@allocating_kernel
def _find_bins(values: Array, edges: Array, bins: Array) -> None:
    counts = np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(values), _BLOCK_ROWS):
        block, own = values[start : start + _BLOCK_ROWS], bins[start : start + _BLOCK_ROWS]
        count_all_below(edges, block, counts)
        for row in range(len(block)):
            own[row] = 0 if math.isnan(block[row]) else 1 + counts[row]


@allocating_kernel
def _sorted_by_counting(values: Array) -> Array:
    """The values that are present, sorted. Empty unless they are whole and of a narrow range."""
    least, greatest = math.inf, -math.inf
    for value in values:
        if not math.isnan(value):
            if value != np.floor(value):
                return np.empty(0)
            least, greatest = min(least, value), max(greatest, value)
    if not 0 <= greatest - least <= len(values):
        return np.empty(0)
    counts = np.zeros(int(greatest - least) + 1, np.int64)
    for value in values:
        if not math.isnan(value):
            counts[np.uint64(value - least)] += 1
    ordered, start = np.empty(len(values)), 0
    for offset in range(len(counts)):
        ordered[start : start + counts[offset]] = least + offset
        start += counts[offset]
    return ordered[:start]
