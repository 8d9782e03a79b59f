"""Sums of a node's rows, by bin.

A node holds entries: `rows`, with the `fractions` of them that reached it. `fractions` is empty
when no row can be shared.
"""

import math

import numpy as np

from cattree.runtime.intrinsics import clear, lowest_bit
from cattree.runtime.jit import Array, Record, inlined, inner_kernel
from cattree.runtime.lanes import LANES, add_by_column, add_lanes, copy_lanes
from cattree.tree.binning import NARROW_BINS
from cattree.tree.packing import unpack, word_numbers
from cattree.tree.sums import COUNT, OUTPUTS, WEIGHT
from cattree.tree.workspace import BLOCK_ROWS, Workspace, count_at_once, is_packed

_ONE = np.uint64(1)
_WORD_BITS = np.uint64(6)
_LAST_BIT = np.uint64(63)
_COLUMNS_AT_ONCE, _BINS_AT_ONCE = 8, 1024
_add_lanes_by_column = add_by_column(_COLUMNS_AT_ONCE)


@inner_kernel
def gather(work: Workspace, rows: Array, fractions: Array) -> None:
    """Put the sums of at most BLOCK_ROWS entries side by side, in the scratch."""
    targets, gathered = work.targets, work.scratch.gathered[: len(rows)]
    if is_packed(work):
        packed = work.scratch.packed
        clear(gathered)
        for word in word_numbers(targets):
            words = targets.words[word]
            for entry in range(len(rows)):
                packed[entry] = words[rows[entry]]
            unpack(gathered, packed, word, targets.units)
        return
    for entry in range(len(rows)):
        copy_lanes(gathered, entry, targets.sums, rows[entry], 0)
    for entry in range(len(fractions)):
        if fractions[entry] != 1.0:
            for lane in range(WEIGHT, LANES):
                gathered[entry, lane] *= fractions[entry]


@inner_kernel
def _add_block(work: Workspace, bins: Array, n_bins: int, matrix_row: int, rows: Array) -> None:
    """Add the gathered entries to one column's bins. Their codes are left in the scratch."""
    gathered, codes, labels = work.scratch.gathered, work.scratch.codes, work.targets.labels
    if n_bins <= NARROW_BINS:
        narrow = work.table.narrow[matrix_row]
        for entry in range(len(rows)):
            codes[entry] = narrow[rows[entry]]
    else:
        wide = work.table.wide[matrix_row]
        for entry in range(len(rows)):
            codes[entry] = wide[rows[entry]]
    for lane in range(0, gathered.shape[1], LANES):
        for entry in range(len(rows)):
            add_lanes(bins, codes[entry], gathered, entry, lane)
    for entry in range(len(rows) if len(labels) else 0):
        bins[codes[entry], np.uint32(OUTPUTS + labels[rows[entry]])] += gathered[entry, WEIGHT]


@inner_kernel
def fill_dense(
    work: Workspace, bins: Array, narrow: Array, wide: Array, rows: Array, fractions: Array
) -> None:
    """Add the entries to the histograms of some of the pool's columns."""
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS]
        gather(work, block, fractions[start : start + BLOCK_ROWS])
        if bins.shape[1] == LANES:
            _add_gathered(bins, work.table.narrow, narrow, block, work.scratch.gathered)
        for columns in (narrow[: len(narrow) * (bins.shape[1] > LANES)], wide):
            for at in range(len(columns)):
                first, stop = columns[at, 1], columns[at, 2]
                _add_block(work, bins[first:], stop - first, columns[at, 0], block)


@inner_kernel
def _add_gathered(bins: Array, matrix: Array, columns: Array, rows: Array, gathered: Array) -> None:
    while len(columns):
        count = count_at_once(columns, _COLUMNS_AT_ONCE, _BINS_AT_ONCE)
        _add_lanes_by_column(bins, matrix, columns[:count], rows, gathered)
        columns = columns[count:]


@inlined
def list_filled(bins: Array, filled: Array) -> int:
    """List the bins after 0 that hold rows, by their counts, which subtraction leaves exact."""
    found = 0
    for at in range(1, len(bins)):
        filled[found] = at
        found += bins[at, COUNT] > 0
    return found


@inner_kernel
def fill_sparse(work: Workspace, bins: Array, column: Record, rows: Array, fractions: Array) -> int:
    """Fill one column's zeroed `bins` and list them, in time proportional to the rows.

    Entries that fit in one block must be gathered already. `marks` has a bit for each bin, and a
    bit for each word of those.
    """
    marks, codes, filled = work.scratch.marks, work.scratch.codes, work.scratch.order
    is_marked = 4 * len(rows) <= len(bins)
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS]
        if len(rows) > BLOCK_ROWS:
            gather(work, block, fractions[start : start + BLOCK_ROWS])
        _add_block(work, bins, len(bins), column.matrix_row, block)
        for entry in range(len(block) * is_marked):
            code = np.uint64(codes[entry])
            word = code >> _WORD_BITS
            marks[0, word] |= _ONE << (code & _LAST_BIT)
            marks[1, word >> _WORD_BITS] |= _ONE << (word & _LAST_BIT)
    if not is_marked:
        return list_filled(bins, filled)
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


@inner_kernel
def add_bins(bins: Array, other: Array, sign: float) -> None:
    for at in range(bins.size):
        bins.flat[at] += sign * other.flat[at]
