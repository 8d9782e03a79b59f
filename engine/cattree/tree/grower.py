"""The grower as Python sees it: rows and targets in, nodes out."""

import numpy as np

from cattree.params import Params
from cattree.runtime.jit import Array, with_first
from cattree.runtime.task_queue import close_queue, new_queue, open_queue
from cattree.runtime.threads import ThreadTeam, stop_if_abandoned
from cattree.tree import main_loop
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import copy_nodes
from cattree.tree.main_loop import BUFFERS_FULL, PAUSED, TOO_MANY_COPIES
from cattree.tree.sums import UNLIMITED, Rules, Targets, lanes_for
from cattree.tree.workspace import (
    SPLIT_INFO,
    Workspace,
    enlarged,
    new_entries,
    new_pool,
    new_scratch,
    new_tree_buffers,
)

# Sharing is exact while it adds no more entries than this allows.
_FREE_COPIES = 500_000
_COPIES_PER_ROW = 3
_CELLS_PER_THREAD = 100_000  # on fewer, a helper thread costs more than it saves

split_nodes = with_first(main_loop.split_nodes)  # A workspace always has the same types.


def rules_of(params: Params, criterion: int, outputs: int) -> Rules:
    """The rules that both algorithms share."""
    return Rules(
        criterion,
        outputs,
        max_depth=UNLIMITED if params.max_depth is None else params.max_depth,
        max_leaves=params.max_leaves or UNLIMITED,
        min_leaf=float(params.min_samples_leaf or 0),
        min_gain=float(params.min_gain),
    )


class Grower:
    """Grows trees on one table. Each is left in `tree` until the next. Use it within `team`."""

    def __init__(
        self,
        table: BinnedTable,
        rules: Rules,
        max_columns: int,
        threads: int,
        *,
        shared: bool,
        packed: bool = False,
    ) -> None:
        lanes, n_rows = lanes_for(rules.outputs), table.narrow.shape[1]
        n_bins = int(table.columns["n_bins"].max(initial=1))
        max_threads = n_rows * max_columns // _CELLS_PER_THREAD
        if not packed:
            max_threads = min(max_threads, max_columns // 2)
        self.team = ThreadTeam(max(min(threads, max_threads), 1))
        self._table, self._queue = table, new_queue()
        self._pool = new_pool(table, max_columns, lanes, rules.max_leaves, self.team.size * packed)
        self._scratches = [new_scratch(n_bins, lanes, packed=packed) for _ in range(self.team.size)]
        self._splits = np.zeros((2, max_columns), SPLIT_INFO)
        self._n_left = np.zeros(self.team.size, np.int64)
        self.tree = new_tree_buffers(1024, lanes)
        self.entries = new_entries(n_rows, n_bins, shared=shared)

    def grow(self, columns: Array, targets: Targets, rows: Array, rules: Rules) -> None:
        """Grow a tree on some of the table's columns and rows."""
        copies = max(_FREE_COPIES, _COPIES_PER_ROW * len(rows))
        if self._attempt(columns, targets, rows, rules, (copies, 0.0)) == TOO_MANY_COPIES:
            # No row can be cut into more than 1 / min_fraction pieces.
            min_fraction = len(rows) / (len(rows) + copies)
            self._attempt(columns, targets, rows, rules, (copies, min_fraction))

    def result(self) -> tuple[Array, Array, Array]:
        """The last tree's nodes, its listed categories, and a view of its nodes' sums."""
        state, nodes, _, totals, _, listed = self.tree
        n_nodes, n_listed = state["n_nodes"][0], state["n_listed"][0]
        return copy_nodes(nodes[:n_nodes]), listed[:n_listed].copy(), totals[:n_nodes]

    def _attempt(
        self, columns: Array, targets: Targets, rows: Array, rules: Rules, bound: tuple[int, float]
    ) -> int:
        state = self.tree.state[0]
        state["n_nodes"], state["n_entries"] = 0, len(rows)
        state["copies_left"], state["min_fraction"] = bound
        self.entries.rows[: len(rows)] = rows
        self.entries.fractions[: len(rows)] = 1.0
        while (status := self._resume(columns, targets, rules)) in (PAUSED, BUFFERS_FULL):
            if status == BUFFERS_FULL:
                self.tree, self.entries = enlarged(self.tree, self.entries)
        return status

    def _resume(self, columns: Array, targets: Targets, rules: Rules) -> int:
        common = self._table, columns, targets, rules, self.tree, self.entries, self._pool
        queue, shared = self._queue, (self._splits, self._n_left, self._queue)

        def take_part(member: int) -> int:
            workspace = Workspace(*common, self._scratches[member], *shared)
            return int(split_nodes(workspace, member > 0))

        stop_if_abandoned()
        open_queue(queue, self.team.size)
        return self.team.run(take_part, stop_helpers=lambda: close_queue(queue))
