"""Lending nodes their histograms, so that the larger of two children gets its by subtraction."""

from cattree.runtime.intrinsics import clear
from cattree.runtime.jit import Array, inlined, inner_kernel
from cattree.tree.binning import NARROW_BINS
from cattree.tree.histogram import add_bins, fill_dense
from cattree.tree.node_sums import entries_of
from cattree.tree.packed_histogram import fill_packed
from cattree.tree.sums import COUNT
from cattree.tree.workspace import NO_HISTOGRAM, Workspace, is_packed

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
            listed[2] = before.bins + column.n_bins
        after.bins = before.bins + is_pooled * column.n_bins
        after.narrow = before.narrow + is_narrow
        after.wide = before.wide + (is_pooled and not is_narrow)
        after.work = before.work + (1 if is_narrow else _WORK_OF_A_WIDE_COLUMN)


@inlined
def worth_a_histogram(work: Workspace, node: int) -> bool:
    """In a small node it is cheaper to touch only the bins of its rows."""
    pooled = work.pool.offsets[len(work.columns)]
    return bool(work.tree.totals[node, COUNT] * (pooled.narrow + pooled.wide) > pooled.bins)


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
def fill_columns(
    work: Workspace, bins: Array, rows: Array, fractions: Array, first: int, stop: int
) -> None:
    """Set some columns of a histogram to the sums of some entries."""
    pool = work.pool
    low, high = pool.offsets[first], pool.offsets[stop]
    narrow, wide = pool.narrow[low.narrow : high.narrow], pool.wide[low.wide : high.wide]
    clear(bins[low.bins : high.bins])
    if is_packed(work):
        fill_packed(work, bins, narrow, wide, rows)
    else:
        fill_dense(work, bins, narrow, wide, rows, fractions)


@inner_kernel
def fill_histogram(
    work: Workspace, node: int, sibling: int, first: int, stop: int, from_parts: bool
) -> None:
    """Fill some columns of a node's histogram. Subtract them from `sibling`'s unless -1."""
    pool, node_states = work.pool, work.tree.node_states
    low, high = pool.offsets[first].bins, pool.offsets[stop].bins
    bins = pool.histograms[node_states[node].histogram]
    if from_parts:
        clear(bins[low:high])
        for part in range(len(pool.partial)):
            add_bins(bins[low:high], pool.partial[part][low:high], 1.0)
    else:
        rows, fractions = entries_of(work, node)
        fill_columns(work, bins, rows, fractions, first, stop)
    if sibling >= 0:
        add_bins(pool.histograms[node_states[sibling].histogram][low:high], bins[low:high], -1.0)


@inlined
def release_histogram(work: Workspace, node: int) -> None:
    state, node_state = work.tree.state[0], work.tree.node_states[node]
    if node_state.histogram != NO_HISTOGRAM:
        work.pool.free[state.n_free] = node_state.histogram
        state.n_free += 1
        node_state.histogram = NO_HISTOGRAM
