"""The work on one node, divided among threads by columns or by rows.

Rows are divided only where their order cannot matter: to partition them, and to add up integers.
"""

from cattree.runtime.jit import Array, Record, inlined, inner_kernel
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
from cattree.tree.histogram import clear_sparse, fill_sparse, gather, list_filled
from cattree.tree.histogram_pool import fill_columns, fill_histogram
from cattree.tree.node_sums import entries_of
from cattree.tree.partition import join_parts, partition_part
from cattree.tree.split import find_best_split, finish_split
from cattree.tree.sums import COUNT, TIE
from cattree.tree.workspace import BLOCK_ROWS, NO_HISTOGRAM, Workspace, is_packed

# A task is a sum of these. One thread does them all to a column, while its bins are in the cache.
FILL, SEARCH, SEARCH_SIBLING, FINISH, _FROM_PARTS = 1, 2, 4, 8, 16
_FILL_ROWS, _PARTITION_ROWS = 32, 64  # tasks of their own
_ROWS_PER_PART = 4096  # fewer are not worth moving to another core's cache
_WORK_OF_A_BIN = 8  # in rows of a narrow column


@inner_kernel
def _search_columns(
    work: Workspace, task: int, node: int, splits: Array, first: int, stop: int
) -> None:
    """Find each column's best split. The last one's order of bins stays in the scratch."""
    scratch, rules = work.scratch, work.rules
    node_state, total = work.tree.node_states[node], work.tree.totals[node]
    rows, fractions = entries_of(work, node)
    order, is_gathered = scratch.order, False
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
        else:
            if not is_gathered and len(rows) <= BLOCK_ROWS:
                gather(work, rows, fractions)
                is_gathered = True
            found = fill_sparse(work, bins, column, rows, fractions)
        tie = TIE * node_state.impurity
        find_best_split(split, bins, found, column, node == 0, total, tie, rules, scratch)
        if task & FINISH:
            finish_split(split, bins, total, scratch)
        if not is_pooled:
            clear_sparse(bins, order[:found])


@inner_kernel
def run_on_columns(
    work: Workspace, task: int, node: int, sibling: int, first: int, stop: int
) -> None:
    if task & FILL:
        fill_histogram(work, node, sibling, first, stop, task & _FROM_PARTS != 0)
    for side in range(2):
        if task & (SEARCH_SIBLING if side else SEARCH):
            _search_columns(work, task, sibling if side else node, work.splits[side], first, stop)


@inner_kernel
def run_parts(work: Workspace, part: int) -> None:
    """Run one part of the posted task, and then any unclaimed parts."""
    queue, offsets = work.queue, work.pool.offsets[: len(work.columns) + 1]
    while part >= 0:
        task, node, n_parts = queue[TASK], queue[TASK_NODE], queue[N_PARTS]
        own = work.tree.node_states[node]
        n_rows = own.stop - own.start
        first = own.start + n_rows * part // n_parts
        stop = own.start + n_rows * (part + 1) // n_parts
        if task == _PARTITION_ROWS:
            work.n_left[part] = _partition_part(work, node, first, stop)
        elif task == _FILL_ROWS:
            rows, fractions = work.entries.rows[first:stop], work.entries.fractions[:0]
            fill_columns(work, work.pool.partial[part], rows, fractions, 0, len(work.columns))
        else:
            first = _first_column(offsets, n_rows, part, n_parts)
            stop = _first_column(offsets, n_rows, part + 1, n_parts)
            if first < stop:
                run_on_columns(work, task, node, queue[TASK_SIBLING], first, stop)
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
    if task & FILL and _fills_by_rows(work, node):
        _run_task(work, _FILL_ROWS, node, sibling)
        task += _FROM_PARTS
    _run_task(work, task, node, sibling)


@inlined
def _fills_by_rows(work: Workspace, node: int) -> bool:
    """Each part then has a histogram to unpack and to add up, which must cost little beside it."""
    n_parts, whole = work.queue[N_PARTS], work.pool.offsets[len(work.columns)]
    rows_per_part = work.tree.totals[node, COUNT] / n_parts
    return bool(
        is_packed(work)
        and n_parts > 1
        and rows_per_part >= _ROWS_PER_PART
        and rows_per_part * whole.work > 4 * _WORK_OF_A_BIN * whole.bins
    )


@inner_kernel
def partition_node(work: Workspace, node: int) -> int:
    """Partition a node's entries in two, keeping their order; return where the sides meet."""
    own, n_parts = work.tree.node_states[node], work.queue[N_PARTS]
    if own.stop - own.start >= n_parts * _ROWS_PER_PART:
        _run_task(work, _PARTITION_ROWS, node, -1)
    else:
        work.n_left[0], n_parts = _partition_part(work, node, own.start, own.stop), 1
    return join_parts(work.entries, own.start, own.stop, work.n_left[:n_parts])


@inner_kernel
def _partition_part(work: Workspace, node: int, start: int, stop: int) -> int:
    own = work.tree.node_states[node]
    return partition_part(work.table, work.columns[own.column], own.cut, work.entries, start, stop)


@inner_kernel
def _run_task(work: Workspace, task: int, node: int, sibling: int) -> None:
    post(work.queue, task, node, sibling)
    run_parts(work, work.queue[N_PARTS] - 1)
    wait_for_parts(work.queue)
