"""Partitioning a node's entries among its children.

Every two-way split is a cut in the order of the bins, with `flips` marking the bins that go the
other way: the listed categories, and perhaps the missing values. So one loop serves all kinds.
In a narrow column the bins above the cut are flipped too, which spares each row the comparison.
"""

import numpy as np

from cattree.runtime.intrinsics import move
from cattree.runtime.jit import Array, Record, as_int, inlined, inner_kernel
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import MULTIWAY, SHARED
from cattree.tree.sums import WEIGHT
from cattree.tree.workspace import Entries, TreeBuffers


@inlined
def _goes_right(code: int, cut: int, flips: Array) -> int:
    """1 if a bin takes the second branch of a two-way split, else 0."""
    return as_int((code > cut) ^ flips[code])


@inner_kernel
def toggle_flips(flips: Array, tree: TreeBuffers, at: int, column: Record) -> None:
    """Set the flips for a node's split. A second call clears them."""
    node, cut = tree.nodes[at], tree.node_states[at].cut
    for code in tree.listed[node.first_listed : node.first_listed + node.n_listed]:
        flips[code + 1] ^= 1
    if node.missing != SHARED:
        flips[0] ^= (cut < 0) != node.missing
    if column.n_bins <= NARROW_BINS:
        for code in range(np.uint64(cut + 1), np.uint64(column.n_bins)):
            flips[code] ^= 1


@inner_kernel
def partition_part(
    table: BinnedTable, column: Record, cut: int, entries: Entries, start: int, stop: int
) -> int:
    """Count a slice's entries that go left, and move them to its front, keeping their order.

    The others go to the front of the same slice of the spares, for `join_parts`.
    """
    if column.n_bins <= NARROW_BINS:
        return _partition(table.narrow[column.matrix_row], NARROW_BINS, entries, start, stop)
    return _partition(table.wide[column.matrix_row], cut, entries, start, stop)


@inlined
def _partition(codes: Array, cut: int, entries: Entries, start: int, stop: int) -> int:
    rows, spare_rows = entries.rows[start:stop], entries.spare_rows[start:stop]
    fractions, spare_fractions = entries.fractions[start:stop], entries.spare_fractions[start:stop]
    n_right = np.uint64(0)
    for entry in range(len(rows)):
        # Writing to both sides and advancing one spares a branch that cannot be predicted.
        row, n_left = rows[entry], np.uint64(entry) - n_right
        side = np.uint64(_goes_right(codes[row], cut, entries.flips))
        rows[n_left] = spare_rows[n_right] = row
        if len(fractions):
            fractions[n_left] = spare_fractions[n_right] = fractions[entry]
        n_right += side
    return len(rows) - as_int(n_right)


@inner_kernel
def join_parts(entries: Entries, start: int, stop: int, n_left: Array) -> int:
    """Finish the partition of a slice's equal parts, and return where the sides meet."""
    end = middle = start + n_left[0]
    for step in range(1, 2 * len(n_left)):
        is_right, part = divmod(step, len(n_left))
        first = start + (stop - start) * part // len(n_left)
        size = start + (stop - start) * (part + 1) // len(n_left) - first
        size = size - n_left[part] if is_right else n_left[part]
        move(entries.rows, end, entries.spare_rows if is_right else entries.rows, first, size)
        if len(entries.fractions):
            source = entries.spare_fractions if is_right else entries.fractions
            move(entries.fractions, end, source, first, size)
        end += size
        middle = middle if is_right else end
    return int(middle)


@inlined
def _branch(
    table: BinnedTable, column: Record, node: Record, cut: int, flips: Array, row: int
) -> int:
    narrow = column.n_bins <= NARROW_BINS
    code = as_int(
        table.narrow[column.matrix_row, row] if narrow else table.wide[column.matrix_row, row]
    )
    if code == 0:
        return SHARED
    return int(
        code - 1
        if node.kind == MULTIWAY
        else _goes_right(code, NARROW_BINS if narrow else cut, flips)
    )


@inner_kernel
def partition_with_copies(
    table: BinnedTable,
    column: Record,
    sums: Array,
    parent: int,
    tree: TreeBuffers,
    entries: Entries,
    destination: int,
) -> int:
    """Lay the children's entries out from `destination`, sharing rows that lack a value.

    Sets the children's shares, and returns the number of their entries.
    """
    node, node_state = tree.nodes[parent], tree.node_states[parent]
    children = tree.nodes[node.first_child : node.first_child + node.n_children]
    slices = tree.node_states[node.first_child : node.first_child + node.n_children]
    rows = entries.rows[node_state.start : node_state.stop]
    fractions = entries.fractions[node_state.start : node_state.stop]
    min_fraction = tree.state[0].min_fraction

    known = 0.0
    for entry in range(len(rows)):
        branch = _branch(table, column, node, node_state.cut, entries.flips, rows[entry])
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
            branch = _branch(table, column, node, node_state.cut, entries.flips, row)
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

    move(entries.rows, destination, entries.spare_rows, 0, size)
    if len(entries.fractions):
        move(entries.fractions, destination, entries.spare_fractions, 0, size)
    return size


@inlined
def _append(entries: Entries, own: Record, row: int, fraction: float, placing: bool) -> None:
    if placing:
        entries.spare_rows[own.stop] = row
        if len(entries.fractions):
            entries.spare_fractions[own.stop] = fraction
    own.stop += 1
