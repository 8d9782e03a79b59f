"""One sequence of trees, each fitted to what the ones before it left."""

import math
from typing import NamedTuple

import numpy as np

from cattree.boosting.losses import fill_sums
from cattree.boosting.steps import add_values, deal_again, sample_rows, value_leaves
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.scoring.predictor import IDENTITY
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import Forest, single_tree
from cattree.tree.grower import Grower, limits_of
from cattree.tree.sums import NEWTON, Targets, lanes_for
from cattree.tree.workspace import aligned

_NOISE = 1.0  # a column can win with this many factors of e less gain than the best
_RARE_CATEGORY = 10.0  # in rows
_SUMS_FOR_THREADS = 100_000  # fewer are filled before a thread would wake


class Goal(NamedTuple):
    """What is fitted: the targets of the table's first rows."""

    link: int
    y: Array
    weights: Array
    base: Array


class Chain:
    def __init__(
        self, table: BinnedTable, n_columns: int, goal: Goal, params: Params, threads: int
    ) -> None:
        self._table, self._goal, self._params = table, goal, params
        outputs, n_rows = len(goal.base), table.narrow.shape[1]
        rare = _RARE_CATEGORY * float(goal.weights.mean())
        # Many classes are searched with their mean hessian, so penalties are scaled to match.
        self._rules = limits_of(params, NEWTON, outputs)._replace(
            presence_splits=True,
            l2=float(params.l2 or 0) / outputs,
            order_smoothing=rare / outputs,
            min_category=rare if len(goal.y) >= 10 * _RARE_CATEGORY**2 else 0.0,
            noise=_NOISE if (params.colsample or 1) < 1 else 0.0,
        )
        self._n_columns = math.ceil(n_columns * (params.colsample or 1))
        self._grower = Grower(table, self._rules, self._n_columns, threads, shared=False)
        self._targets = Targets(aligned(len(goal.y), lanes_for(outputs)), np.empty(0, np.int32))
        self._targets.sums[:] = 0
        self._all_rows = np.arange(n_rows, dtype=np.uint32)
        self._chosen, self._others = np.empty((2, n_rows), np.uint32)
        self.scores = np.tile(goal.base, (n_rows, 1))

    def add_tree(self, columns: Array, rate: float, seed: int) -> Forest:
        """Fit a tree to a sample of the rows and columns, and move every row's score."""
        if self._n_columns < len(columns):
            ranks = np.random.default_rng(seed).permutation(len(columns))
            columns = columns[ranks < self._n_columns]
        rows, others = self._sample(seed)
        goal, grower, sums = self._goal, self._grower, self._targets.sums

        n_parts = grower.crew.size if len(rows) * len(goal.base) > _SUMS_FOR_THREADS else 1

        def fill_part(part: int) -> None:
            start, stop = (len(rows) * at // n_parts for at in (part, part + 1))
            fill_sums(goal.link, self.scores, goal.y, goal.weights, rows[start:stop], sums)

        if n_parts > 1:
            grower.crew.run(fill_part)
        else:
            fill_part(0)
        grower.grow(columns, self._targets, rows, self._rules._replace(seed=seed))
        nodes, listed, _ = grower.result()
        sapling, entries = grower.sapling, grower.entries
        values = np.zeros((len(nodes), len(goal.base)))
        l2, is_logit = float(self._params.l2 or 0), goal.link != IDENTITY
        value_leaves(sapling, entries.rows, goal.y, sums, l2, rate, is_logit, values)
        add_values(sapling, entries.rows, values, self.scores)
        if len(others):
            entries.rows[: len(others)] = others
            deal_again(self._table, columns, sapling, entries, len(others))
            add_values(sapling, entries.rows, values, self.scores)
        return single_tree(nodes, listed, values)

    def _sample(self, seed: int) -> tuple[Array, Array]:
        """The rows to fit, and all the others. A draw that finds none takes them all."""
        share, n_fitted = self._params.subsample or 1.0, len(self._goal.y)
        drawn = sample_rows(seed, share, n_fitted, self._chosen, self._others) if share < 1 else 0
        if not drawn:
            return self._all_rows[:n_fitted], self._all_rows[n_fitted:]
        return self._chosen[:drawn], self._others[: len(self._others) - drawn]
