"""Boosting on several folds in step, until their summed loss stops falling."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cattree.boosting.booster import Booster
from cattree.learning.folds import Fold
from cattree.learning.problem import Problem
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads

TREES_PER_ROUND = 16
# Shares of the first tree's loss. Without noise in the target, a fit would never stop.
_NEGLIGIBLE_FOR_CLASSES = 1e-3
_NEGLIGIBLE_FOR_NUMBERS = 1e-10


class FoldBoosters:
    """A booster for each fold, made when needed. A run may be resumed with more folds or trees."""

    patience_share = 0.0  # of the best number of trees, where that is more than the patience

    def __init__(
        self, problem: Problem, folds: list[Fold], params_of: Callable[[Fold], Params]
    ) -> None:
        self._problem, self._folds, self._params_of = problem, folds, params_of
        self.boosters: list[Booster] = []
        self.best_count = 0  # of trees

    def run(
        self,
        most: int,
        patience: int,
        n_folds: int | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> Array:
        """The summed loss of the test rows after each tree, until `patience` bring no new best."""
        problem, new = self._problem, self._folds[len(self.boosters) : n_folds]
        shared = replace(problem, threads=max(problem.threads // len(self._folds), 1))
        self.boosters += [Booster(shared, self._params_of(fold), *fold) for fold in new]
        negligible = _NEGLIGIBLE_FOR_CLASSES if problem.n_classes else _NEGLIGIBLE_FOR_NUMBERS
        n_trees = max(len(self.boosters[0].trees), 1)
        while True:
            losses = self._grow_to(n_trees, n_folds)
            progress(max(n_trees / most, n_trees / (n_trees + 5 * patience)))
            self.best_count = best = int(losses.argmin()) + 1
            end = min(best + max(patience, int(best * self.patience_share)), most)
            if n_trees >= end or losses[-1] <= losses[0] * negligible:
                return losses
            n_trees = min(n_trees + TREES_PER_ROUND, end)

    def _grow_to(self, n_trees: int, n_folds: int | None) -> Array:
        def grow(booster: Booster) -> list[float]:
            booster.add_trees(n_trees - len(booster.trees))
            return booster.losses

        by_fold = map_in_threads(grow, self.boosters[:n_folds], self._problem.threads)
        return np.asarray(np.sum(by_fold, axis=0))
