"""Keeping a column of codes in the fewest bytes that give back exactly the same numbers."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cattree.data.cells import Floats
from cattree.data.float32 import needs_printing, widen
from cattree.data.values import LARGEST_EXACT
from cattree.runtime.jit import Array

BLOCK_ROWS = 32_768
"""Long columns are worked on in blocks, whose temporary arrays stay small and in the cache."""

_CELLS_TO_NARROW = 1_000_000  # fewer take little memory, and are quickest as they are
_CELLS_ON_DISK = 100_000_000
_MOST_PRINTED = 0.002  # of a float32 column's values, as each reading pays for them again


def blocks(n_rows: int) -> Iterator[slice]:
    return (slice(at, min(at + BLOCK_ROWS, n_rows)) for at in range(0, n_rows, BLOCK_ROWS))


class _File:
    """A temporary file with no name. It is read and not mapped, so it is never resident."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, array: Array) -> int:
        """Gives the offset at which the array starts."""
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(array.data)
        return offset

    def read_into(self, array: Array, offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(array.data)


class _OnDisk:
    """An array of one dimension, which can only be sliced."""

    def __init__(self, file: _File, array: Array) -> None:
        self._file, self._offset = file, file.append(array)
        self.dtype, self._size = array.dtype, len(array)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._size)
        array = np.empty(stop - start, self.dtype)
        self._file.read_into(array, self._offset + start * array.itemsize)
        return array


class NarrowColumn(NamedTuple):
    array: Array | _OnDisk  # floats, or unsigned integers whose greatest stands for missing
    least: float = 0.0  # what the integer 0 stands for
    has_missing: bool = False  # among integers

    @property
    def missing(self) -> np.generic:
        """What is stored for a missing value. It sorts last."""
        dtype = self.array.dtype
        return dtype.type(np.nan if dtype.kind == "f" else np.iinfo(dtype).max)  # type: ignore[no-any-return]

    def at(self, rows: Array) -> Array:
        """The stored values of these rows. On disk, they should be close together."""
        if isinstance(self.array, np.ndarray):
            return self.array.take(rows)
        first = int(rows.min())
        return self.array[first : int(rows.max()) + 1].take(rows - first)

    def decode(self, stored: Array) -> Floats:
        if stored.dtype.kind == "f":
            return widen(stored)
        values = stored.astype(np.float64)
        if self.least:
            values += self.least
        if self.has_missing:
            values[stored == self.missing] = np.nan
        return values


class ColumnStore:
    """Keeps a table's columns as suits its size: as they are, narrowed, or narrowed on disk."""

    def __init__(self, n_columns: int, n_rows: int) -> None:
        self.n_rows, n_cells = n_rows, n_columns * n_rows
        self.narrows = n_cells >= _CELLS_TO_NARROW
        self._file = _File() if n_cells >= _CELLS_ON_DISK else None

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def put(self, values: Floats, source: Array | None = None) -> NarrowColumn:
        """`source` has float32s that the values may stem from. It may be kept, but only read."""
        narrow = (_as_integers(values) or _as_float32(values, source)) if self.narrows else None
        return self.keep(narrow or NarrowColumn(np.array(values, np.float64)))

    def keep(self, column: NarrowColumn) -> NarrowColumn:
        return column._replace(array=_OnDisk(self._file, column.array[:])) if self._file else column


def _as_integers(values: Floats) -> NarrowColumn | None:
    if (values[:100] % 1 > 0).any():
        return None
    least, greatest = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if np.isnan(least):
        least = greatest = 0.0
    if max(-least, greatest) >= LARGEST_EXACT or greatest - least >= np.iinfo(np.uint32).max:
        return None
    array = np.empty(len(values), np.min_scalar_type(int(greatest - least) + 1))
    has_missing = False
    for rows in blocks(len(values)):
        block = values[rows]
        if (differs := np.floor(block) != block).any():  # NaN differs too
            if not np.isnan(block[differs]).all():
                return None
            has_missing = True
        above = block - least if least else block
        array[rows] = np.fmin(above, np.iinfo(array.dtype).max) if has_missing else above
    return NarrowColumn(array, least, has_missing)


def _as_float32(values: Floats, source: Array | None) -> NarrowColumn | None:
    """Decimals of up to six digits fit as well, whatever type they came in."""
    if source is None or len(source) != len(values):
        source = None
    array = np.empty(len(values), np.float32) if source is None else np.ascontiguousarray(source)
    n_printed = 0
    for rows in blocks(len(values)):
        if source is None:
            with np.errstate(over="ignore"):
                array[rows] = values[rows]
        n_printed += int(np.count_nonzero(needs_printing(array[rows])))
        if n_printed > _MOST_PRINTED * rows.stop:
            return None
        if not np.array_equal(widen(array[rows]), values[rows], equal_nan=True):
            return None if source is None else _as_float32(values, None)
    return NarrowColumn(array)
