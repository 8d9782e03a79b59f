"""Growing a whole tree in one compiled call."""

from cattree.runtime.jit import Record, as_int, inlined, inner_kernel, large_kernel
from cattree.runtime.references import by_reference
from cattree.runtime.task_queue import claim, close_queue_in_kernel, wait_for_task
from cattree.tree.column_tasks import (
    FILL,
    FINISH,
    SEARCH,
    SEARCH_SIBLING,
    partition_node,
    run_on_all_columns,
    run_on_columns,
    run_parts,
)
from cattree.tree.cuts import sort_by_key
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, SHARED
from cattree.tree.histogram_pool import (
    lay_out_pool,
    release_histogram,
    take_histogram,
    worth_a_histogram,
)
from cattree.tree.node_sums import find_impurity, sum_node
from cattree.tree.open_nodes import next_open, pop_open
from cattree.tree.partition import (
    partition_with_copies,
    toggle_flips,
)
from cattree.tree.search import choose_split, count_branches, may_split, search
from cattree.tree.sums import COUNT, GAIN_RATIO, UNLIMITED, WEIGHT
from cattree.tree.workspace import NO_HISTOGRAM, Workspace, is_packed

DONE, PAUSED, BUFFERS_FULL, TOO_MANY_COPIES = range(4)
_CELLS_PER_CALL = 100_000_000  # a fraction of a second, as Python sees Ctrl-C only between calls


@large_kernel
def split_nodes(workspace: Workspace, is_helper: bool) -> int:
    """Split nodes until none is open. Call again after PAUSED, or BUFFERS_FULL and enlarging them.

    Helper threads, each with a scratch of its own, enter here too: a separate kernel for them
    would compile the whole search a second time.
    """
    work = by_reference(workspace)
    if is_helper:
        while wait_for_task(work.queue):
            run_parts(work, claim(work.queue))
        return DONE
    status = _split_open_nodes(work)
    close_queue_in_kernel(work.queue)  # Here no Ctrl-C can come between, and leave helpers waiting.
    return status


@inlined
def _split_open_nodes(work: Workspace) -> int:
    tree, rules = work.tree, work.rules
    state, n_cells = tree.state[0], 0
    if state.n_nodes == 0:
        _add_root(work)
    while state.n_open > 0 and state.n_leaves < rules.max_leaves:
        if n_cells > _CELLS_PER_CALL:
            return PAUSED
        node = next_open(work)
        column = tree.node_states[node].column
        # Searching the winner again is cheaper than keeping every open node's order of bins.
        task = SEARCH + FINISH * is_packed(work)
        run_on_columns(work, task, node, node, column, column + 1)
        if state.n_leaves + count_branches(work, 0, column) - 1 > rules.max_leaves:
            pop_open(work)
            search(work, node, SEARCH)
            continue
        status = _check_buffers(work, node)
        if status != DONE:
            return status
        pop_open(work)
        _record_split(work, node)
        node_state = tree.node_states[node]
        toggle_flips(work.entries.flips, tree, node, work.columns[column])
        overlap = _make_children(work, node)
        toggle_flips(work.entries.flips, tree, node, work.columns[column])
        _sum_children(work, node, overlap)
        _open_children(work, node, overlap)
        n_cells += (node_state.stop - node_state.start) * len(work.columns)
    return DONE


@inner_kernel
def _add_root(work: Workspace) -> None:
    state = work.tree.state[0]
    state.n_leaves, state.n_open, state.n_listed = 1, 0, 0
    lay_out_pool(work)
    root = _add_node(work, 0)
    work.tree.node_states[root].stop = state.n_entries
    sum_node(work, root)
    find_impurity(work, root)
    work.tree.nodes[root].weight = work.tree.totals[root, WEIGHT]
    work.tree.nodes[root].share = 1.0
    if may_split(work, root):
        take_histogram(work, root)
        search(work, root, FILL + SEARCH)


@inner_kernel
def _add_node(work: Workspace, depth: int) -> int:
    state = work.tree.state[0]
    node, node_state = work.tree.nodes[state.n_nodes], work.tree.node_states[state.n_nodes]
    node.kind = LEAF
    node.feature = node.first_child = node.n_children = node.missing = node.default = 0
    node.first_listed = node.n_listed = node_state.start = node_state.stop = 0
    node.threshold = node.share = node.gain = node_state.impurity = 0.0
    node_state.depth, node_state.histogram = depth, NO_HISTOGRAM
    state.n_nodes += 1
    return int(state.n_nodes - 1)


@inlined
def _shares_rows(split: Record) -> bool:
    return bool(split.missing == SHARED and split.n_missing > 0)


@inlined
def _destination(work: Workspace, node: int) -> int:
    """Where children that share rows go. Depth first, the parent's slice is the last in use."""
    if work.rules.max_leaves == UNLIMITED:
        return int(work.tree.node_states[node].start)
    return int(work.tree.state[0].n_entries)


@inner_kernel
def _check_buffers(work: Workspace, node: int) -> int:
    tree = work.tree
    state, node_state = tree.state[0], tree.node_states[node]
    split = work.splits[0, node_state.column]
    state.nodes_needed = state.n_nodes + count_branches(work, 0, node_state.column)
    state.listed_needed = state.n_listed + (split.n_ordered if split.kind == CATEGORICAL else 0)
    state.entries_needed = 0
    if _shares_rows(split):
        pieces = split.n_ordered if split.kind == MULTIWAY else 2
        if state.min_fraction > 0:
            pieces = min(pieces, int(1 / state.min_fraction) + 1)
        elif split.n_missing * (pieces - 1) > state.copies_left:
            return TOO_MANY_COPIES
        size = node_state.stop - node_state.start + split.n_missing * (pieces - 1)
        state.entries_needed = _destination(work, node) + size
    fits = (
        state.nodes_needed <= len(tree.nodes)
        and state.listed_needed <= len(tree.listed)
        and state.entries_needed <= len(work.entries.rows)
    )
    return DONE if fits else BUFFERS_FULL


