"""Sums of a node's rows, by bin.

A node holds entries: `rows`, with the `fractions` of them that reached it. `fractions` is empty
when no row can be shared.
"""

import math

import numpy as np

from cattree.runtime.intrinsics import LANES, add_lanes, copy_lanes, lowest_bit
from cattree.runtime.jit import Array, inlined, inner_kernel
from cattree.tree.binning import BinnedTable
from cattree.tree.sums import COUNT, HESSIAN, OUTPUTS, WEIGHT, Targets

BLOCK_ROWS = 1024  # their gathered sums stay in the processor's nearest caches
_ONE = np.uint64(1)
_WORD_BITS = np.uint64(6)
_LAST_BIT = np.uint64(63)


@inlined
def _add_entry(
    bins: Array, at: int, targets: Targets, row: int, fractions: Array, entry: int
) -> None:
    sums = targets.sums
    fraction = fractions[entry] if len(fractions) else 1.0
    if fraction == 1.0:
        add_lanes(bins, at, sums, row, 0)
        for lane in range(LANES, sums.shape[1], LANES):
            add_lanes(bins, at, sums, row, lane)
    else:
        bins[at, COUNT] += 1.0
        for lane in range(WEIGHT, LANES):
            bins[at, lane] += fraction * sums[row, lane]
    if len(targets.labels):
        bins[at, OUTPUTS + targets.labels[row]] += fraction * sums[row, WEIGHT]


@inner_kernel
def add_total(totals: Array, at: int, targets: Targets, rows: Array, fractions: Array) -> None:
    """Sum the entries into `totals[at]`, which is zeroed."""
    if totals.shape[1] == LANES and len(fractions) == 0:
        # Kept in registers, the sums do not each wait for a store.
        weight = hessian = output = 0.0
        for row in rows:
            weight += targets.sums[row, WEIGHT]
            hessian += targets.sums[row, HESSIAN]
            output += targets.sums[row, OUTPUTS]
        totals[at, COUNT], totals[at, WEIGHT] = len(rows), weight
        totals[at, HESSIAN], totals[at, OUTPUTS] = hessian, output
        return
    for entry in range(len(rows)):
        _add_entry(totals, at, targets, rows[entry], fractions, entry)


@inner_kernel
def fill_dense(
    bins: Array,
    table: BinnedTable,
    narrow: Array,
    wide: Array,
    targets: Targets,
    rows: Array,
    fractions: Array,
    gathered: Array,
) -> None:
    """Add the entries to the histograms of some columns, each a (matrix row, first bin)."""
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS]
        block_fractions = fractions[start : start + BLOCK_ROWS]
        if bins.shape[1] > LANES:
            _add_long_sums(bins, table.narrow, narrow, targets, block, block_fractions)
            _add_long_sums(bins, table.wide, wide, targets, block, block_fractions)
            continue
        for entry in range(len(block)):
            copy_lanes(gathered, entry, targets.sums, block[entry], 0)
        for entry in range(len(block_fractions)):
            for lane in range(WEIGHT, LANES):
                gathered[entry, lane] *= block_fractions[entry]
        _add_gathered(bins, table.narrow, narrow, block, gathered)
        _add_gathered(bins, table.wide, wide, block, gathered)


@inlined
def _add_long_sums(
    bins: Array, matrix: Array, columns: Array, targets: Targets, rows: Array, fractions: Array
) -> None:
    for column in range(len(columns)):
        codes, own = matrix[columns[column, 0]], bins[columns[column, 1] :]
        for entry in range(len(rows)):
            _add_entry(own, codes[rows[entry]], targets, rows[entry], fractions, entry)


@inner_kernel
def _add_gathered(bins: Array, matrix: Array, columns: Array, rows: Array, gathered: Array) -> None:
    # Four columns at a time, so that an add seldom waits for the last one to the same bin.
    for first in range(0, len(columns), 4):
        last = min(len(columns) - first, 4) - 1
        a, b = columns[first], columns[first + min(1, last)]
        c, d = columns[first + min(2, last)], columns[first + last]
        codes = matrix[a[0]], matrix[b[0]], matrix[c[0]], matrix[d[0]]
        own = bins[a[1] :], bins[b[1] :], bins[c[1] :], bins[d[1] :]
        for entry in range(len(rows)):
            row = rows[entry]
            add_lanes(own[0], codes[0][row], gathered, entry, 0)
            if last > 0:
                add_lanes(own[1], codes[1][row], gathered, entry, 0)
            if last > 1:
                add_lanes(own[2], codes[2][row], gathered, entry, 0)
            if last > 2:
                add_lanes(own[3], codes[3][row], gathered, entry, 0)


@inlined
def list_filled(bins: Array, filled: Array) -> int:
    """List the bins after 0 that hold rows, by their counts, which subtraction leaves exact."""
    found = 0
    for at in range(1, len(bins)):
        filled[found] = at
        found += bins[at, COUNT] > 0
    return found


@inner_kernel
def fill_sparse(
    bins: Array,
    codes: Array,
    targets: Targets,
    rows: Array,
    fractions: Array,
    marks: Array,
    filled: Array,
) -> int:
    """Fill one column's zeroed `bins` and list them, in time proportional to the rows.

    `marks` [2, words] is zeroed scratch: a bit a bin, and a bit for each word of those.
    """
    if 4 * len(rows) > len(bins):
        for entry in range(len(rows)):
            _add_entry(bins, codes[rows[entry]], targets, rows[entry], fractions, entry)
        return list_filled(bins, filled)
    for entry in range(len(rows)):
        code = np.uint64(codes[rows[entry]])
        _add_entry(bins, codes[rows[entry]], targets, rows[entry], fractions, entry)
        word = code >> _WORD_BITS
        marks[0, word] |= _ONE << (code & _LAST_BIT)
        marks[1, word >> _WORD_BITS] |= _ONE << (word & _LAST_BIT)
    marks[0, 0] &= ~_ONE
    found = 0
    for group in range(math.ceil(len(bins) / 64**2)):
        words, marks[1, group] = marks[1, group], 0
        while words:
            at = 64 * group + lowest_bit(words)
            bits, marks[0, at] = marks[0, at], 0
            while bits:
                filled[found] = 64 * at + lowest_bit(bits)
                found += 1
                bits &= bits - _ONE
            words &= words - _ONE
    return found


@inlined
def clear_sparse(bins: Array, filled: Array) -> None:
    for at in range(len(filled) + 1):
        used = filled[at] if at < len(filled) else np.uint32(0)
        for first in range(0, bins.shape[1], LANES):
            for lane in range(LANES):
                bins[used, first + lane] = 0.0


@inlined
def subtract(bins: Array, other: Array) -> None:
    for at in range(bins.size):
        bins.flat[at] -= other.flat[at]


@inlined
def clear(bins: Array) -> None:
    for at in range(bins.size):
        bins.flat[at] = 0.0
