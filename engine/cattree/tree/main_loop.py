"""Growing a whole tree in one compiled call."""

from cattree.runtime.jit import Record, as_int, expanded, inlined, kernel
from cattree.runtime.task_queue import claim, wait_for_job
from cattree.tree.cuts import sort_by_key
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, SHARED
from cattree.tree.partition import deal_in_place, deal_with_copies, toggle_flips
from cattree.tree.search import (
    FILL,
    SEARCH,
    SEARCH_SIBLING,
    Growth,
    branches_of,
    choose_split,
    do_parts,
    lay_out_pool,
    may_split,
    measure,
    release_histogram,
    search,
    take_histogram,
    work_on_all,
    work_on_columns,
    worth_a_histogram,
)
from cattree.tree.sums import COUNT, GAIN_RATIO, NEWTON, TIE, UNLIMITED, WEIGHT, add_scaled, copy
from cattree.tree.workspace import NO_HISTOGRAM

DONE, NEEDS_ROOM, TOO_MANY_COPIES = range(3)


@kernel
def grow(growth: Growth, is_helper: bool) -> int:
    """Grow from the entries in place. After NEEDS_ROOM, enlarge the buffers and call again.

    Other threads may join in as helpers, each with a scratch of its own. They enter here too, as a
    kernel of their own would compile the whole search a second time.
    """
    if is_helper:
        while wait_for_job(growth.board):
            do_parts(growth, claim(growth.board))
        return DONE
    sapling, rules = growth.sapling, growth.rules
    state = sapling.state[0]
    if state.n_nodes == 0:
        _plant(growth)
    while state.n_open > 0 and state.n_leaves < rules.max_leaves:
        _bring_next_forward(growth)
        node = sapling.open[state.n_open - 1]
        column = sapling.buds[node].column
        # Searching the winner again is cheaper than keeping every open node's order of bins.
        work_on_columns(growth, as_int(SEARCH), node, node, column, column + 1)
        if state.n_leaves + branches_of(growth, as_int(0), column) - 1 > rules.max_leaves:
            state.n_open -= 1
            search(growth, node, SEARCH)
            continue
        status = _check_room(growth, node)
        if status != DONE:
            return status
        state.n_open -= 1
        _describe_split(growth, node)
        bud = sapling.buds[node]
        toggle_flips(growth.entries.flips, sapling.nodes[node], bud.cut, sapling.listed)
        overlap = _make_children(growth, node)
        _sum_children(growth, node, overlap)
        toggle_flips(growth.entries.flips, sapling.nodes[node], bud.cut, sapling.listed)
        _open_children(growth, node, overlap)
    return DONE


@expanded
def _plant(growth: Growth) -> None:
    state = growth.sapling.state[0]
    state.n_leaves, state.n_open, state.n_listed = 1, 0, 0
    lay_out_pool(growth)
    root = _add_node(growth, 0)
    growth.sapling.buds[root].stop = state.n_entries
    measure(growth, root)
    growth.sapling.nodes[root].weight = growth.sapling.totals[root, WEIGHT]
    growth.sapling.nodes[root].share = 1.0
    if may_split(growth, root):
        take_histogram(growth, root)
        search(growth, root, FILL + SEARCH)


@inlined
def _add_node(growth: Growth, depth: int) -> int:
    state = growth.sapling.state[0]
    node, bud = growth.sapling.nodes[state.n_nodes], growth.sapling.buds[state.n_nodes]
    node.kind = LEAF
    node.feature = node.first_child = node.n_children = node.missing = node.default = 0
    node.first_listed = node.n_listed = bud.start = bud.stop = 0
    node.threshold = node.share = node.gain = bud.impurity = 0.0
    bud.depth, bud.histogram = depth, NO_HISTOGRAM
    state.n_nodes += 1
    return int(state.n_nodes - 1)


@expanded
def _bring_next_forward(growth: Growth) -> None:
    """Under `max_leaves` the best node is next. Otherwise the newest is, which saves memory."""
    if growth.rules.max_leaves == UNLIMITED:
        return
    waiting, buds = growth.sapling.open[: growth.sapling.state[0].n_open], growth.sapling.buds
    best = 0
    for at in range(1, len(waiting)):
        if buds[waiting[at]].priority > buds[waiting[best]].priority * (1 + TIE):
            best = at
    chosen = waiting[best]
    copy(waiting[best:], waiting[best + 1 :])
    waiting[-1] = chosen


@inlined
def _shares_rows(offer: Record) -> bool:
    return bool(offer.missing == SHARED and offer.n_missing > 0)


@inlined
def _destination(growth: Growth, node: int) -> int:
    """Where overlapping children go. Depth first, their parent has the last slice to grow into."""
    if growth.rules.max_leaves == UNLIMITED:
        return int(growth.sapling.buds[node].start)
    return int(growth.sapling.state[0].n_entries)


@expanded
def _check_room(growth: Growth, node: int) -> int:
    sapling = growth.sapling
    state, bud = sapling.state[0], sapling.buds[node]
    offer = growth.offers[0, bud.column]
    state.nodes_needed = state.n_nodes + branches_of(growth, as_int(0), bud.column)
    state.listed_needed = state.n_listed + (offer.n_ordered if offer.kind == CATEGORICAL else 0)
    state.entries_needed = 0
    if _shares_rows(offer):
        pieces = offer.n_ordered if offer.kind == MULTIWAY else 2
        if state.min_fraction > 0:
            pieces = min(pieces, int(1 / state.min_fraction) + 1)
        elif offer.n_missing * (pieces - 1) > state.copies_left:
            return TOO_MANY_COPIES
        size = bud.stop - bud.start + offer.n_missing * (pieces - 1)
        state.entries_needed = _destination(growth, node) + size
    fits = (
        state.nodes_needed <= len(sapling.nodes)
        and state.listed_needed <= len(sapling.listed)
        and state.entries_needed <= len(growth.entries.rows)
    )
    return DONE if fits else NEEDS_ROOM


