"""Lending nodes their histograms, so that the larger of two children gets its by subtraction."""

from cattree.runtime.jit import inlined, inner_kernel
from cattree.tree.binning import NARROW_BINS
from cattree.tree.histogram import clear, fill_dense, subtract
from cattree.tree.node_sums import entries_of
from cattree.tree.sums import COUNT
from cattree.tree.workspace import NO_HISTOGRAM, Workspace

_WORK_OF_A_WIDE_COLUMN = 2  # in narrow columns


@inner_kernel
def lay_out_pool(work: Workspace) -> None:
    """Free every histogram, and place this tree's columns end to end in each."""
    state, pool = work.tree.state[0], work.pool
    state.n_free = len(pool.free)
    for at in range(len(pool.free)):
        pool.free[at] = at
    for at in range(len(work.columns)):
        column, before, after = work.columns[at], pool.offsets[at], pool.offsets[at + 1]
        is_pooled, is_narrow = column.n_bins <= pool.max_column_bins, column.n_bins <= NARROW_BINS
        if is_pooled:
            listed = pool.narrow[before.narrow] if is_narrow else pool.wide[before.wide]
            listed[0], listed[1] = column.matrix_row, before.bins
        after.bins = before.bins + is_pooled * column.n_bins
        after.narrow = before.narrow + is_narrow
        after.wide = before.wide + (is_pooled and not is_narrow)
        after.work = before.work + (1 if is_narrow else _WORK_OF_A_WIDE_COLUMN)


@inlined
def worth_a_histogram(work: Workspace, node: int) -> bool:
    """In a small node it is cheaper to touch only the bins of its rows."""
    pooled = work.pool.offsets[len(work.columns)]
    return bool(2 * work.tree.totals[node, COUNT] * (pooled.narrow + pooled.wide) > pooled.bins)


@inlined
def take_histogram(work: Workspace, node: int) -> bool:
    """Give a node a place in the pool, if one is free."""
    state = work.tree.state[0]
    if state.n_free == 0:
        return False
    state.n_free -= 1
    work.tree.node_states[node].histogram = work.pool.free[state.n_free]
    return True


@inner_kernel
def fill_histogram(work: Workspace, node: int, sibling: int, first: int, stop: int) -> None:
    """Fill some columns of a node's histogram. Subtract them from `sibling`'s unless -1."""
    pool, node_states = work.pool, work.tree.node_states
    low, high = pool.offsets[first], pool.offsets[stop]
    bins = pool.histograms[node_states[node].histogram]
    clear(bins[low.bins : high.bins])
    rows, fractions = entries_of(work, node)
    narrow, wide = pool.narrow[low.narrow : high.narrow], pool.wide[low.wide : high.wide]
    gathered = work.scratch.gathered
    fill_dense(bins, work.table, narrow, wide, work.targets, rows, fractions, gathered)
    if sibling >= 0:
        larger = pool.histograms[node_states[sibling].histogram]
        subtract(larger[low.bins : high.bins], bins[low.bins : high.bins])


@inlined
def release_histogram(work: Workspace, node: int) -> None:
    state, node_state = work.tree.state[0], work.tree.node_states[node]
    if node_state.histogram != NO_HISTOGRAM:
        work.pool.free[state.n_free] = node_state.histogram
        state.n_free += 1
        node_state.histogram = NO_HISTOGRAM
