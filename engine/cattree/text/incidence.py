"""Sparse matrices of zeros and ones, multiplied by several vectors at once."""

from typing import NamedTuple

import numpy as np

from cattree.runtime.intrinsics import prefetch
from cattree.runtime.jit import Array, kernel
from cattree.runtime.lanes import LANES, add_lanes
from cattree.runtime.threads import map_in_threads

N_VECTORS = 2 * LANES  # of float32

_ENTRIES_A_THREAD = 500_000
_LOOK_AHEAD = 16  # entries whose vectors are prefetched


class Incidence(NamedTuple):
    row_ends: Array  # int64 [rows]: where each row's entries stop
    columns: Array  # uint32 [entries]

    def only(self, is_kept: Array) -> "Incidence":
        """The flagged columns, numbered anew."""
        stays, numbers = is_kept[self.columns], np.cumsum(is_kept, dtype=np.uint32) - 1
        return Incidence(ends_among(stays, self.row_ends), numbers[self.columns[stays]])

    def row_sums(self, by_column: Array) -> Array:
        sums = np.zeros(len(self.row_ends))
        _add_row_sums(*self, by_column, sums)
        return sums

    def column_sums(self, by_row: Array, n_columns: int) -> Array:
        sums = np.zeros(n_columns)
        _add_column_sums(*self, by_row.astype(float), sums)
        return sums

    def transposed(self, n_columns: int) -> "Incidence":
        sizes = np.bincount(self.columns, minlength=n_columns)
        result = Incidence(np.cumsum(sizes) - sizes, np.empty_like(self.columns))
        _fill_transposed(*self, *result)
        return result

    def add_product(self, by_column: Array, by_row: Array, threads: int) -> None:
        """`by_row += self @ by_column`. Both are float32 [rows or columns, N_VECTORS]."""
        n_parts = max(min(threads, len(self.columns) // _ENTRIES_A_THREAD), 1)
        shares = len(self.columns) * np.arange(1, n_parts) // n_parts
        cuts = [0, *np.searchsorted(self.row_ends, shares).tolist(), len(self.row_ends)]

        def add_part(part: int) -> None:
            _add_product(*self, cuts[part], cuts[part + 1], by_column, by_row)

        map_in_threads(add_part, range(n_parts), threads)


def zero_vectors(n_rows: int) -> Array:
    """float32 [rows, N_VECTORS], with no row across two cache lines."""
    room = np.zeros((n_rows + 1) * N_VECTORS, np.float32)
    start = -room.ctypes.data // room.itemsize % N_VECTORS
    return room[start : start + n_rows * N_VECTORS].reshape(n_rows, N_VECTORS)


def ends_among(flags: Array, ends: Array) -> Array:
    """Where the same stretches stop, once all that is not flagged is left out."""
    return np.searchsorted(np.flatnonzero(flags), ends)


@kernel
def _add_row_sums(row_ends: Array, columns: Array, by_column: Array, sums: Array) -> None:
    for row in range(len(row_ends)):
        for column in columns[row_ends[row - 1] if row else 0 : row_ends[row]]:
            sums[row] += by_column[column]


@kernel
def _add_column_sums(row_ends: Array, columns: Array, by_row: Array, sums: Array) -> None:
    for row in range(len(row_ends)):
        for column in columns[row_ends[row - 1] if row else 0 : row_ends[row]]:
            sums[column] += by_row[row]


@kernel
def _fill_transposed(row_ends: Array, columns: Array, column_ends: Array, rows: Array) -> None:
    """`column_ends` come in as the columns' starts."""
    for row in range(len(row_ends)):
        for column in columns[row_ends[row - 1] if row else 0 : row_ends[row]]:
            rows[column_ends[column]] = row
            column_ends[column] += 1


@kernel
def _add_product(
    row_ends: Array, columns: Array, start: int, stop: int, by_column: Array, by_row: Array
) -> None:
    for row in range(start, stop):
        for entry in range(row_ends[row - 1] if row else 0, row_ends[row]):
            prefetch(by_column, columns[min(entry + _LOOK_AHEAD, len(columns) - 1)])
            add_lanes(by_row, row, by_column, columns[entry], 0)
