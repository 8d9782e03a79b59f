"""Searching a node: its sums, its histograms, and the best of its columns."""

from typing import NamedTuple

import numpy as np

from cattree.jit import Array, expanded, inlined, inner_kernel
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import LEAF, MULTIWAY
from cattree.tree.histogram import (
    add_total,
    clear,
    clear_sparse,
    fill_dense,
    fill_sparse,
    list_filled,
    subtract,
)
from cattree.tree.split import choose_offer, make_offer
from cattree.tree.sums import (
    COUNT,
    ENTROPY,
    MSE,
    NEWTON,
    OUTPUTS,
    TIE,
    WEIGHT,
    Rules,
    Targets,
    score,
    score_unit,
)
from cattree.tree.workspace import NO_HISTOGRAM, Entries, Pool, Sapling, Scratch


class Growth(NamedTuple):
    """All that growing one tree reads and writes."""

    table: BinnedTable
    columns: Array  # those that this tree may use, in tie-break order
    targets: Targets
    rules: Rules
    sapling: Sapling
    entries: Entries
    pool: Pool
    scratch: Scratch
    offers: Array  # one a column


@expanded
def entries_of(growth: Growth, node: int) -> tuple[Array, Array]:
    bud, entries = growth.sapling.buds[node], growth.entries
    return entries.rows[bud.start : bud.stop], entries.fractions[bud.start : bud.stop]


@inner_kernel
def measure(growth: Growth, node: int) -> None:
    """Sum a node's entries, and find a single tree's impurity: exactly 0 if the node is pure."""
    rules, sums, total = growth.rules, growth.targets.sums, growth.sapling.totals[node]
    rows, fractions = entries_of(growth, node)
    total[:] = 0.0
    add_total(growth.sapling.totals, node, growth.targets, rows, fractions)
    weight = total[WEIGHT]
    if rules.criterion == NEWTON or len(rows) == 0:
        return
    if rules.criterion == MSE:
        mean, squares = total[OUTPUTS] / weight, 0.0
        for entry in range(len(rows)):
            row_weight = sums[rows[entry], WEIGHT]
            deviation = sums[rows[entry], OUTPUTS] / row_weight - mean
            squares += row_weight * (fractions[entry] if len(fractions) else 1.0) * deviation**2
        impurity = squares / weight
        is_pure = impurity <= (1e-12 * mean) ** 2
    else:
        is_pure = total[OUTPUTS] == 0 and rules.outputs == 1
        for lane in range(OUTPUTS, OUTPUTS + rules.outputs):
            is_pure |= total[lane] == weight
        ceiling = (
            0.0 if rules.criterion >= ENTROPY else total[OUTPUTS] if rules.outputs == 1 else weight
        )
        impurity = (ceiling - score(total, rules)) * score_unit(rules) / weight
    growth.sapling.buds[node].impurity = 0.0 if is_pure else max(impurity, 0.0)


@inlined
def may_split(growth: Growth, node: int) -> bool:
    rules, bud, total = growth.rules, growth.sapling.buds[node], growth.sapling.totals[node]
    return bool(
        bud.depth < rules.max_depth
        and growth.sapling.state[0].n_leaves < rules.max_leaves
        and total[COUNT] > 1
        and total[WEIGHT] >= 2 * rules.min_leaf * (1 - TIE)
        and (bud.impurity > 0 or rules.criterion == NEWTON)
    )


@expanded
def lay_out_pool(growth: Growth) -> None:
    """Free every histogram, and place this tree's columns end to end in each."""
    state, pool = growth.sapling.state[0], growth.pool
    state.n_free = len(pool.free)
    for at in range(len(pool.free)):
        pool.free[at] = at
    state.n_narrow = state.n_wide = state.n_pooled_bins = 0
    for at in range(len(growth.columns)):
        column, pool.places[at] = growth.columns[at], NO_HISTOGRAM
        if column.n_bins <= pool.most_bins:
            is_narrow = column.n_bins <= NARROW_BINS
            listed = pool.narrow[state.n_narrow] if is_narrow else pool.wide[state.n_wide]
            listed[0] = column.slot
            listed[1] = pool.places[at] = state.n_pooled_bins
            state.n_narrow += is_narrow
            state.n_wide += not is_narrow
            state.n_pooled_bins += column.n_bins


