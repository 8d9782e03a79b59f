"""The forms in which a table hands over a column, so that each distinct value is read once."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from operator import countOf, itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cattree.data.float32 import widen
from cattree.data.values import LARGEST_EXACT, UnusableValueError, plain

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)
NUMBER_TYPES = frozenset({int, float, type(None)})
_MICROSECONDS = np.dtype("datetime64[us]")
_DIRECT_SPAN = 1 << 16
_KEYS_AT_ONCE = 1 << 16
_FIRST_VALUES = 8  # enough to get past each spelling of "missing"


@dataclass(frozen=True, slots=True)
class Distinct:
    """Row i holds `values[index[i]]`, or nothing if the index is -1.

    Every value is in use. A value may be listed twice, which costs only time.
    """

    values: list[Any]
    index: Indices

    def distinct(self) -> "Distinct":
        return self

    def only(self, keep: Mask) -> "Distinct":
        """The same column, with the rows outside `keep` missing."""
        return from_dictionary(self.values, np.where(keep, self.index, -1))

    def spread(self, by_value: Floats | list[float]) -> Floats:
        """One number for each value -> one for each row."""
        padded = np.empty(len(self.values) + 1)
        padded[:-1] = by_value
        padded[-1] = np.nan
        return padded.take(self.index)

    def rows_of(self, positions: list[int] | Indices) -> Indices:
        """The rows that hold any of the values at these positions."""
        chosen = np.zeros(len(self.values) + 1, dtype=bool)
        chosen[positions] = True
        return np.flatnonzero(chosen[self.index])


@dataclass(frozen=True, slots=True)
class Written(Distinct):
    """A list's values as they were written, so that 1 and 1.0 are both listed. No index is -1."""

    def to_cells(self) -> "Distinct | Numbers":
        """What the whole list would give."""
        values, index = self.values, self.index
        with suppress(TypeError):  # from a value that has no hash
            if type(values[0]) is str and len(set(values)) == len(values):
                return Distinct(values, index)
        cells = to_cells(values)
        if isinstance(cells, Numbers):
            return Numbers(cells.array.take(index))
        cells = cells.distinct()
        is_merged = len(cells.values) < len(values)
        return Distinct(cells.values, cells.index.take(index) if is_merged else index)


@dataclass(frozen=True, slots=True)
class Numbers:
    """Numbers that a float holds exactly. NaN is missing."""

    array: Floats
    source: NDArray[np.float32] | None = None
    """What `array` was widened from, if anything. It may be the caller's memory."""

    def distinct(self) -> Distinct:
        numbers, index = unique_numbers(self.array)
        if np.all((np.abs(numbers) <= LARGEST_EXACT) & (numbers == np.floor(numbers))):
            return Distinct(numbers.astype(np.int64).tolist(), index)
        return Distinct(numbers.tolist(), index)

    def only(self, keep: Mask) -> Self:
        return type(self)(np.where(keep, self.array, np.nan))


@dataclass(frozen=True, slots=True)
class Durations(Numbers):
    """Lengths of time, in seconds. NaN is missing."""

    def distinct(self) -> Distinct:
        seconds, index = unique_numbers(self.array)
        return Distinct([timedelta(seconds=each) for each in seconds.tolist()], index)


@dataclass(frozen=True, slots=True)
class Moments:
    """Points in time, as datetime64[us] in UTC. NaT is missing."""

    array: NDArray[np.datetime64]
    offsets: NDArray[Any] | None = None
    """For each row, the seconds by which its local time is ahead of UTC. None means all zero."""

    def distinct(self) -> Distinct:
        if self.offsets is None:
            moments, index = np.unique(self.array, return_inverse=True)
            return Distinct(moments.tolist(), index)
        offsets = np.where(np.isnat(self.array), 0, self.offsets).astype(np.int64)
        pairs, index = np.unique([self.array.view(np.int64), offsets], axis=1, return_inverse=True)
        in_utc = pairs[0].astype(_MICROSECONDS).tolist()
        return Distinct(list(map(_in_zone, in_utc, pairs[1].tolist())), index.ravel())

    def only(self, keep: Mask) -> "Moments":
        return Moments(np.where(keep, self.array, np.datetime64("NaT", "us")), self.offsets)

    def seconds(self) -> Floats:
        return np.where(np.isnat(self.array), np.nan, self.array.view(np.int64) / 1e6)


def _in_zone(in_utc: Any, offset: int) -> Any:
    if not isinstance(in_utc, datetime) or not datetime.min.year < in_utc.year < datetime.max.year:
        return in_utc
    return in_utc.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset)))


Cells = Distinct | Numbers | Moments
RawColumn = Cells | list[Any]


def to_cells(column: RawColumn) -> Cells:
    if not isinstance(column, list):
        return column.to_cells() if isinstance(column, Written) else column
    if column and type(column[0]) in NUMBER_TYPES:
        numbers = exact_numbers(column)
        if numbers is not None:
            return Numbers(numbers)
    return factorize(column)


