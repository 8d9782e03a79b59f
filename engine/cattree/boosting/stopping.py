"""Boosting on several folds in step, until their summed loss stops falling."""

from dataclasses import replace
from functools import partial

import numpy as np

from cattree.boosting.booster import Booster
from cattree.learning.folds import Fold
from cattree.learning.problem import Problem
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads

TREES_PER_ROUND = 16
_NEGLIGIBLE_LOSS = 1e-3  # of the first tree's: classes that separate would never stop


def boost_until_stopped(
    problem: Problem, each: list[Params], folds: list[Fold]
) -> tuple[list[Booster], Array]:
    """Each fold's booster, and the summed loss of all the test rows after each tree."""
    alone = replace(problem, threads=max(problem.threads // len(folds), 1))
    boosters = [Booster(alone, own, *fold) for own, fold in zip(each, folds, strict=True)]
    most, patience = each[0].n_trees or 1, each[0].early_stopping_rounds or 1
    while True:
        count = min(TREES_PER_ROUND, most - len(boosters[0].trees))
        map_in_threads(partial(Booster.add_trees, count=count), boosters, problem.threads)
        losses = np.sum([booster.losses for booster in boosters], axis=0)
        problem.progress(max(len(losses) / most, len(losses) / (len(losses) + 5 * patience)))
        floor = losses[0] * _NEGLIGIBLE_LOSS if problem.n_classes else 0.0
        end = _stopping_point(losses, patience, floor)
        if end is not None or len(losses) == most:
            return boosters, losses[:end]


def _stopping_point(losses: Array, patience: int, floor: float) -> int | None:
    """How many trees there were when `patience` had brought no new best, or the floor was met."""
    trees = np.arange(len(losses))
    is_best = losses < np.minimum.accumulate(np.append(np.inf, losses[:-1]))
    waited = trees - np.maximum.accumulate(trees * is_best)
    stops = np.flatnonzero((waited >= patience) | (losses <= floor))
    return int(stops[0]) + 1 if len(stops) else None
