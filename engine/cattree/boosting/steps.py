"""The work around each tree: sampling rows and columns, summing leaves and updating scores."""

import numpy as np

from cattree.runtime.intrinsics import prefetch, scramble, uniform
from cattree.runtime.jit import Array, inlined, kernel
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import LEAF
from cattree.tree.partition import join_parts, partition_part, toggle_flips
from cattree.tree.workspace import Entries, TreeBuffers

_ROWS_AHEAD = 12


@kernel
def sample_columns(seed: int, columns: Array, chosen: Array) -> None:
    """Fill `chosen` with a uniform sample, in order."""
    n_chosen = 0
    for at in range(len(columns)):
        if uniform(~seed, at) * (len(columns) - at) < len(chosen) - n_chosen:
            chosen[n_chosen] = columns[at]
            n_chosen += 1


@kernel
def sample_rows(seed: int, share: float, n_fitted: int, rows: Array) -> int:
    """List a sample of the first `n_fitted` rows in order, then all others; count the sample.

    A draw that finds none takes them all.
    """
    limit, start = np.uint64(share * 2.0**53), scramble(seed)
    n_chosen, last = np.uint64(0), np.uint64(len(rows) - 1)
    for row in range(len(rows) if share < 1 else 0):
        rows[n_chosen] = rows[last - np.uint64(row) + n_chosen] = row
        is_drawn = scramble(start + np.uint64(row)) >> np.uint64(11) < limit
        n_chosen += np.uint64(is_drawn & (row < n_fitted))
    if n_chosen:
        return int(np.int64(n_chosen))
    for row in range(len(rows)):
        rows[row] = row
    return n_fitted


@kernel
def fill_sketch(descents: Array, rows: Array, lanes: Array, signs: Array, sketch: Array) -> None:
    """Add each class's gradient, times its sign, to its lane: a count sketch.

    With random signs, a sum of squares over the lanes is on average that over the classes.
    """
    for row in rows:
        own = sketch[row]
        for lane in range(len(own)):
            own[lane] = 0.0
        for output in range(len(lanes)):
            own[lanes[output]] += signs[output] * descents[row, output]


@inlined
def _row_with_prefetch(rows: Array, entry: int, by_row: Array) -> np.uint32:
    """A leaf's rows are far apart, and a loop over outputs keeps their loads from overlapping."""
    prefetch(by_row, min(rows[min(entry + _ROWS_AHEAD, len(rows) - 1)], len(by_row) - 1))
    return np.uint32(rows[np.uint64(entry)])


@kernel
def sum_leaves(
    nodes: Array,
    node_states: Array,
    rows: Array,
    descents: Array,
    hessians: Array,
    bounds: Array,
    leaf_descents: Array,
    leaf_hessians: Array,
) -> None:
    """Fill the last three, which are zeroed, with each leaf's slice of `rows` and exact sums."""
    for at in range(len(nodes)):
        if nodes[at].kind != LEAF:
            continue
        start, stop = node_states[at].start, node_states[at].stop
        first = hessian = 0.0
        if descents.shape[1] == 1:
            for row in rows[start:stop]:
                first, hessian = first + descents[row, 0], hessian + hessians[row]
        else:
            for entry in range(start, stop):
                row = _row_with_prefetch(rows, entry, descents)
                first, hessian = first + descents[row, 0], hessian + hessians[row]
                for output in range(1, descents.shape[1]):
                    leaf_descents[at, np.uint64(output)] += descents[row, np.uint64(output)]
        bounds[at, 0], bounds[at, 1] = start, stop
        leaf_descents[at, 0], leaf_hessians[at] = first, hessian


@kernel
def finish_values(nodes: Array, rate: float, values: Array) -> None:
    """Scale the leaves' values by `rate`, and give each split the mean of its children."""
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        for output in range(values.shape[1]):
            value = rate * values[at, output] if node.kind == LEAF else 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                value += nodes[child].share * values[child, output]
            values[at, output] = value


@kernel
def add_values(nodes: Array, node_states: Array, rows: Array, values: Array, scores: Array) -> None:
    """Add each leaf's values to the scores of the rows in its slice."""
    for at in range(len(values)):
        if nodes[at].kind != LEAF:
            continue
        start, stop, first = node_states[at].start, node_states[at].stop, values[at, 0]
        if values.shape[1] == 1:
            for row in rows[start:stop]:
                scores[row, 0] += first
            continue
        for entry in range(start, stop):
            row = _row_with_prefetch(rows, entry, scores)
            for output in range(values.shape[1]):
                scores[row, output] += values[at, output]


@kernel
def partition_other_rows(
    table: BinnedTable, columns: Array, tree: TreeBuffers, entries: Entries, n_left: Array
) -> None:
    """Partition the entries after those that the tree was fitted to among its nodes."""
    node_states = tree.node_states
    node_states[0].start, node_states[0].stop = node_states[0].stop, len(entries.rows)
    for at in range(tree.state[0].n_nodes):
        node, cut = tree.nodes[at], node_states[at].cut
        if node.kind != LEAF:
            start, stop = node_states[at].start, node_states[at].stop
            column = columns[node_states[at].column]
            toggle_flips(entries.flips, tree, at, column)
            n_left[0] = partition_part(table, column, cut, entries, start, stop)
            toggle_flips(entries.flips, tree, at, column)
            middle = join_parts(entries, start, stop, n_left)
            left, right = node_states[node.first_child], node_states[node.first_child + 1]
            left.start, left.stop, right.start, right.stop = start, middle, middle, stop
