"""Sorting a column's numbers. Whole ones need no comparisons, which are slow on some processors."""

import numpy as np

from cattree.data.cells import Floats, Indices
from cattree.runtime.jit import Array, as_int, kernel

_FEWEST_FOR_DIGITS = 2_000
_DIGIT_BITS, _MOST_DIGITS = 11, 3
_DIGIT_MASK = np.uint64(2**_DIGIT_BITS - 1)


def sorted_present(values: Floats) -> Floats:
    """A sorted copy, without the missing values."""
    present = values[~np.isnan(values)]
    if len(present) >= _FEWEST_FOR_DIGITS and (present == np.floor(present)).all():
        least = float(present.min())
        if (span := float(present.max()) - least) < 2 ** (_DIGIT_BITS * _MOST_DIGITS):
            spare, starts = np.empty_like(present), np.empty(2**_DIGIT_BITS, np.uint32)
            for shift in range(0, int(span).bit_length(), _DIGIT_BITS):
                _sort_by_digit(present, least, shift, starts, spare)
                present, spare = spare, present
            return present
    present.sort()
    return present


def count_values(values: Floats) -> tuple[Floats, Indices]:
    """The distinct values in order, without the missing ones, and the number of rows of each."""
    ordered = sorted_present(values)
    is_edge = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return ordered[edges[:-1]], np.diff(edges)


@kernel
def _sort_by_digit(values: Array, least: float, shift: int, starts: Array, ordered: Array) -> None:
    """One stable pass of a radix sort, by a digit of each value's distance from the least."""
    for digit in range(len(starts)):
        starts[digit] = 0
    for value in values:
        starts[np.uint64(as_int(value - least) >> shift) & _DIGIT_MASK] += 1
    before = 0
    for digit in range(len(starts)):
        starts[digit], before = before, before + starts[digit]
    for value in values:
        own = np.uint64(as_int(value - least) >> shift) & _DIGIT_MASK
        ordered[starts[own]] = value
        starts[own] += 1
