"""Fitting boosted trees: combinations, early stopping and the final fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from cattree.boosting.booster import Booster
from cattree.boosting.defaults import ENCODING, FEWEST_TO_STOP, fill_defaults
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import with_combinations, without_combinations
from cattree.learning.folds import Fold, FoldRows, cross_validation, holdout
from cattree.learning.problem import Fit, Problem
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads

_CELLS_FOR_THREADS = 30_000  # on fewer, threads mostly wait for the GIL
_ROWS_TO_STOP_ON = 500  # with fewer validation rows, five folds decide together
_TREES_PER_ROUND = 16
_SHALLOW_LEAVES = 4
_NEGLIGIBLE_LOSS = 1e-3  # of the first tree's: classes that separate would never stop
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
    if not params.early_stopping_rounds:
        fit = _fixed(problem, with_combinations(problem, examples, params, ENCODING), examples)
        return fit if validation is None else fit.validated_on(validation, problem.threads)
    if validation is not None:
        fold = Fold(examples, validation)
    elif folds := _folds_to_stop_on(problem, examples):
        return _cross_validated(problem, params, examples, folds)
    else:
        fold = Fold.of(problem, examples, holdout(problem, examples, "stopping"))
    return _stopped(problem, [with_combinations(problem, fold.train, params, ENCODING)], [fold])


def _folds_to_stop_on(problem: Problem, examples: Examples) -> list[FoldRows]:
    """Several folds, where one set of validation rows would be too few to decide."""
    n_rows = len(examples.y)
    if n_rows < FEWEST_TO_STOP or n_rows * problem.validation_fraction >= _ROWS_TO_STOP_ON:
        return []
    return cross_validation(problem, examples, n_rows)


def _cross_validated(
    problem: Problem, params: Params, examples: Examples, by_fold: list[FoldRows]
) -> Fit:
    """Folds are cheap on a small table, so they also judge combinations and shallow trees."""
    folds = [Fold.of(problem, examples, rows) for rows in by_fold]
    plain = [without_combinations(params)] * len(folds)
    combined = [with_combinations(problem, fold.train, params, ENCODING) for fold in folds]
    candidates = [plain] if combined == plain else [plain, combined]
    if "max_leaves" not in problem.params.model_fields_set and problem.outputs < _SHALLOW_LEAVES:
        candidates.append([own.model_copy(update={"max_leaves": _SHALLOW_LEAVES}) for own in plain])
    step = 0.8 / len(candidates)
    fits = (
        (_stopped(problem.during(at * step, (at + 1) * step), candidate, folds), candidate)
        for at, candidate in enumerate(candidates)
    )
    best, chosen = min(fits, key=lambda found: min(found[0].curve or ()))
    if chosen is combined:
        encoding = with_combinations(problem, examples, params, ENCODING).encoding
        best = best._replace(params=best.params.model_copy(update={"encoding": encoding}))
    return _refit(problem.during(0.8, 1), examples, best)


def _fixed(problem: Problem, params: Params, examples: Examples) -> Fit:
    booster, n_trees = Booster(problem, params, examples, None), params.n_trees or 1
    while left := n_trees - len(booster.trees):
        booster.add_trees(min(left, _TREES_PER_ROUND))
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


def _stopped(problem: Problem, each: list[Params], folds: list[Fold]) -> Fit:
    """Boost on every fold in step, until their summed loss stops falling. The first is kept."""
    alone = replace(problem, threads=max(problem.threads // len(folds), 1))
    boosters = [Booster(alone, own, *fold) for own, fold in zip(each, folds, strict=True)]
    most, patience = each[0].n_trees or 1, each[0].early_stopping_rounds or 1
    while True:
        count = min(_TREES_PER_ROUND, most - len(boosters[0].trees))
        map_in_threads(partial(Booster.add_trees, count=count), boosters, problem.threads)
        losses = np.sum([booster.losses for booster in boosters], axis=0)
        problem.progress(max(len(losses) / most, len(losses) / (len(losses) + 5 * patience)))
        floor = losses[0] * _NEGLIGIBLE_LOSS if problem.n_classes else 0.0
        end = _stopping_point(losses, patience, floor)
        if end is not None or len(losses) == most:
            break
    weight = sum(problem.weights(fold.test, fold.train).sum() for fold in folds)
    curve = losses[:end] / weight if problem.n_classes else np.sqrt(2 * losses[:end] / weight)
    n_trees = int(curve.argmin()) + 1
    params = each[0].model_copy(update={"n_trees": n_trees})
    fit = Fit(boosters[0].predictor(n_trees), params, curve=curve.tolist())
    return fit.validated_on(folds[0].test, problem.threads)


def _stopping_point(losses: Array, patience: int, floor: float) -> int | None:
    """How many trees there were when `patience` had brought no new best, or the floor was met."""
    trees = np.arange(len(losses))
    is_best = losses < np.minimum.accumulate(np.append(np.inf, losses[:-1]))
    waited = trees - np.maximum.accumulate(trees * is_best)
    stops = np.flatnonzero((waited >= patience) | (losses <= floor))
    return int(stops[0]) + 1 if len(stops) else None
