"""Sums of a node's rows, by bin.

A node holds entries: `rows`, with the `fractions` of them that reached it. `fractions` is empty
when no row can be shared.
"""

import math

import numpy as np

from cattree.intrinsics import LANES, add_lanes, lowest_bit
from cattree.jit import Array, expanded, inlined, inner_kernel
from cattree.tree.sums import COUNT, OUTPUTS, WEIGHT, Targets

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
    """Add the entries to `totals[at]`."""
    for entry in range(len(rows)):
        _add_entry(totals, at, targets, rows[entry], fractions, entry)


@inner_kernel
def fill_dense(
    bins: Array,
    narrow: Array,
    slots: Array,
    offsets: Array,
    targets: Targets,
    rows: Array,
    fractions: Array,
    gathered: Array,
) -> None:
    """Add the entries to the histograms of `narrow[slots]`, which start at `bins[offsets]`."""
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS]
        block_fractions = fractions[start : start + BLOCK_ROWS]
        if bins.shape[1] > LANES:
            for column in range(len(slots)):
                codes, own = narrow[slots[column]], bins[offsets[column] :]
                for entry in range(len(block)):
                    row = block[entry]
                    _add_entry(own, codes[row], targets, row, block_fractions, entry)
            continue
        for entry in range(len(block)):
            for lane in range(LANES):
                gathered[entry, lane] = targets.sums[block[entry], lane]
        for entry in range(len(block_fractions)):
            for lane in range(WEIGHT, LANES):
                gathered[entry, lane] *= block_fractions[entry]
        _add_block(bins, narrow, slots, offsets, block, gathered)


@expanded
def _add_block(
    bins: Array, narrow: Array, slots: Array, offsets: Array, rows: Array, gathered: Array
) -> None:
    # Four columns at a time, so that an add seldom waits for the last one to the same bin.
    n_grouped = len(slots) - len(slots) % 4
    for first in range(0, n_grouped, 4):
        a, b, c, d = first, first + 1, first + 2, first + 3
        codes = narrow[slots[a]], narrow[slots[b]], narrow[slots[c]], narrow[slots[d]]
        own = bins[offsets[a] :], bins[offsets[b] :], bins[offsets[c] :], bins[offsets[d] :]
        for entry in range(len(rows)):
            row = rows[entry]
            found = codes[0][row], codes[1][row], codes[2][row], codes[3][row]
            add_lanes(own[0], found[0], gathered, entry, 0)
            add_lanes(own[1], found[1], gathered, entry, 0)
            add_lanes(own[2], found[2], gathered, entry, 0)
            add_lanes(own[3], found[3], gathered, entry, 0)
    for column in range(n_grouped, len(slots)):
        last_codes, last_own = narrow[slots[column]], bins[offsets[column] :]
        for entry in range(len(rows)):
            add_lanes(last_own, last_codes[rows[entry]], gathered, entry, 0)


@inlined
def list_filled(bins: Array, filled: Array) -> int:
    """List the bins after 0 that hold rows. Counts decide, as subtracted weights leave dust."""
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
    """Fill one column's zeroed `bins` and list them, in time that follows the rows.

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


@inner_kernel
def subtract(bins: Array, other: Array) -> None:
    for at in range(len(bins)):
        for lane in range(bins.shape[1]):
            bins[at, lane] -= other[at, lane]
