"""Numbering the categories of a column, or of a combination of columns.

A cell is a column's value as a small integer: 0 if it is missing, else 1 plus its category's code.
A column of numbers takes part through a few ranges, which stand in for categories.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.data.code_table import CodeTable
from cattree.data.narrow import blocks
from cattree.data.schema import Column
from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, allocating_kernel, inlined, kernel
from cattree.tree.binning import count_below
from cattree.tree.table_builder import bin_bounds, edges_between

_NUMBER_RANGES = 32


class CategoryIds(NamedTuple):
    ids: Array  # uint32 [rows]
    size: int  # ids are below this

    def narrowed(self) -> "CategoryIds":
        """For keeping. Kernels need the ids that `take` gives back."""
        return CategoryIds(self.ids.astype(np.min_scalar_type(self.size)), self.size)

    def take(self, rows: Array) -> "CategoryIds":
        ids = np.empty(len(rows), np.uint32)
        for block in blocks(len(rows)):
            ids[block] = self.ids.take(rows[block])
        return CategoryIds(ids, self.size)


class CategoryNumbering:
    """The training rows' cells, each column's made when it is first needed."""

    def __init__(self, columns: Sequence[Column], codes: CodeTable) -> None:
        self.columns, self.codes = columns, codes
        self.edges: dict[int, Array] = {}  # between the ranges of the columns of numbers
        self._ids: dict[int, CategoryIds] = {}

    def of_column(self, column: int) -> CategoryIds:
        cells, count = self._cells(column)
        return CategoryIds(cells.astype(np.uint32), count)

    def cells_at(self, column: int, rows: Array) -> Array:
        return self._cells(column).take(rows).ids

    def of_columns(self, columns: Sequence[int]) -> CategoryIds:
        """Only the tuples that occur get an id, in the order of their first rows."""
        categories = CategoryIds(np.zeros(self.codes.n_rows, np.uint32), 1)
        for column in columns:
            categories = combine(categories, self.of_column(column))
        return categories

    def _cells(self, column: int) -> CategoryIds:
        if column not in self._ids:
            ranged = not self.columns[column].is_categorical
            edges, count = np.empty(0), len(self.columns[column].categories) + 1
            if ranged:
                bounds = self.codes.summarised(column, bin_bounds, _NUMBER_RANGES)
                edges = self.edges[column] = edges_between(bounds)
                count = len(edges) + 2
            cells = np.empty(self.codes.n_rows, np.uint32)
            for rows in blocks(len(cells)):
                _fill_cells(self.codes.block(column, rows), ranged, edges, cells[rows])
            self._ids[column] = CategoryIds(cells, count).narrowed()
        return self._ids[column]


def combine(first: CategoryIds, second: CategoryIds) -> CategoryIds:
    return CategoryIds(*_number_pairs(*first, *second))


@inlined
def cell_of(value: float, ranged: bool, edges: Array) -> int:
    if math.isnan(value):
        return 0
    return 1 + (count_below(edges, value) if ranged else int(value))


@kernel
def _fill_cells(values: Array, ranged: bool, edges: Array, cells: Array) -> None:
    for row in range(len(values)):
        cells[row] = cell_of(values[row], ranged, edges)


@allocating_kernel
def _number_pairs(first: Array, n_first: int, second: Array, n_second: int) -> tuple[Array, int]:
    # An open-addressing table, in which pairs that are few enough are their own addresses.
    size = 2
    while size < min(2 * len(first), n_first * n_second):
        size *= 2
    is_direct, last = n_first * n_second <= size, np.uint64(size - 1)
    table = np.zeros(size, np.uint32)  # 1 + id
    keys = np.empty(len(first), np.uint64)
    ids, count = np.empty(len(first), np.uint32), 0
    for row in range(len(first)):
        key = np.uint64(first[row]) * np.uint64(n_second) + np.uint64(second[row])
        at = key
        if not is_direct:
            at = scramble(key) & last
            while table[at] and keys[table[at] - 1] != key:
                at = (at + np.uint64(1)) & last
        if not table[at]:
            keys[count] = key
            count += 1
            table[at] = count
        ids[row] = table[at] - 1
    return ids, count
