"""One sequence of trees, each fitted to the residuals of those before it."""

import math
from typing import NamedTuple

import numpy as np

from cattree.boosting.steps import (
    add_values,
    fill_sketch,
    finish_values,
    partition_other_rows,
    sample_rows,
    sum_leaves,
)
from cattree.learning.monotone_leaves import make_monotone
from cattree.losses.loss import Gradients, Leaves, Loss, Scored
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import Forest, single_tree
from cattree.tree.grower import Grower, rules_of
from cattree.tree.sums import (
    COUNT,
    HESSIAN,
    MANY_CLASSES,
    NEWTON,
    OUTPUTS,
    WEIGHT,
    Targets,
    lanes_for,
)
from cattree.tree.workspace import aligned

_NOISE = 1.0  # each column's gain is multiplied by a random factor from 1 to e^_NOISE
_RARE_CATEGORY = 10.0  # in rows
_SUMS_FOR_THREADS = 100_000  # fewer are filled before a thread would wake
_SKETCH_OUTPUTS = 5  # many classes are searched through so many sums of their gradients
_NO_LABELS = np.empty(0, np.int32)


class BoostingTarget(NamedTuple):
    """What is fitted: the targets of the table's first rows."""

    loss: Loss
    y: Array  # float64 [fitted rows]
    weights: Array  # float64 [fitted rows]
    base: Array  # float64 [outputs]: the starting scores
    trends: Array | None = None  # as in Problem


class Chain:
    def __init__(
        self,
        table: BinnedTable,
        n_columns: int,
        target: BoostingTarget,
        params: Params,
        threads: int,
    ) -> None:
        self._table, self._target, self._params = table, target, params
        outputs, n_rows = len(target.base), table.narrow.shape[1]
        rare = _RARE_CATEGORY * float(target.weights.mean())
        searched = _SKETCH_OUTPUTS if outputs > MANY_CLASSES else outputs
        # Classes are searched with their mean hessian, so penalties are scaled to match.
        self._rules = rules_of(params, NEWTON, searched)._replace(
            presence_splits=True,
            l2=float(params.l2 or 0) / outputs,
            order_smoothing=rare / outputs,
            min_category=rare if len(target.y) >= 10 * _RARE_CATEGORY**2 else 0.0,
            noise=_NOISE if (params.colsample or 1) < 1 else 0.0,
        )
        self._n_columns = math.ceil(n_columns * (params.colsample or 1))
        self._grower = Grower(table, self._rules, self._n_columns, threads, shared=False)
        self.team = self._grower.team
        self._sums = self._sketch = aligned(len(target.y), lanes_for(outputs))
        self._sums[:] = 0
        self._sums[:, COUNT], self._sums[:, WEIGHT] = 1.0, target.weights
        descents = self._sums[:, OUTPUTS : OUTPUTS + outputs]
        self._gradients = Gradients(descents, self._sums[:, HESSIAN])
        if searched < outputs:
            self._sketch = aligned(len(target.y), lanes_for(searched))
        self._all_rows = np.arange(n_rows, dtype=np.uint32)
        self._chosen, self._others = np.empty((2, n_rows), np.uint32)
        self.scores = np.tile(target.base, (n_rows, 1))
        self._scored = Scored(target.y, target.weights, self.scores)

    def add_tree(self, columns: Array, rate: float, seed: int) -> Forest:
        """Fit a tree to a sample of the rows and columns, and update every row's score."""
        if self._n_columns < len(columns):
            ranks = np.random.default_rng(seed).permutation(len(columns))
            columns = columns[ranks < self._n_columns]
        rows, others = self._sample(seed)
        target, grower = self._target, self._grower

        n_parts = self.team.size if len(rows) * len(target.base) > _SUMS_FOR_THREADS else 1

        def fill_part(part: int) -> None:
            start, stop = (len(rows) * at // n_parts for at in (part, part + 1))
            target.loss.fill_gradients(self._scored, rows[start:stop], self._gradients)

        if n_parts > 1:
            self.team.run(fill_part)
        else:
            fill_part(0)
        grower.grow(columns, self._searched_sums(rows, seed), rows, self._rules._replace(seed=seed))
        nodes, listed, _ = grower.result()
        tree, entries = grower.tree, grower.entries
        values = self._values(nodes, listed, rate)
        add_values(tree, entries.rows, values, self.scores)
        if len(others):
            entries.rows[: len(others)] = others
            partition_other_rows(self._table, columns, tree, entries, len(others))
            add_values(tree, entries.rows, values, self.scores)
        return single_tree(nodes, listed, values)

    def _values(self, nodes: Array, listed: Array, rate: float) -> Array:
        """What each node of the tree just grown adds to the scores."""
        tree, rows, loss = self._grower.tree, self._grower.entries.rows, self._target.loss
        bounds = np.zeros((len(nodes), 2), np.int64)
        sums = Gradients(np.zeros((len(nodes), loss.outputs)), np.zeros(len(nodes)))
        sum_leaves(nodes, tree.node_states, tree.totals, rows, self._sums, bounds, *sums)
        leaves = Leaves(rows, bounds, sums, self._gradients)
        values = loss.leaf_values(self._scored, leaves, float(self._params.l2 or 0))
        if (trends := self._target.trends) is not None:
            make_monotone(single_tree(nodes, listed, values), sums[1], trends)
        finish_values(nodes, rate, values)
        return values

    def _searched_sums(self, rows: Array, seed: int) -> Targets:
        """What splits are chosen by. With many classes, each tree has a sketch of its own."""
        if self._sketch is not self._sums:
            random, outputs = np.random.default_rng([seed, 1]), len(self._target.base)
            lanes = OUTPUTS + random.permutation(outputs) % self._rules.outputs
            signs = np.where(random.random(outputs) < 0.5, -1.0, 1.0)
            fill_sketch(self._sums, rows, lanes, signs, self._sketch)
        return Targets(self._sketch, _NO_LABELS)

    def _sample(self, seed: int) -> tuple[Array, Array]:
        """The rows to fit, and all the others. A draw that finds none takes them all."""
        share, n_fitted = self._params.subsample or 1.0, len(self._target.y)
        drawn = sample_rows(seed, share, n_fitted, self._chosen, self._others) if share < 1 else 0
        if not drawn:
            return self._all_rows[:n_fitted], self._all_rows[n_fitted:]
        return self._chosen[:drawn], self._others[: len(self._others) - drawn]
