"""The work around each tree: sampling rows, computing leaf values and updating scores."""

import numpy as np

from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, kernel
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import LEAF
from cattree.tree.partition import partition_in_place, toggle_flips
from cattree.tree.sums import HESSIAN, OUTPUTS
from cattree.tree.workspace import Entries, TreeBuffers


@kernel
def sample_rows(seed: int, share: float, n_fitted: int, chosen: Array, others: Array) -> int:
    """Draw from the first `n_fitted` rows and count them. `others` gets every row not drawn."""
    limit, start = np.uint64(share * 2.0**53), scramble(seed)
    n_chosen = 0
    for row in range(len(others)):
        chosen[n_chosen] = others[row - n_chosen] = row
        n_chosen += (scramble(start + np.uint64(row)) >> np.uint64(11) < limit) & (row < n_fitted)
    return n_chosen


@kernel
def fill_sketch(sums: Array, rows: Array, lanes: Array, signs: Array, sketch: Array) -> None:
    """Add each class's gradient, times its sign, to its lane: a count sketch.

    With random signs, a sum of squares over the lanes is on average that over the classes.
    """
    for row in rows:
        own = sketch[row]
        for lane in range(len(own)):
            own[lane] = sums[row, lane] if lane < OUTPUTS else 0.0
        for output in range(len(lanes)):
            own[lanes[output]] += signs[output] * sums[row, OUTPUTS + output]


@kernel
def sum_leaves(
    nodes: Array,
    node_states: Array,
    totals: Array,
    rows: Array,
    sums: Array,
    bounds: Array,
    descents: Array,
    hessians: Array,
) -> None:
    """Fill the last three, which are zeroed, with each leaf's slice of `rows` and its sums."""
    is_sketched = totals.shape[1] < sums.shape[1]
    for at in range(len(nodes)):
        start, stop = node_states[at].start, node_states[at].stop
        if nodes[at].kind != LEAF or start == stop:
            continue
        bounds[at, 0], bounds[at, 1], hessians[at] = start, stop, totals[at, HESSIAN]
        if is_sketched:
            for row in rows[start:stop]:
                for output in range(descents.shape[1]):
                    descents[at, output] += sums[row, OUTPUTS + output]
        else:
            for output in range(descents.shape[1]):
                descents[at, output] = totals[at, OUTPUTS + output]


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
def add_values(tree: TreeBuffers, rows: Array, values: Array, scores: Array) -> None:
    """Add each leaf's values to the scores of the rows in its slice."""
    for at in range(len(values)):
        if tree.nodes[at].kind == LEAF:
            own = rows[tree.node_states[at].start : tree.node_states[at].stop]
            for output in range(values.shape[1]):
                value = values[at, output]
                for row in own:
                    scores[row, output] += value


@kernel
def partition_other_rows(
    table: BinnedTable, columns: Array, tree: TreeBuffers, entries: Entries, n_rows: int
) -> None:
    """Partition the first `n_rows` entries, which the tree was not fitted to, among its nodes."""
    node_states = tree.node_states
    node_states[0].start, node_states[0].stop = 0, n_rows
    for at in range(tree.state[0].n_nodes):
        node, cut = tree.nodes[at], node_states[at].cut
        if node.kind != LEAF:
            start, stop = node_states[at].start, node_states[at].stop
            column = columns[node_states[at].column]
            toggle_flips(entries.flips, node, cut, tree.listed)
            middle = partition_in_place(table, column, cut, entries, start, stop)
            toggle_flips(entries.flips, node, cut, tree.listed)
            left, right = node_states[node.first_child], node_states[node.first_child + 1]
            left.start, left.stop, right.start, right.stop = start, middle, middle, stop