@inlined
def worth_a_histogram(growth: Growth, node: int) -> bool:
    """In a small node it is cheaper to touch only the bins of its rows."""
    state = growth.sapling.state[0]
    n_cells = growth.sapling.totals[node, COUNT] * (state.n_narrow + state.n_wide)
    return bool(2 * n_cells > state.n_pooled_bins)


@inner_kernel
def build_histogram(growth: Growth, node: int) -> None:
    """Give a node a pooled histogram, if one is free."""
    state, pool = growth.sapling.state[0], growth.pool
    if state.n_free == 0:
        return
    state.n_free -= 1
    growth.sapling.buds[node].histogram = pool.free[state.n_free]
    bins = pool.histograms[pool.free[state.n_free]]
    clear(bins, state.n_pooled_bins * bins.shape[1])
    rows, fractions = entries_of(growth, node)
    narrow, wide, gathered = pool.narrow[: state.n_narrow], pool.wide[: state.n_wide], growth.scratch.gathered
    fill_dense(bins, growth.table, narrow, wide, growth.targets, rows, fractions, gathered)


@expanded
def subtract_histogram(growth: Growth, node: int, sibling: int) -> None:
    histograms, buds = growth.pool.histograms, growth.sapling.buds
    size = growth.sapling.state[0].n_pooled_bins * histograms.shape[2]
    subtract(histograms[buds[node].histogram], histograms[buds[sibling].histogram], size)


@inlined
def release_histogram(growth: Growth, node: int) -> None:
    state, bud = growth.sapling.state[0], growth.sapling.buds[node]
    if bud.histogram != NO_HISTOGRAM:
        growth.pool.free[state.n_free] = bud.histogram
        state.n_free += 1
        bud.histogram = NO_HISTOGRAM


@inner_kernel
def search_columns(growth: Growth, node: int, first: int, stop: int) -> None:
    """Collect the offers of some columns. The last one's order of bins stays in the scratch."""
    table, scratch, targets, rules = growth.table, growth.scratch, growth.targets, growth.rules
    bud, total = growth.sapling.buds[node], growth.sapling.totals[node]
    rows, fractions = entries_of(growth, node)
    marks, order = scratch.marks, scratch.order
    for at in range(first, stop):
        column, offer = growth.columns[at], growth.offers[at]
        place = growth.pool.places[at]
        is_pooled = place != NO_HISTOGRAM and bud.histogram != NO_HISTOGRAM
        bins = scratch.bins[: column.n_bins]
        if is_pooled:
            bins = growth.pool.histograms[bud.histogram][place : place + column.n_bins]
            found = list_filled(bins, order)
        elif column.n_bins <= NARROW_BINS:
            found = fill_sparse(
                bins, table.narrow[column.slot], targets, rows, fractions, marks, order
            )
        else:
            found = fill_sparse(
                bins, table.wide[column.slot], targets, rows, fractions, marks, order
            )
        tie = TIE * bud.impurity
        make_offer(offer, bins, found, column.categorical != 0, total, tie, rules, scratch)
        if not is_pooled:
            clear_sparse(bins, order[:found])


@inlined
def branches_of(growth: Growth, column: int) -> int:
    return int(growth.columns[column].n_bins - 1 if growth.offers[column].kind == MULTIWAY else 2)


@expanded
def search(growth: Growth, node: int) -> None:
    """Choose a node's column, and queue the node to be split. With no allowed split it is a leaf."""
    sapling, rules = growth.sapling, growth.rules
    state, bud = sapling.state[0], sapling.buds[node]
    search_columns(growth, node, np.int64(0), len(growth.columns))
    for column in range(len(growth.columns)):
        if state.n_leaves + branches_of(growth, column) - 1 > rules.max_leaves:
            growth.offers[column].kind = LEAF
    bud.column = choose_offer(growth.offers, node, TIE * bud.impurity, rules)
    if bud.column < 0:
        release_histogram(growth, node)
        return
    bud.priority = growth.offers[bud.column].gain * sapling.totals[node, WEIGHT]
    sapling.open[state.n_open] = node
    state.n_open += 1