@expanded
def _describe_split(growth: Growth, at: int) -> None:
    """Turn the winning offer, whose order of bins is in the scratch, into a node's split."""
    sapling, scratch = growth.sapling, growth.scratch
    state, node, bud = sapling.state[0], sapling.nodes[at], sapling.buds[at]
    column, offer = growth.columns[bud.column], growth.offers[0, bud.column]
    node.kind, node.feature, node.missing = offer.kind, column.feature, offer.missing
    node.gain = offer.ratio if growth.rules.criterion == GAIN_RATIO else offer.gain
    bud.cut = 0
    if offer.kind == NUMERIC:
        bounds = growth.table.bounds[column.first_bound :]
        bud.cut = scratch.order[offer.n_left - 1]
        below, above = bounds[bud.cut, 1], bounds[scratch.order[offer.n_left], 0]
        middle = below / 2 + above / 2
        node.threshold = middle if middle < above else below
        while bounds[bud.cut + 1, 1] <= node.threshold:
            bud.cut += 1
    elif offer.kind == MULTIWAY:
        node.threshold = column.n_bins - 1
    elif offer.kind == CATEGORICAL:
        node.threshold, node.default = column.n_bins - 1, offer.default
        bud.cut = -1 if offer.default else column.n_bins
        order = scratch.order[: offer.n_ordered]
        others = order[: offer.n_left] if offer.default else order[offer.n_left :]
        for code in others:
            scratch.keys[code] = code
        sort_by_key(others, scratch.keys, scratch.spare)
        node.first_listed, node.n_listed = state.n_listed, len(others)
        for code in others:
            sapling.listed[state.n_listed] = code - 1
            state.n_listed += 1


@expanded
def _make_children(growth: Growth, at: int) -> bool:
    """Add a split's children and deal them its entries. True if some row went to several."""
    sapling, entries, table = growth.sapling, growth.entries, growth.table
    state, node, bud = sapling.state[0], sapling.nodes[at], sapling.buds[at]
    column, overlap = growth.columns[bud.column], _shares_rows(growth.offers[0, bud.column])
    node.first_child, node.n_children = state.n_nodes, branches_of(growth, as_int(0), bud.column)
    state.n_leaves += node.n_children - 1
    for _ in range(node.n_children):
        _add_node(growth, bud.depth + 1)
    if overlap or node.kind == MULTIWAY:
        start = _destination(growth, at) if overlap else bud.start
        size = deal_with_copies(table, column, growth.targets.sums, at, sapling, entries, start)
        state.copies_left -= size - (bud.stop - bud.start)
        state.n_entries = max(state.n_entries, start + size)
    else:
        left, right = sapling.buds[node.first_child], sapling.buds[node.first_child + 1]
        left.stop = right.start = deal_in_place(
            table, column, bud.cut, entries, bud.start, bud.stop
        )
        left.start, right.stop = bud.start, bud.stop
    return overlap


@expanded
def _sum_children(growth: Growth, at: int, overlap: bool) -> None:
    """Boosting reads the sums off a histogram. A single tree's must have no subtraction dust."""
    nodes, totals, bud = growth.sapling.nodes, growth.sapling.totals, growth.sapling.buds[at]
    first, column, pool = nodes[at].first_child, growth.columns[bud.column], growth.pool
    is_pooled = bud.histogram != NO_HISTOGRAM and column.n_bins <= pool.most_bins
    is_read_off = is_pooled and growth.rules.criterion == NEWTON
    if is_read_off:
        bins = pool.histograms[bud.histogram][pool.before[bud.column].bins :]
        totals[first : first + 2] = 0.0
        for code in range(column.n_bins):
            side = (code > bud.cut) ^ growth.entries.flips[code]
            add_scaled(totals[first + side], bins[code], 1.0 * (bins[code, COUNT] > 0))
    for child in range(first, first + nodes[at].n_children):
        if not is_read_off:
            measure(growth, as_int(child))
        nodes[child].weight = totals[child, WEIGHT]
        if not overlap:
            nodes[child].share = totals[child, WEIGHT] / totals[at, WEIGHT]


@expanded
def _open_children(growth: Growth, at: int, overlap: bool) -> None:
    """Search a split's children. The larger of two gets its histogram by subtraction."""
    nodes, buds, totals = growth.sapling.nodes, growth.sapling.buds, growth.sapling.totals
    small, large = as_int(nodes[at].first_child), as_int(nodes[at].first_child + 1)
    children = range(small, small + nodes[at].n_children)
    if totals[small, COUNT] > totals[large, COUNT]:
        small, large = large, small
    # A shared row is counted in each child, so counts cannot be subtracted after an overlap.
    can_subtract = len(children) == 2 and not overlap and buds[at].histogram != NO_HISTOGRAM
    is_wanted = may_split(growth, large) and worth_a_histogram(growth, large)
    if can_subtract and is_wanted and take_histogram(growth, small):
        buds[large].histogram, buds[at].histogram = buds[at].histogram, NO_HISTOGRAM
        is_searched = may_split(growth, small)
        work_on_all(growth, FILL + SEARCH * is_searched + SEARCH_SIBLING, small, large)
        for child in children:
            if child == large or is_searched:
                choose_split(growth, child, as_int(child == large))
            else:
                release_histogram(growth, child)
        return
    release_histogram(growth, at)
    for child in children:
        if may_split(growth, child):
            is_filled = worth_a_histogram(growth, child) and take_histogram(growth, child)
            search(growth, child, FILL * is_filled + SEARCH)
