"""The work around each tree: sampling its rows, valuing its leaves and moving the scores."""

import numpy as np

from cattree.boosting.losses import add_class_curvatures
from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, kernel
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import LEAF
from cattree.tree.partition import deal_in_place, toggle_flips
from cattree.tree.sums import CURVATURE, OUTPUTS
from cattree.tree.workspace import Entries, Sapling

_LONGEST_LOGIT_STEP = 4.0  # a Newton step overshoots wildly where the model is sure and wrong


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
def value_leaves(
    sapling: Sapling,
    rows: Array,
    y: Array,
    sums: Array,
    l2: float,
    rate: float,
    is_logit: bool,
    values: Array,
) -> None:
    """Fill zeroed `values` with each leaf's Newton step, and each split's mean of its children."""
    for at in range(len(values) - 1, -1, -1):
        node, bud, total, own = sapling.nodes[at], sapling.buds[at], sapling.totals[at], values[at]
        for child in range(node.first_child, node.first_child + node.n_children):
            for output in range(len(own)):
                own[output] += sapling.nodes[child].share * values[child, output]
        if node.kind != LEAF or bud.start == bud.stop:
            continue
        if len(own) > 1:
            add_class_curvatures(y, rows[bud.start : bud.stop], sums, own)
        else:
            own[0] = total[CURVATURE]
        for output in range(len(own)):
            step = total[OUTPUTS + output] / max(own[output] + l2, 1e-300)
            if is_logit:
                step = min(max(step, -_LONGEST_LOGIT_STEP), _LONGEST_LOGIT_STEP)
            own[output] = rate * step


@kernel
def add_values(sapling: Sapling, rows: Array, values: Array, scores: Array) -> None:
    """Add each leaf's values to the scores of the rows in its slice."""
    for at in range(len(values)):
        if sapling.nodes[at].kind == LEAF:
            own = rows[sapling.buds[at].start : sapling.buds[at].stop]
            for output in range(values.shape[1]):
                value = values[at, output]
                for row in own:
                    scores[row, output] += value


@kernel
def deal_again(
    table: BinnedTable, columns: Array, sapling: Sapling, entries: Entries, n_rows: int
) -> None:
    """Give the grown tree's nodes slices of other rows, which stand first in `entries`."""
    sapling.buds[0].start, sapling.buds[0].stop = 0, n_rows
    for at in range(sapling.state[0].n_nodes):
        node, bud = sapling.nodes[at], sapling.buds[at]
        if node.kind != LEAF:
            left, right = sapling.buds[node.first_child], sapling.buds[node.first_child + 1]
            toggle_flips(entries.flips, node, bud.cut, sapling.listed)
            middle = deal_in_place(
                table, columns[bud.column], bud.cut, entries, bud.start, bud.stop
            )
            toggle_flips(entries.flips, node, bud.cut, sapling.listed)
            left.start, left.stop, right.start, right.stop = bud.start, middle, middle, bud.stop
