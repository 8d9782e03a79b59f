"""Searching a node: whether it may be split, and on which column."""

from cattree.runtime.jit import inlined, inner_kernel
from cattree.tree.column_tasks import run_on_all_columns
from cattree.tree.forest import LEAF, MULTIWAY
from cattree.tree.histogram_pool import release_histogram
from cattree.tree.open_nodes import push_open
from cattree.tree.split import choose_column
from cattree.tree.sums import COUNT, NEWTON, TIE, WEIGHT
from cattree.tree.workspace import Workspace

_LEAD_OF_DEFERRED = 3.0  # a split that is put off must gain this many times more than any other


@inlined
def may_split(work: Workspace, node: int) -> bool:
    rules, node_state, total = work.rules, work.tree.node_states[node], work.tree.totals[node]
    return bool(
        node_state.depth < rules.max_depth
        and work.tree.state[0].n_leaves < rules.max_leaves
        and total[COUNT] > 1
        and total[WEIGHT] >= 2 * rules.min_leaf * (1 - TIE)
        and (node_state.impurity > 0 or rules.criterion == NEWTON)
    )


@inlined
def count_branches(work: Workspace, side: int, column: int) -> int:
    is_multiway = work.splits[side, column].kind == MULTIWAY
    return int(work.columns[column].n_bins - 1 if is_multiway else 2)


@inner_kernel
def choose_split(work: Workspace, node: int, side: int) -> None:
    """Choose a searched node's column and queue it. With no allowed split it stays a leaf."""
    tree, rules, splits = work.tree, work.rules, work.splits[side]
    state, node_state = tree.state[0], tree.node_states[node]
    for column in range(len(work.columns)):
        if state.n_leaves + count_branches(work, side, column) - 1 > rules.max_leaves:
            splits[column].kind = LEAF
        elif work.columns[column].trend != 0 and tree.totals[node, WEIGHT] > rules.defer_above:
            splits[column].gain /= _LEAD_OF_DEFERRED
            splits[column].ratio /= _LEAD_OF_DEFERRED
    node_state.column = choose_column(
        splits[: len(work.columns)], node, TIE * node_state.impurity, rules
    )
    if node_state.column < 0:
        release_histogram(work, node)
        return
    node_state.priority = splits[node_state.column].gain * tree.totals[node, WEIGHT]
    push_open(work, node)


@inner_kernel
def search(work: Workspace, node: int, task: int) -> None:
    run_on_all_columns(work, task, node, -1)
    choose_split(work, node, 0)