@inner_kernel
def _record_split(work: Workspace, at: int) -> None:
    """Write the chosen split, whose order of bins is in the scratch, into its node."""
    tree, scratch = work.tree, work.scratch
    state, node, node_state = tree.state[0], tree.nodes[at], tree.node_states[at]
    column, split = work.columns[node_state.column], work.splits[0, node_state.column]
    node.kind, node.feature, node.missing = split.kind, column.feature, split.missing
    node.gain = split.ratio if work.rules.criterion == GAIN_RATIO else split.gain
    node_state.cut = 0
    if split.kind == NUMERIC:
        bounds = work.table.bounds[column.first_bound :]
        node_state.cut = scratch.order[split.n_left - 1]
        below, above = bounds[node_state.cut, 1], bounds[scratch.order[split.n_left], 0]
        middle = below / 2 + above / 2
        node.threshold = middle if middle < above else below
        while bounds[node_state.cut + 1, 1] <= node.threshold:
            node_state.cut += 1
    elif split.kind == MULTIWAY:
        node.threshold = column.n_bins - 1
    elif split.kind == CATEGORICAL:
        node.threshold, node.default = column.n_bins - 1, split.default
        node_state.cut = -1 if split.default else column.n_bins
        order = scratch.order[: split.n_ordered]
        others = order[: split.n_left] if split.default else order[split.n_left :]
        for code in others:
            scratch.keys[code] = code
        sort_by_key(others, scratch.keys, scratch.spare)
        node.first_listed, node.n_listed = state.n_listed, len(others)
        for code in others:
            tree.listed[state.n_listed] = code - 1
            state.n_listed += 1


@inner_kernel
def _make_children(work: Workspace, at: int) -> bool:
    """Add a split's children and partition its entries. True if some row went to several."""
    tree, entries, table = work.tree, work.entries, work.table
    state, node, node_state = tree.state[0], tree.nodes[at], tree.node_states[at]
    column = work.columns[node_state.column]
    overlap = _shares_rows(work.splits[0, node_state.column])
    node.first_child, node.n_children = state.n_nodes, count_branches(work, 0, node_state.column)
    state.n_leaves += node.n_children - 1
    for _ in range(node.n_children):
        _add_node(work, node_state.depth + 1)
    if overlap or node.kind == MULTIWAY:
        start = _destination(work, at) if overlap else node_state.start
        size = partition_with_copies(table, column, work.targets.sums, at, tree, entries, start)
        state.copies_left -= size - (node_state.stop - node_state.start)
        state.n_entries = max(state.n_entries, start + size)
    else:
        left, right = tree.node_states[node.first_child], tree.node_states[node.first_child + 1]
        left.stop = right.start = partition_node(work, at)
        left.start, right.stop = node_state.start, node_state.stop
    return overlap


@inner_kernel
def _sum_children(work: Workspace, at: int, overlap: bool) -> None:
    """Integer sums subtract exactly. Others would carry rounding error."""
    nodes, totals = work.tree.nodes, work.tree.totals
    first, is_exact = nodes[at].first_child, is_packed(work)
    for lane in range(totals.shape[1] * is_exact):
        totals[first, lane] = work.scratch.left[lane]
        totals[first + 1, lane] = totals[at, lane] - work.scratch.left[lane]
    for child in range(first, first + nodes[at].n_children):
        if not is_exact:
            sum_node(work, child)
        find_impurity(work, child)
        nodes[child].weight = totals[child, WEIGHT]
        if not overlap:
            nodes[child].share = totals[child, WEIGHT] / totals[at, WEIGHT]


@inner_kernel
def _open_children(work: Workspace, at: int, overlap: bool) -> None:
    """Search a split's children. The larger of two gets its histogram by subtraction."""
    nodes, node_states, totals = work.tree.nodes, work.tree.node_states, work.tree.totals
    small, large = as_int(nodes[at].first_child), as_int(nodes[at].first_child + 1)
    children = range(small, small + nodes[at].n_children)
    if totals[small, COUNT] > totals[large, COUNT]:
        small, large = large, small
    # A shared row is counted in each child, so counts cannot be subtracted after an overlap.
    can_subtract = len(children) == 2 and not overlap and node_states[at].histogram != NO_HISTOGRAM
    is_wanted = may_split(work, large) and worth_a_histogram(work, large)
    if can_subtract and is_wanted and take_histogram(work, small):
        node_states[large].histogram = node_states[at].histogram
        node_states[at].histogram = NO_HISTOGRAM
        is_searched = may_split(work, small)
        run_on_all_columns(work, FILL + SEARCH * is_searched + SEARCH_SIBLING, small, large)
        for child in children:
            if child == large or is_searched:
                choose_split(work, child, as_int(child == large))
            else:
                release_histogram(work, child)
        return
    release_histogram(work, at)
    for child in children:
        if may_split(work, child):
            is_filled = worth_a_histogram(work, child) and take_histogram(work, child)
            search(work, child, FILL * is_filled + SEARCH)
