"""The codes of training rows. They are kept narrow, and widened a column or a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cattree.data.cells import Floats
from cattree.data.narrow import BLOCK_ROWS, ColumnStore, NarrowColumn, blocks
from cattree.data.sorting import sorted_present
from cattree.runtime.jit import Array


class _Feature(NamedTuple):
    column: NarrowColumn
    rows: Array | None = None  # those of the column that the table has, unless it has them all


class CodeTable:
    """[features, rows], read as float64. What it gives may be its own memory: never write to it.

    Tables that are made from it share its columns, so a large fold costs only its row numbers.
    """

    def __init__(self, store: ColumnStore, n_rows: int, features: Iterable[_Feature] = ()) -> None:
        self._store, self._features, self.n_rows = store, tuple(features), n_rows
        self._matrix: Floats | None = None  # all of a small table, which is quickest to copy whole

    @classmethod
    def of(cls, matrix: Floats) -> "CodeTable":
        """Shares the memory of a float64 matrix."""
        matrix = np.ascontiguousarray(matrix)
        table = cls.of_columns(ColumnStore(0, 0), matrix.shape[1], map(NarrowColumn, matrix))
        table._matrix = matrix
        return table

    @classmethod
    def of_columns(
        cls, store: ColumnStore, n_rows: int, columns: Iterable[NarrowColumn]
    ) -> "CodeTable":
        return cls(store, n_rows, map(_Feature, columns))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_rows

    @property
    def size(self) -> int:
        return len(self) * self.n_rows

    @property
    def n_stored_rows(self) -> int:
        """Of the table that this one was taken from."""
        return self._store.n_rows

    def __len__(self) -> int:
        return len(self._features)

    def __iter__(self) -> Iterator[Floats]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, feature: int) -> Floats:
        if self.n_rows <= BLOCK_ROWS or not self._store.narrows:
            return self.block(feature, slice(None))
        values = np.empty(self.n_rows)
        for rows in blocks(self.n_rows):
            values[rows] = self.block(feature, rows)
        return values

    def block(self, feature: int, rows: slice) -> Floats:
        if self._matrix is not None:
            return self._matrix[feature, rows]
        column, taken = self._features[feature]
        return column.decode(column.array[rows] if taken is None else column.at(taken[rows]))

    def at(self, feature: int, rows: Array) -> Floats:
        column, taken = self._features[feature]
        return column.decode(column.at(rows if taken is None else taken[rows]))

    def blocks(self, feature: int) -> Iterator[Floats]:
        return (self.block(feature, rows) for rows in blocks(self.n_rows))

    def summarised(self, feature: int, pick: Callable[[Array, int], Array], size: int) -> Floats:
        """The values that `pick(ordered, size)` takes from the sorted ones, with none missing.

        They are sorted in their narrow type, which keeps their order.
        """
        if not self._store.narrows:
            return pick(sorted_present(self[feature]), size)
        column, taken = self._features[feature]
        ordered = np.empty(self.n_rows, column.array.dtype)
        for rows in blocks(self.n_rows):
            ordered[rows] = column.array[rows] if taken is None else column.at(taken[rows])
        ordered.sort(kind="stable" if ordered.itemsize == 1 else None)  # that is a radix sort
        picked = pick(ordered[: np.searchsorted(ordered, column.missing)], size)
        return column.decode(picked.ravel()).reshape(picked.shape)

    def matrix(self, start: int = 0, stop: int | None = None) -> Floats:
        """Eight bytes a cell, so for a run of rows or a small table."""
        rows = slice(start, stop)
        if self._matrix is not None:
            return np.ascontiguousarray(self._matrix[:, rows])
        matrix = np.empty((len(self), len(range(self.n_rows)[rows])))
        for feature in range(len(self)):
            matrix[feature] = self.block(feature, rows)
        return matrix

    def take(self, rows: Array) -> "CodeTable":
        if not self._store.narrows:
            self._matrix = self.matrix()
            return self.of(self._matrix.take(rows, 1))
        composed = {id(None): rows}
        for _, taken in self._features:
            if taken is not None and id(taken) not in composed:
                composed[id(taken)] = taken[rows]
        features = [_Feature(column, composed[id(taken)]) for column, taken in self._features]
        if self._store.is_on_disk and not (len(rows) and (rows[1:] > rows[:-1]).all()):
            # Each block would read the whole of a column, so the rows are stored in their order.
            gathered = (each._replace(array=each.array[:][own]) for each, own in features)
            return self.of_columns(self._store, len(rows), map(self._store.keep, gathered))
        return CodeTable(self._store, len(rows), features)

    def select(self, features: Iterable[int]) -> "CodeTable":
        return CodeTable(self._store, self.n_rows, map(self._features.__getitem__, features))

    def extended(self, columns: Iterable[Floats]) -> "CodeTable":
        added = (_Feature(self._store.put(values)) for values in columns)
        return CodeTable(self._store, self.n_rows, [*self._features, *added])

    def replaced(self, feature: int, values: Floats) -> "CodeTable":
        features = list(self._features)
        features[feature] = _Feature(self._store.put(values))
        return CodeTable(self._store, self.n_rows, features)

    def count_missing(self) -> int:
        if self._matrix is not None:
            return int(np.count_nonzero(np.isnan(self._matrix)))
        columns = enumerate(column for column, _ in self._features)
        suspects = (at for at, own in columns if own.has_missing or own.array.dtype.kind == "f")
        found = (np.isnan(own) for feature in suspects for own in self.blocks(feature))
        return int(sum(map(np.count_nonzero, found)))
