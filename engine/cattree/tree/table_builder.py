"""Choosing each feature's bins, and filling the binned table a block of rows at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, kernel
from cattree.tree.binning import COLUMN_INFO, NARROW_BINS, BinnedTable, count_all_below

_BLOCK_ROWS = 512


class PlannedColumn(NamedTuple):
    feature: int
    is_categorical: bool
    size: int  # its categories, or the most bins that its numbers may have


class TableBuilder:
    """Threads may work on different columns at once. Numbers need their bounds before `fill`."""

    def __init__(self, planned: Sequence[PlannedColumn], n_rows: int) -> None:
        self._columns = columns = np.zeros(len(planned), COLUMN_INFO)
        columns["feature"], columns["categorical"], sizes = np.reshape(planned, (-1, 3)).T
        columns["n_bins"] = sizes + 1
        # Numbers that may need many bins get a row in each matrix. An unused row is never touched.
        may_be_wide = columns["n_bins"] > NARROW_BINS
        may_be_narrow = ~may_be_wide | (columns["categorical"] == 0)
        self._narrow = np.empty((np.count_nonzero(may_be_narrow), n_rows), np.uint8)
        self._wide = np.empty((np.count_nonzero(may_be_wide), n_rows), np.uint32)
        self._narrow_rows, self._wide_rows = may_be_narrow.cumsum() - 1, may_be_wide.cumsum() - 1
        self._n_bins: list[int] = columns["n_bins"].tolist()
        self._bounds = [np.empty((0, 2))] * len(planned)
        self._edges: dict[int, Array] = {}

    def set_bounds(self, column: int, bounds: Array) -> None:
        self._bounds[column], self._edges[column] = bounds, edges_between(bounds)
        self._n_bins[column] = len(bounds)

    def bins(self, column: int) -> Array:
        if self._n_bins[column] <= NARROW_BINS:
            return np.asarray(self._narrow[self._narrow_rows[column]])
        return np.asarray(self._wide[self._wide_rows[column]])

    def fill(self, column: int, rows: slice | Array, values: Array) -> None:
        """Unseen categories join the missing values."""
        bins = self.bins(column)
        found = np.empty(len(values), bins.dtype)
        if column in self._edges:
            _find_bins(values, self._edges[column], found)
        else:
            _shift_codes(values, self._n_bins[column] - 1, found)
        bins[rows] = found

    def table(self) -> BinnedTable:
        columns, sizes = self._columns, np.array([len(own) for own in self._bounds], np.int64)
        columns["n_bins"], columns["first_bound"] = self._n_bins, sizes.cumsum() - sizes
        is_narrow = columns["n_bins"] <= NARROW_BINS
        columns["matrix_row"] = np.where(is_narrow, self._narrow_rows, self._wide_rows)
        bounds = np.concatenate([np.empty((0, 2)), *self._bounds])
        return BinnedTable(columns, self._narrow, self._wide, bounds)


def bin_bounds(ordered: Array, max_bins: int) -> Array:
    """Each bin's least and greatest value [bins, 2], in the type of the sorted, present values.

    There is one bin a distinct value if `max_bins` allows, else bins of about equal counts.
    """
    if not len(ordered):
        return np.zeros((1, 2), ordered.dtype)
    ends_run = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=ends_run[:-1])
    ends = np.zeros((min(max_bins, len(ordered)) + 1, 2), np.int64)
    n_bins = _divide_runs(ends_run, int(np.count_nonzero(ends_run)), ends)
    return np.asarray(ordered[ends[:n_bins]])


def edges_between(bounds: Array) -> Array:
    """The values that separate neighbouring bins, each belonging to the lower one."""
    below, above = bounds[1:-1, 1], bounds[2:, 0]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


@kernel
def _divide_runs(ends_run: Array, runs_left: int, ends: Array) -> int:
    """Fill `ends` with each bin's first and last position, and count the bins."""
    n_bins, start, run_start = 1, 0, 0
    fair_count = len(ends_run) / (len(ends) - 1)
    for stop in range(1, len(ends_run) + 1):
        if not ends_run[stop - 1]:
            continue
        bins_left, first_bin = len(ends) - n_bins, n_bins
        if stop - run_start >= fair_count and run_start > start and bins_left > 1:
            # A value that fills a bin alone does not share it with its rarer neighbours.
            ends[n_bins, 0], ends[n_bins, 1] = start, run_start - 1
            n_bins, bins_left, start = n_bins + 1, bins_left - 1, run_start
        runs_left -= 1
        run_start = stop
        if runs_left < bins_left or (stop - start >= fair_count and bins_left > 1):
            ends[n_bins, 0], ends[n_bins, 1] = start, stop - 1
            n_bins, start = n_bins + 1, stop
        if n_bins > first_bin:
            fair_count = (len(ends_run) - start) / (len(ends) - n_bins)
    return n_bins


@kernel
def _shift_codes(codes: Array, n_categories: int, bins: Array) -> None:
    for row in range(len(codes)):
        bins[row] = int(codes[row]) + 1 if codes[row] < n_categories else 0


@allocating_kernel
def _find_bins(values: Array, edges: Array, bins: Array) -> None:
    counts = np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(values), _BLOCK_ROWS):
        block, own = values[start : start + _BLOCK_ROWS], bins[start : start + _BLOCK_ROWS]
        count_all_below(edges, block, counts)
        for row in range(len(block)):
            own[row] = 0 if math.isnan(block[row]) else 1 + counts[row]
