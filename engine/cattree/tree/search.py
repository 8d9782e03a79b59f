"""Searching a node: its sums, its histograms, and the best of its columns."""

from typing import NamedTuple

from cattree.runtime.jit import Array, Record, as_int, expanded, inlined, inner_kernel
from cattree.runtime.task_queue import (
    JOB,
    N_PARTS,
    NODE,
    SIBLING,
    claim,
    finish,
    post,
    wait_for_parts,
)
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

# A job is a sum of these. One thread does them all to a column, while its bins are in the cache.
FILL, SEARCH, SEARCH_SIBLING = 1, 2, 4
_WORK_OF_A_WIDE_COLUMN = 2
_WORK_OF_A_BIN = 8  # in rows of a narrow column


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
    offers: Array  # [2, columns]: to a job's node, and to its sibling
    board: Array  # see `crew`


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
    for at in range(len(growth.columns)):
        column, before, after = growth.columns[at], pool.before[at], pool.before[at + 1]
        is_pooled, is_narrow = column.n_bins <= pool.most_bins, column.n_bins <= NARROW_BINS
        if is_pooled:
            listed = pool.narrow[before.narrow] if is_narrow else pool.wide[before.wide]
            listed[0], listed[1] = column.slot, before.bins
        after.bins = before.bins + is_pooled * column.n_bins
        after.narrow = before.narrow + is_narrow
        after.wide = before.wide + (is_pooled and not is_narrow)
        after.work = before.work + (1 if is_narrow else _WORK_OF_A_WIDE_COLUMN)


@inlined
def worth_a_histogram(growth: Growth, node: int) -> bool:
    """In a small node it is cheaper to touch only the bins of its rows."""
    pooled = growth.pool.before[len(growth.columns)]
    return bool(
        2 * growth.sapling.totals[node, COUNT] * (pooled.narrow + pooled.wide) > pooled.bins
    )


@inlined
def take_histogram(growth: Growth, node: int) -> bool:
    """Give a node a place in the pool, if one is free."""
    state = growth.sapling.state[0]
    if state.n_free == 0:
        return False
    state.n_free -= 1
    growth.sapling.buds[node].histogram = growth.pool.free[state.n_free]
    return True


@expanded
def _fill_histogram(growth: Growth, node: int, sibling: int, first: int, stop: int) -> None:
    """Fill some columns of a node's histogram, and take them from its sibling's, unless -1."""
    pool, buds = growth.pool, growth.sapling.buds
    low, high = pool.before[first], pool.before[stop]
    bins = pool.histograms[buds[node].histogram]
    clear(bins[low.bins : high.bins])
    rows, fractions = entries_of(growth, node)
    narrow, wide = pool.narrow[low.narrow : high.narrow], pool.wide[low.wide : high.wide]
    gathered = growth.scratch.gathered
    fill_dense(bins, growth.table, narrow, wide, growth.targets, rows, fractions, gathered)
    if sibling >= 0:
        larger = pool.histograms[buds[sibling].histogram]
        subtract(larger[low.bins : high.bins], bins[low.bins : high.bins])


@inlined
def release_histogram(growth: Growth, node: int) -> None:
    state, bud = growth.sapling.state[0], growth.sapling.buds[node]
    if bud.histogram != NO_HISTOGRAM:
        growth.pool.free[state.n_free] = bud.histogram
        state.n_free += 1
        bud.histogram = NO_HISTOGRAM


@expanded
def _search_columns(growth: Growth, node: int, offers: Array, first: int, stop: int) -> None:
    """Collect the offers of some columns. The last one's order of bins stays in the scratch."""
    table, scratch, targets, rules = growth.table, growth.scratch, growth.targets, growth.rules
    bud, total = growth.sapling.buds[node], growth.sapling.totals[node]
    rows, fractions = entries_of(growth, node)
    marks, order = scratch.marks, scratch.order
    for at in range(first, stop):
        column, offer = growth.columns[at], offers[at]
        place = growth.pool.before[at].bins
        is_pooled = column.n_bins <= growth.pool.most_bins and bud.histogram != NO_HISTOGRAM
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


@inner_kernel
def work_on_columns(
    growth: Growth, job: int, node: int, sibling: int, first: int, stop: int
) -> None:
    if job & FILL:
        _fill_histogram(growth, node, sibling, first, stop)
    for side in range(2):
        if job & (SEARCH_SIBLING if side else SEARCH):
            _search_columns(growth, sibling if side else node, growth.offers[side], first, stop)


@inner_kernel
def do_parts(growth: Growth, part: int) -> None:
    """Do a part of the posted job, which is a range of columns, and then all that are unclaimed."""
    board, before = growth.board, growth.pool.before[: len(growth.columns) + 1]
    while part >= 0:
        job, n_parts = board[JOB], board[N_PARTS]
        n_rows = as_int(growth.sapling.totals[board[NODE], COUNT])
        first = _first_of(before, n_rows, part, n_parts)
        stop = _first_of(before, n_rows, part + 1, n_parts)
        if first < stop:
            work_on_columns(growth, job, board[NODE], board[SIBLING], first, stop)
        finish(board)
        part = claim(board)


@inlined
def _first_of(before: Array, n_rows: int, part: int, n_parts: int) -> int:
    """The column at which a part starts, so that all parts are about as much work."""
    if part == n_parts:
        return len(before) - 1
    wanted, column = 2 * _work(before[-1], n_rows) * part, 0
    while column < len(before) - 1:
        if (_work(before[column], n_rows) + _work(before[column + 1], n_rows)) * n_parts >= wanted:
            break
        column += 1
    return column


@inlined
def _work(tally: Record, n_rows: int) -> int:
    return int(n_rows * tally.work + _WORK_OF_A_BIN * tally.bins)


@expanded
def work_on_all(growth: Growth, job: int, node: int, sibling: int) -> None:
    post(growth.board, as_int(job), as_int(node), as_int(sibling))
    do_parts(growth, growth.board[N_PARTS] - 1)
    wait_for_parts(growth.board)


@inlined
def branches_of(growth: Growth, side: int, column: int) -> int:
    is_multiway = growth.offers[side, column].kind == MULTIWAY
    return int(growth.columns[column].n_bins - 1 if is_multiway else 2)


@inlined
def choose_split(growth: Growth, node: int, side: int) -> None:
    """Choose a searched node's column and queue it. With no allowed split it stays a leaf."""
    sapling, rules, offers = growth.sapling, growth.rules, growth.offers[side]
    state, bud = sapling.state[0], sapling.buds[node]
    for column in range(len(growth.columns)):
        if state.n_leaves + branches_of(growth, side, column) - 1 > rules.max_leaves:
            offers[column].kind = LEAF
    bud.column = choose_offer(offers[: len(growth.columns)], node, TIE * bud.impurity, rules)
    if bud.column < 0:
        release_histogram(growth, node)
        return
    bud.priority = offers[bud.column].gain * sapling.totals[node, WEIGHT]
    sapling.open[state.n_open] = node
    state.n_open += 1


@expanded
def search(growth: Growth, node: int, job: int) -> None:
    work_on_all(growth, job, node, -1)
    choose_split(growth, as_int(node), as_int(0))
