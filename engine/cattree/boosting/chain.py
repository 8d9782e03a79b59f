"""One sequence of trees, each fitted to the residuals of those before it."""

import math
from typing import NamedTuple

import numpy as np

from cattree.boosting.steps import (
    add_values,
    fill_sketch,
    finish_values,
    partition_other_rows,
    sample_columns,
    sample_rows,
    sum_leaves,
)
from cattree.data.heap import LONG_TABLE
from cattree.learning.monotone_leaves import make_monotone
from cattree.losses.loss import Gradients, Leaves, Loss, Scored
from cattree.params import Params
from cattree.runtime.jit import Array, with_first
from cattree.tree.binning import BinnedTable
from cattree.tree.forest import Forest, single_tree
from cattree.tree.grower import Grower, rules_of
from cattree.tree.packing import packed_targets, quantise
from cattree.tree.sums import HESSIAN, MANY_CLASSES, NEWTON

_NOISE = 1.0  # each column's gain is multiplied by a random factor from 1 to e^_NOISE
_RARE_CATEGORY = 10.0  # in rows
_SUMS_FOR_THREADS = 100_000  # fewer are filled before a thread would wake
_SKETCH_OUTPUTS = 5  # many classes are searched through so many sums of their gradients

_partition_other_rows = with_first(partition_other_rows)  # Its types are always the same.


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
        self._columns = np.empty(
            math.ceil(n_columns * (params.colsample or 1)), table.columns.dtype
        )
        self._grower = Grower(
            table, self._rules, len(self._columns), threads, shared=False, packed=True
        )
        self.team = self._grower.team
        self._packed, n_fitted = packed_targets(target.weights, searched), len(target.y)
        # To save memory, growth can work where the gradients were. They are then filled again.
        self._reuses_gradients = n_fitted >= LONG_TABLE
        self._gradients = Gradients(
            np.empty((n_fitted, outputs)),
            self._packed.words[0].view(float) if self._reuses_gradients else np.empty(n_fitted),
        )
        spare = self._gradients.descents.ravel().view(np.uint32)[:n_rows]
        if self._reuses_gradients and len(spare) == n_rows:
            self._grower.entries = self._grower.entries._replace(spare_rows=spare)
        self._sketch = np.zeros((n_fitted, searched)) if searched < outputs else None
        self._n_left = np.empty(1, np.int64)
        self.scores = np.tile(target.base, (n_rows, 1))
        self._scored = Scored(target.y, target.weights, self.scores)

    def add_tree(self, columns: Array, rate: float, seed: int) -> Forest:
        """Fit a tree to a sample of the rows and columns, and update every row's score."""
        grower, scores = self._grower, self.scores
        sample_columns(seed, columns, self._columns)
        share, n_fitted = float(self._params.subsample or 1), len(self._target.y)
        rows = grower.entries.rows[: sample_rows(seed, share, n_fitted, grower.entries.rows)]
        self._fill_gradients()
        words, units = self._packed.words, self._packed.units
        quantise(self._searched(rows, seed), self._gradients.hessians, rows, seed, words, units)
        # Rounding can leave a side no hessian at all.
        rules = self._rules._replace(seed=seed, l2=max(self._rules.l2, float(units[HESSIAN])))
        grower.grow(self._columns, self._packed, rows, rules)
        if self._reuses_gradients:
            self._fill_gradients()
        nodes, listed, _ = grower.result()
        tree, entries = grower.tree, grower.entries
        values = self._values(nodes, listed, rate)
        add_values(nodes, tree.node_states, entries.rows, values, scores)
        if len(rows) < len(scores):
            _partition_other_rows(self._table, self._columns, tree, entries, self._n_left)
            add_values(nodes, tree.node_states, entries.rows, values, scores)
        return single_tree(nodes, listed, values)

    def _fill_gradients(self) -> None:
        """Of all the fitted rows: in their order, that is quicker than picking out a sample."""
        fill, n_parts, n_rows = (
            self._target.loss.fill_gradients,
            self.team.size,
            len(self._target.y),
        )

        def fill_part(part: int) -> None:
            rows = slice(n_rows * part // n_parts, n_rows * (part + 1) // n_parts)
            scored = Scored._make(each[rows] for each in self._scored)
            fill(scored, Gradients._make(each[rows] for each in self._gradients))

        if n_parts > 1 and self._gradients.descents.size > _SUMS_FOR_THREADS:
            self.team.run(fill_part)
        else:
            fill(self._scored, self._gradients)

    def _values(self, nodes: Array, listed: Array, rate: float) -> Array:
        """What each node of the tree just grown adds to the scores."""
        tree, rows, loss = self._grower.tree, self._grower.entries.rows, self._target.loss
        bounds = np.zeros((len(nodes), 2), np.int64)
        sums = Gradients(np.zeros((len(nodes), loss.outputs)), np.zeros(len(nodes)))
        sum_leaves(nodes, tree.node_states, rows, *self._gradients, bounds, *sums)
        leaves = Leaves(rows, bounds, sums, self._gradients)
        values = loss.leaf_values(self._scored, leaves, float(self._params.l2 or 0))
        if (trends := self._target.trends) is not None:
            make_monotone(single_tree(nodes, listed, values), sums[1], trends)
        finish_values(nodes, rate, values)
        return values

    def _searched(self, rows: Array, seed: int) -> Array:
        """The descents that choose splits. With many classes, each tree has a sketch of them."""
        if self._sketch is None:
            return self._gradients.descents
        random, outputs = np.random.default_rng([seed, 1]), len(self._target.base)
        lanes = random.permutation(outputs) % self._rules.outputs
        signs = np.where(random.random(outputs) < 0.5, -1.0, 1.0)
        fill_sketch(self._gradients.descents, rows, lanes, signs, self._sketch)
        return self._sketch
