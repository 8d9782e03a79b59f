"""Fitting boosted trees: combinations, early stopping and the final fit."""

from dataclasses import replace

import numpy as np

from cattree.boosting.booster import Booster
from cattree.boosting.defaults import FEWEST_TO_STOP, fill_defaults
from cattree.boosting.stopping import TREES_PER_ROUND, boost_until_stopped
from cattree.boosting.trials import with_paying_combinations
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import seeks_combinations, without_combinations
from cattree.learning.folds import Fold, folds_to_decide_on, holdout
from cattree.learning.problem import Fit, Problem
from cattree.params import Params

_CELLS_FOR_THREADS = 30_000  # on fewer, threads mostly wait for the GIL
_SHALLOW_LEAVES = 4
_SMALL_TABLE = 6_000  # rows, up to which shallow trees are tried too
_MORE_TREES = 1.2  # the final fit has more rows, so it overfits later


def fit_boosting(
    problem: Problem, examples: Examples, validation: Examples | None, earlier: Fit | None
) -> Fit:
    """`earlier` is a fit on most of the same rows, whose choices are reused."""
    if examples.codes.size * problem.outputs < _CELLS_FOR_THREADS:
        problem = replace(problem, threads=1)
    if earlier is not None and validation is None:
        return _refit(problem, examples, earlier)
    params = fill_defaults(problem, examples, has_validation=validation is not None)
    seeks = seeks_combinations(problem) and len(examples.y) >= FEWEST_TO_STOP
    folds = []
    if seeks or params.early_stopping_rounds:
        folds = _folds(problem, examples, validation)
    params = (
        with_paying_combinations(problem, params, folds) if seeks else without_combinations(params)
    )
    if not params.early_stopping_rounds:
        fit = _fixed(problem, params, examples)
        return fit if validation is None else fit.validated_on(validation, problem.threads)
    if len(folds) > 1:
        return _cross_validated(problem, params, examples, folds)
    return _stopped(problem, params, folds)


def _folds(problem: Problem, examples: Examples, validation: Examples | None) -> list[Fold]:
    if validation is not None:
        return [Fold(examples, validation)]
    several = folds_to_decide_on(problem, examples) if len(examples.y) >= FEWEST_TO_STOP else []
    by_fold = several or [holdout(problem, examples, "stopping")]
    return [Fold.of(problem, examples, rows) for rows in by_fold]


def _cross_validated(
    problem: Problem, params: Params, examples: Examples, folds: list[Fold]
) -> Fit:
    """Folds are cheap on a small table, so there they also judge shallow trees."""
    candidates = [params]
    is_free = "max_leaves" not in problem.params.model_fields_set
    if is_free and problem.outputs < _SHALLOW_LEAVES and len(examples.y) <= _SMALL_TABLE:
        candidates.append(params.model_copy(update={"max_leaves": _SHALLOW_LEAVES}))
    step = 0.8 / len(candidates)
    fits = (
        _stopped(problem.during(at * step, (at + 1) * step), candidate, folds)
        for at, candidate in enumerate(candidates)
    )
    best = min(fits, key=lambda fit: min(fit.curve or ()))
    return _refit(problem.during(0.8, 1), examples, best)


def _fixed(problem: Problem, params: Params, examples: Examples) -> Fit:
    booster, n_trees = Booster(problem, params, examples, None), params.n_trees or 1
    while left := n_trees - len(booster.trees):
        booster.add_trees(min(left, TREES_PER_ROUND))
        problem.progress(len(booster.trees) / n_trees)
    return Fit(booster.predictor(n_trees), params)


def _refit(problem: Problem, examples: Examples, earlier: Fit) -> Fit:
    params = earlier.params
    if earlier.curve is not None:
        n_trees = round((int(np.argmin(earlier.curve)) + 1) * _MORE_TREES)
        params = params.model_copy(
            update={"n_trees": min(n_trees, problem.params.n_trees or n_trees)}
        )
    return earlier._replace(predictor=_fixed(problem, params, examples).predictor, params=params)


def _stopped(problem: Problem, params: Params, folds: list[Fold]) -> Fit:
    """The first fold's trees, as many as suit all the folds best."""
    boosters, losses = boost_until_stopped(problem, [params] * len(folds), folds)
    weight = sum(problem.weights(fold.test, fold.train).sum() for fold in folds)
    curve = problem.loss.curve(losses / weight)
    n_trees = int(curve.argmin()) + 1
    params = params.model_copy(update={"n_trees": n_trees})
    fit = Fit(boosters[0].predictor(n_trees), params, curve=curve.tolist())
    return fit.validated_on(folds[0].test, problem.threads)
