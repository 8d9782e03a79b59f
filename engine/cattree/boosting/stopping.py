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
    """A booster for each fold. A run may be resumed, with more folds or more trees."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.boosters: list[Booster] = []
        self.best_count = 0  # of trees

    def add(self, each: list[Params], folds: list[Fold]) -> None:
        problem = self._problem
        shared = replace(problem, threads=max(problem.threads // max(len(folds), 1), 1))
        self.boosters += [Booster(shared, own, *f) for own, f in zip(each, folds, strict=True)]

    def run(
        self, most: int, patience: int, progress: Callable[[float], None] = lambda done: None
    ) -> Array:
        """The summed loss of the test rows after each tree, until `patience` bring no new best."""
        n_trees = max(len(self.boosters[0].trees), 1)
        negligible = _NEGLIGIBLE_FOR_CLASSES if self._problem.n_classes else _NEGLIGIBLE_FOR_NUMBERS
        while True:
            losses = self._grow_to(n_trees)
            progress(max(n_trees / most, n_trees / (n_trees + 5 * patience)))
            self.best_count = int(losses.argmin()) + 1
            end = min(self.best_count + patience, most)
            if n_trees >= end or losses[-1] <= losses[0] * negligible:
                return losses
            n_trees = min(n_trees + TREES_PER_ROUND, end)

    def _grow_to(self, n_trees: int) -> Array:
        def grow(booster: Booster) -> None:
            booster.add_trees(n_trees - len(booster.trees))

        map_in_threads(grow, self.boosters, self._problem.threads)
        return np.asarray(np.sum([booster.losses for booster in self.boosters], axis=0))
