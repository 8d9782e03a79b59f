"""The nodes that wait to be split.

Under `max_leaves` they are a binary heap, and the best is next. Otherwise they are a stack: depth
first, few nodes wait at once, so each can keep its histogram.
"""

from cattree.runtime.jit import inlined, inner_kernel
from cattree.tree.sums import TIE, UNLIMITED
from cattree.tree.workspace import Workspace


@inlined
def next_open(work: Workspace) -> int:
    is_stack = work.rules.max_leaves == UNLIMITED
    return int(work.tree.open[work.tree.state[0].n_open - 1 if is_stack else 0])


@inlined
def push_open(work: Workspace, node: int) -> None:
    state, waiting = work.tree.state[0], work.tree.open
    at = state.n_open
    state.n_open += 1
    while (
        work.rules.max_leaves != UNLIMITED and at and _precedes(work, node, waiting[(at - 1) >> 1])
    ):
        waiting[at] = waiting[(at - 1) >> 1]
        at = (at - 1) >> 1
    waiting[at] = node


@inner_kernel
def pop_open(work: Workspace) -> None:
    """Remove the node that `next_open` gives."""
    state, waiting = work.tree.state[0], work.tree.open
    state.n_open -= 1
    if work.rules.max_leaves == UNLIMITED:
        return
    last, at = waiting[state.n_open], 0
    while 2 * at + 1 < state.n_open:
        child = 2 * at + 1
        if child + 1 < state.n_open and _precedes(work, waiting[child + 1], waiting[child]):
            child += 1
        if not _precedes(work, waiting[child], last):
            break
        waiting[at], at = waiting[child], child
    waiting[at] = last


@inlined
def _precedes(work: Workspace, node: int, other: int) -> bool:
    """The higher priority comes first, and of equals the older node."""
    own, rival = work.tree.node_states[node].priority, work.tree.node_states[other].priority
    return bool(own > rival * (1 + TIE) or (node < other and rival <= own * (1 + TIE)))
