"""Dealing a node's entries to its children.

At a two-way split a bin takes the second branch if `(bin > cut) != flips[bin]`. The flips mark the
listed categories and the direction of missing values, so one loop serves every kind of split.
"""

import numpy as np

from cattree.runtime.jit import Array, Record, as_int, inlined, inner_kernel, kernel
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import MULTIWAY, SHARED
from cattree.tree.sums import WEIGHT, copy
from cattree.tree.workspace import Entries, Sapling


@inlined
def toggle_flips(flips: Array, node: Record, cut: int, listed: Array) -> None:
    """Set the flips for a split. A second call clears them."""
    for code in listed[node.first_listed : node.first_listed + node.n_listed]:
        flips[code + 1] ^= 1
    if node.missing != SHARED:
        flips[0] ^= (cut < 0) != node.missing


@kernel
def deal_in_place(
    table: BinnedTable, column: Record, cut: int, entries: Entries, start: int, stop: int
) -> int:
    """Partition a slice of the entries in two, keeping their order; return where the sides meet."""
    rows, fractions = entries.rows[start:stop], entries.fractions[start:stop]
    if column.n_bins <= NARROW_BINS:
        return start + _deal(table.narrow[column.slot], cut, rows, fractions, entries)
    return start + _deal(table.wide[column.slot], cut, rows, fractions, entries)


@inlined
def _deal(codes: Array, cut: int, rows: Array, fractions: Array, entries: Entries) -> int:
    n_left = n_right = np.uint64(0)
    for entry in range(len(rows)):
        # Writing to both sides and advancing one spares a branch that cannot be predicted.
        row = rows[entry]
        side = np.uint64((codes[row] > cut) ^ entries.flips[codes[row]])
        rows[n_left] = entries.spare_rows[n_right] = row
        if len(fractions):
            fractions[n_left] = entries.spare_fractions[n_right] = fractions[entry]
        n_left, n_right = n_left + np.uint64(1) - side, n_right + side
    copy(rows[n_left:], entries.spare_rows[:n_right])
    if len(fractions):
        copy(fractions[n_left:], entries.spare_fractions[:n_right])
    return as_int(n_left)


@inlined
def _branch(
    table: BinnedTable, column: Record, node: Record, cut: int, flips: Array, row: int
) -> int:
    narrow = column.n_bins <= NARROW_BINS
    code = np.int64(table.narrow[column.slot, row] if narrow else table.wide[column.slot, row])
    if code == 0:
        return SHARED
    return int(code - 1 if node.kind == MULTIWAY else (code > cut) ^ flips[code])


@inner_kernel
def deal_with_copies(
    table: BinnedTable,
    column: Record,
    sums: Array,
    parent: int,
    sapling: Sapling,
    entries: Entries,
    destination: int,
) -> int:
    """Lay the children's entries out from `destination`, sharing missing rows; count them.

    Also sets the children's shares.
    """
    node, bud = sapling.nodes[parent], sapling.buds[parent]
    children = sapling.nodes[node.first_child : node.first_child + node.n_children]
    slices = sapling.buds[node.first_child : node.first_child + node.n_children]
    rows, fractions = entries.rows[bud.start : bud.stop], entries.fractions[bud.start : bud.stop]
    min_fraction = sapling.state[0].min_fraction

    known = 0.0
    for entry in range(len(rows)):
        branch = _branch(table, column, node, bud.cut, entries.flips, rows[entry])
        if branch != SHARED:
            weight = sums[rows[entry], WEIGHT] * (fractions[entry] if len(fractions) else 1.0)
            children[branch].share += weight
            slices[branch].stop += 1
            known += weight
    heaviest = 0
    for branch in range(len(children)):
        children[branch].share /= known
        if children[branch].share > children[heaviest].share:
            heaviest = branch

    # The first pass counts each branch's pieces, and the second puts every entry in its place.
    size = 0
    for placing in (False, True):
        for entry in range(len(rows)):
            row, fraction = rows[entry], fractions[entry] if len(fractions) else 1.0
            branch = _branch(table, column, node, bud.cut, entries.flips, row)
            if branch != SHARED:
                if placing:
                    _append(entries, slices[branch], row, fraction, placing)
                continue
            remainder = fraction
            for other in range(len(children)):
                piece = fraction * children[other].share
                if other != heaviest and piece > 0 and piece >= min_fraction:
                    _append(entries, slices[other], row, piece, placing)
                    remainder -= piece
            _append(entries, slices[heaviest], row, remainder, placing)
        for own in slices:
            if placing:
                own.start, own.stop = own.start + destination, own.stop + destination
            else:
                own.start, own.stop, size = size, size, size + own.stop

    copy(entries.rows[destination:], entries.spare_rows[:size])
    copy(entries.fractions[destination:], entries.spare_fractions[:size])
    return size


@inlined
def _append(entries: Entries, own: Record, row: int, fraction: float, placing: bool) -> None:
    if placing:
        entries.spare_rows[own.stop] = row
        if len(entries.fractions):
            entries.spare_fractions[own.stop] = fraction
    own.stop += 1
