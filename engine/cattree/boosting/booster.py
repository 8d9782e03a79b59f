"""The boosting loop on one set of rows."""

import math

import numpy as np

from cattree.boosting.losses import fill_sums, starting_scores, total_loss
from cattree.boosting.steps import add_values, deal_again, sample_rows, value_leaves
from cattree.data.reading import Examples
from cattree.design import design_side_by_side
from cattree.params import Params
from cattree.predictor import IDENTITY, SIGMOID, SOFTMAX, Predictor
from cattree.problem import Problem
from cattree.tree.forest import Forest, join, single_tree
from cattree.tree.grower import Grower, limits_of
from cattree.tree.sums import NEWTON, Targets, lanes_for
from cattree.tree.workspace import aligned

X = dict(native=32, noise=1.0, cs=10.0, mc=10.0)


class Booster:
    """Adds trees one by one, and follows the loss of the rows `aside`, which it never fits."""

    def __init__(
        self, problem: Problem, params: Params, examples: Examples, aside: Examples | None
    ) -> None:
        native_up_to = X["native"] if problem.params.encoding.columns == "auto" else -1
        self._design = design_side_by_side(problem, params, examples, aside, native_up_to)
        self._params, self._random = params, problem.random("boosting")
        self._link = {0: IDENTITY, 2: SIGMOID}.get(problem.n_classes, SOFTMAX)
        self._y, self._weights = examples.y, problem.weights(examples)
        self._aside = None if aside is None else (aside.y, problem.weights(aside, examples))
        self._base = starting_scores(self._link, problem.outputs, self._y, self._weights)

        table, a_row = self._design.table, float(self._weights.mean())
        n_rows = table.narrow.shape[1]
        self._rules = limits_of(params, NEWTON, problem.outputs)._replace(
            presence_splits=True,
            l2=float(params.l2 or 0) / problem.outputs,
            order_smoothing=X["cs"] * a_row / problem.outputs,
            min_category=X["mc"] * a_row,
            noise=X["noise"],
        )
        self._n_columns = math.ceil(len(self._design.views[0]) * (params.colsample or 1))
        self._grower = Grower(table, self._rules, self._n_columns, shared=False)
        self._targets = Targets(
            aligned(len(self._y), lanes_for(problem.outputs)), np.empty(0, np.int32)
        )
        self._targets.sums[:] = 0
        self._chosen, self._others = np.empty((2, n_rows), np.uint32)
        self.scores = np.tile(self._base, (n_rows, 1))
        self.trees: list[Forest] = []
        self.losses: list[float] = []  # of the rows aside after each tree, as a weighted sum

    def add_tree(self) -> None:
        params, grower, sums = self._params, self._grower, self._targets.sums
        seed, n_fitted = int(self._random.integers(2**62)), len(self._y)
        columns = self._design.views[len(self.trees) % len(self._design.views)]
        if self._n_columns < len(columns):
            columns = columns[self._random.permutation(len(columns)) < self._n_columns]
        n_chosen = sample_rows(seed, params.subsample or 1.0, n_fitted, self._chosen, self._others)
        rows = self._chosen[:n_chosen]
        fill_sums(self._link, self.scores, self._y, self._weights, rows, sums)
        grower.grow(columns, self._targets, rows, self._rules._replace(seed=seed))

        nodes, listed, _ = grower.result()
        sapling, entries = grower.sapling, grower.entries
        values = np.zeros((len(nodes), len(self._base)))
        newton = params.l2 or 0.0, params.learning_rate or 1.0, self._link != IDENTITY
        value_leaves(sapling, entries.rows, self._y, sums, *newton, values)
        add_values(sapling, entries.rows, values, self.scores)
        if n_others := len(self._others) - n_chosen:
            entries.rows[:n_others] = self._others[:n_others]
            deal_again(self._design.table, columns, sapling, entries, n_others)
            add_values(sapling, entries.rows, values, self.scores)
        self.trees.append(single_tree(nodes, listed, values))
        if self._aside is not None:
            self.losses.append(total_loss(self._link, self.scores[n_fitted:], *self._aside))

    def predictor(self, n_trees: int) -> Predictor:
        return Predictor(self._design.encoders, join(self.trees[:n_trees]), self._base, self._link)
