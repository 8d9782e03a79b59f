"""Filling and searching a node's columns, divided among threads."""

from cattree.runtime.jit import Array, Record, as_int, inlined, inner_kernel
from cattree.runtime.task_queue import (
    N_PARTS,
    TASK,
    TASK_NODE,
    TASK_SIBLING,
    claim,
    finish,
    post,
    wait_for_parts,
)
from cattree.tree.binning import NARROW_BINS
from cattree.tree.histogram import clear_sparse, fill_sparse, list_filled
from cattree.tree.histogram_pool import fill_histogram
from cattree.tree.node_sums import entries_of
from cattree.tree.split import find_best_split
from cattree.tree.sums import COUNT, TIE
from cattree.tree.workspace import NO_HISTOGRAM, Workspace

# A task is a sum of these. One thread does them all to a column, while its bins are in the cache.
FILL, SEARCH, SEARCH_SIBLING = 1, 2, 4
_WORK_OF_A_BIN = 8  # in rows of a narrow column


@inner_kernel
def _search_columns(work: Workspace, node: int, splits: Array, first: int, stop: int) -> None:
    """Find each column's best split. The last one's order of bins stays in the scratch."""
    table, scratch, targets, rules = work.table, work.scratch, work.targets, work.rules
    node_state, total = work.tree.node_states[node], work.tree.totals[node]
    rows, fractions = entries_of(work, node)
    marks, order = scratch.marks, scratch.order
    for at in range(first, stop):
        column, split = work.columns[at], splits[at]
        place = work.pool.offsets[at].bins
        is_pooled = (
            column.n_bins <= work.pool.max_column_bins and node_state.histogram != NO_HISTOGRAM
        )
        bins = scratch.bins[: column.n_bins]
        if is_pooled:
            bins = work.pool.histograms[node_state.histogram][place : place + column.n_bins]
            found = list_filled(bins, order)
        elif column.n_bins <= NARROW_BINS:
            found = fill_sparse(
                bins, table.narrow[column.matrix_row], targets, rows, fractions, marks, order
            )
        else:
            found = fill_sparse(
                bins, table.wide[column.matrix_row], targets, rows, fractions, marks, order
            )
        tie = TIE * node_state.impurity
        find_best_split(split, bins, found, column, node == 0, total, tie, rules, scratch)
        if not is_pooled:
            clear_sparse(bins, order[:found])


@inner_kernel
def run_on_columns(
    work: Workspace, task: int, node: int, sibling: int, first: int, stop: int
) -> None:
    if task & FILL:
        fill_histogram(work, node, sibling, first, stop)
    for side in range(2):
        if task & (SEARCH_SIBLING if side else SEARCH):
            _search_columns(work, sibling if side else node, work.splits[side], first, stop)


@inner_kernel
def run_parts(work: Workspace, part: int) -> None:
    """Run one part of the posted task, a range of columns, and then any unclaimed parts."""
    queue, offsets = work.queue, work.pool.offsets[: len(work.columns) + 1]
    while part >= 0:
        task, n_parts = queue[TASK], queue[N_PARTS]
        n_rows = as_int(work.tree.totals[queue[TASK_NODE], COUNT])
        first = _first_column(offsets, n_rows, part, n_parts)
        stop = _first_column(offsets, n_rows, part + 1, n_parts)
        if first < stop:
            run_on_columns(work, task, queue[TASK_NODE], queue[TASK_SIBLING], first, stop)
        finish(queue)
        part = claim(queue)


@inlined
def _first_column(offsets: Array, n_rows: int, part: int, n_parts: int) -> int:
    """The column at which a part starts, so that all parts are about as much work."""
    if part == n_parts:
        return len(offsets) - 1
    wanted, column = 2 * _work(offsets[-1], n_rows) * part, 0
    while column < len(offsets) - 1:
        start, stop = _work(offsets[column], n_rows), _work(offsets[column + 1], n_rows)
        if (start + stop) * n_parts >= wanted:
            break
        column += 1
    return column


@inlined
def _work(offset: Record, n_rows: int) -> int:
    return int(n_rows * offset.work + _WORK_OF_A_BIN * offset.bins)


@inner_kernel
def run_on_all_columns(work: Workspace, task: int, node: int, sibling: int) -> None:
    post(work.queue, task, node, sibling)
    run_parts(work, work.queue[N_PARTS] - 1)
    wait_for_parts(work.queue)