def exact_numbers(column: list[Any]) -> Floats | None:
    """The column as floats, if it holds only nulls and numbers well inside the exact range."""
    first = type(column[0])
    is_uniform = countOf(map(type, column), first) == len(column)
    kinds = {first} if is_uniform else set(map(type, column))
    if not kinds <= NUMBER_TYPES:
        return None
    try:
        if type(None) in kinds:
            numbers = np.array(column, dtype=np.float64)
        else:
            numbers = pack(column, "q" if kinds == {int} else "d").astype(np.float64, copy=False)
    except (OverflowError, struct.error):
        return None
    return None if int in kinds and (np.abs(numbers) >= LARGEST_EXACT).any() else numbers


def pack(numbers: Sequence[Any], code: str) -> NDArray[Any]:
    """A read-only array of a `struct` type. Three times as fast as numpy's own conversion."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def look_up_all(table: dict[Any, Any], keys: list[Any], code: str) -> NDArray[Any]:
    """The number that `table` has for each key, in one loop in C."""
    if len(keys) > _KEYS_AT_ONCE:  # Each key takes several pointers on the way.
        found = np.empty(len(keys), np.intp if code == "n" else code)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            part = slice(start, start + _KEYS_AT_ONCE)
            found[part] = look_up_all(table, keys[part], code)
        return found
    return pack(itemgetter(*keys)(table) if len(keys) > 1 else [table[k] for k in keys], code)


def factorize(column: list[Any]) -> Distinct:
    """Find the distinct values of a list. True is not 1, nor is one time zone another."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    try:
        index = look_up_all(positions, column, "n")
    except (TypeError, ValueError):
        return _factorize_by_type(column)
    if 0 in positions or 1 in positions:
        kinds = set(map(type, column)) - {str, type(None)}
        if len(kinds) > 1 and not kinds <= NUMBER_TYPES:
            return _factorize_by_type(column)
    values = list(positions)
    if any(getattr(value, "tzinfo", None) for value in values[:_FIRST_VALUES]):
        return _factorize_by_type(column)
    return Distinct(values, index)


def is_list(value: Any) -> bool:
    return isinstance(value, LIST_TYPES) and getattr(value, "ndim", 1) > 0


def _factorize_by_type(column: list[Any]) -> Distinct:
    positions: dict[Any, int] = {}
    values: list[Any] = []
    index = np.empty(len(column), np.intp)
    for row, value in enumerate(column):
        try:
            identity: Any = row if is_list(value) else (type(value), plain(value))
            if isinstance(value, datetime) and value.tzinfo:
                identity += (value.utcoffset(),)
        except UnusableValueError:
            identity = type(value)  # Refused later, if the column is used.
        index[row] = position = positions.setdefault(identity, len(values))
        if position == len(values):
            values.append(value)
    return Distinct(values, index)


def from_dictionary(values: list[Any], index: NDArray[Any]) -> Distinct:
    """A dictionary-encoded column, less the values that no row holds."""
    index = index.astype(np.intp, copy=False)
    used = np.zeros(len(values) + 1, dtype=bool)
    used[index] = True
    kept = np.flatnonzero(used[:-1])
    if len(kept) == len(values):
        return Distinct(values, index)
    moved = np.full(len(values) + 1, -1, dtype=np.intp)
    moved[kept] = np.arange(len(kept))
    return Distinct([values[position] for position in kept.tolist()], moved[index])


def from_array(array: NDArray[Any]) -> RawColumn:
    """A one-dimensional numpy array of any dtype, masked or not."""
    if isinstance(array, np.ma.MaskedArray):
        return to_cells(from_array(array.data)).only(~np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind == "f":
        return Numbers(widen(array), array if array.dtype == np.float32 else None)
    if kind in "iu":
        if array.max(initial=0) <= LARGEST_EXACT and array.min(initial=0) >= -LARGEST_EXACT:
            return Numbers(array.astype(np.float64))
        integers, index = np.unique(array, return_inverse=True)
        return Distinct(integers.tolist(), index)
    if kind == "b":
        return from_dictionary([False, True], array)
    if kind == "M":
        return Moments(array.astype(_MICROSECONDS))
    if kind == "m":
        return Durations(array.astype("timedelta64[us]") / np.timedelta64(1, "s"))
    return array.tolist()  # type: ignore[no-any-return]


def unique_numbers(numbers: Floats) -> tuple[Floats, Indices]:
    """The distinct numbers, and each row's position among them (-1 for NaN)."""
    if len(numbers) > 1000:
        low, high = numbers.min(), numbers.max()
        widest = max(_DIRECT_SPAN, 16 * len(numbers))
        # Integer codes need no sort. A NaN fails the comparisons.
        if low > -LARGEST_EXACT and high < min(low + widest, LARGEST_EXACT):
            whole = numbers.astype(np.intp)
            if (whole == numbers).all():
                whole -= int(low)
                used = np.zeros(int(high - low) + 1, dtype=bool)
                used[whole] = True
                found = np.flatnonzero(used)
                position = np.empty(len(used), dtype=np.intp)
                position[found] = np.arange(len(found))
                return found + low, position[whole]
    distinct, index = np.unique(numbers, return_inverse=True)
    if len(distinct) and np.isnan(distinct[-1]):
        return distinct[:-1], np.where(index == len(distinct) - 1, -1, index)
    return distinct, index
