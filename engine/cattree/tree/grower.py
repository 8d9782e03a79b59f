"""The grower as Python sees it: rows and targets in, nodes out."""

import numpy as np

from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.task_queue import call_in, dismiss, new_board
from cattree.runtime.threads import Crew
from cattree.tree.binning import BinnedTable
from cattree.tree.main_loop import NEEDS_ROOM, TOO_MANY_COPIES, grow
from cattree.tree.search import Growth
from cattree.tree.sums import UNLIMITED, Rules, Targets, lanes_for
from cattree.tree.workspace import (
    OFFER,
    enlarged,
    new_entries,
    new_pool,
    new_sapling,
    new_scratch,
)

# Sharing is exact while it adds no more entries than this allows.
_FREE_COPIES = 500_000
_COPIES_A_ROW = 3
_CELLS_A_THREAD = 100_000  # on fewer, calling a helper in costs more than it saves


def limits_of(params: Params, criterion: int, outputs: int) -> Rules:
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
    """Grows trees on one table. Each tree is left in `sapling` until the next is grown."""

    def __init__(
        self, table: BinnedTable, rules: Rules, most_columns: int, threads: int, *, shared: bool
    ) -> None:
        lanes, n_rows = lanes_for(rules.outputs), table.narrow.shape[1]
        n_bins = int(table.columns["n_bins"].max(initial=1))
        most_threads = min(n_rows * most_columns // _CELLS_A_THREAD, most_columns // 2)
        self.crew = Crew(max(min(threads, most_threads), 1))
        self._table, self._board = table, new_board()
        self._pool = new_pool(table, most_columns, lanes, rules.max_leaves)
        self._scratches = [new_scratch(n_bins, lanes) for _ in range(self.crew.size)]
        self._offers = np.zeros((2, most_columns), OFFER)
        self.sapling = new_sapling(1024, lanes)
        self.entries = new_entries(n_rows, n_bins, shared=shared)

    def grow(self, columns: Array, targets: Targets, rows: Array, rules: Rules) -> None:
        """Grow a tree on some of the table's columns and rows."""
        copies = max(_FREE_COPIES, _COPIES_A_ROW * len(rows))
        if self._attempt(columns, targets, rows, rules, (copies, 0.0)) == TOO_MANY_COPIES:
            # No row can be cut into more than 1 / min_fraction pieces.
            min_fraction = len(rows) / (len(rows) + copies)
            self._attempt(columns, targets, rows, rules, (copies, min_fraction))

    def result(self) -> tuple[Array, Array, Array]:
        """The last tree's nodes, its listed categories, and a view of its nodes' sums."""
        state, nodes, _, totals, _, listed = self.sapling
        n_nodes, n_listed = state["n_nodes"][0], state["n_listed"][0]
        return nodes[:n_nodes].copy(), listed[:n_listed].copy(), totals[:n_nodes]

    def _attempt(
        self, columns: Array, targets: Targets, rows: Array, rules: Rules, bound: tuple[int, float]
    ) -> int:
        state = self.sapling.state[0]
        state["n_nodes"], state["n_entries"] = 0, len(rows)
        state["copies_left"], state["min_fraction"] = bound
        self.entries.rows[: len(rows)] = rows
        self.entries.fractions[: len(rows)] = 1.0
        while (status := self._resume(columns, targets, rules)) == NEEDS_ROOM:
            self.sapling, self.entries = enlarged(self.sapling, self.entries)
        return status

    def _resume(self, columns: Array, targets: Targets, rules: Rules) -> int:
        common = self._table, columns, targets, rules, self.sapling, self.entries, self._pool
        offers, board = self._offers, self._board

        def take_part(member: int) -> int:
            try:
                return grow(Growth(*common, self._scratches[member], offers, board), member > 0)
            finally:
                if member == 0:
                    dismiss(board)

        call_in(board, self.crew.size)
        return self.crew.run(take_part)
