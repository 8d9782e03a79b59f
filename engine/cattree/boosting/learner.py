"""Fitting boosted trees: choosing on folds, and then growing the trees on all the rows."""

from dataclasses import replace

from cattree.boosting.booster import Booster
from cattree.boosting.defaults import FEWEST_TO_STOP, fill_defaults
from cattree.boosting.rates import draft, for_refit, quick
from cattree.boosting.stopping import TREES_PER_ROUND, FoldBoosters
from cattree.boosting.trials import best_variant
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import seeks_combinations, without_combinations
from cattree.learning.folds import Fold, folds_to_decide_on, holdout
from cattree.learning.problem import Fit, Problem
from cattree.params import Params
from cattree.scoring.predictor import Predictor

_CELLS_FOR_THREADS = 30_000  # on fewer, threads mostly wait for the GIL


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
        return _unstopped(problem, params, examples, validation)
    if validation is not None:
        return _stopped(problem, params, examples, validation)
    chosen = _stopped(problem.during(0, 0.6), params, examples, None).without_trees()
    return _refit(problem.during(0.6, 1), examples, chosen)


def _refit(problem: Problem, examples: Examples, earlier: Fit) -> Fit:
    """A number of trees that the caller fixed is measured as it is."""
    params = draft(earlier.params) if problem.is_draft and earlier.curve else earlier.params
    return earlier._replace(predictor=_grow(problem, params, examples))


def _unstopped(
    problem: Problem, params: Params, examples: Examples, validation: Examples | None
) -> Fit:
    if seeks_combinations(problem) and len(examples.y) >= FEWEST_TO_STOP:
        params = best_variant(problem, params, _folds(problem, examples, validation))[0]
    params = without_combinations(params)
    fit = Fit(_grow(problem, params, examples), params)
    return fit if validation is None else fit.validated_on(validation, problem.threads)


def _stopped(
    problem: Problem, params: Params, examples: Examples, validation: Examples | None
) -> Fit:
    """The first fold's trees. Without validation rows, its params are those of a later refit."""
    folds = _folds(problem, examples, validation)
    run: FoldBoosters
    params, run = best_variant(problem, params, folds)
    tried = quick(params)
    if validation is not None or problem.params.early_stopping_rounds is not None:
        tried, run = params, FoldBoosters(problem, folds, lambda fold: tried)
    most, patience = tried.n_trees or 1, tried.early_stopping_rounds or 1
    losses = run.run(most, patience, progress=problem.progress)
    weight = sum(problem.weights(fold.test, fold.train).sum() for fold in folds)
    if validation is None:
        params = for_refit(problem, len(examples.y), params, tried, run.best_count)
    else:
        params = params.model_copy(update={"n_trees": run.best_count})
    curve = problem.loss.curve(losses / weight).tolist()
    run.boosters[0].finish()
    fit = Fit(run.boosters[0].predictor(run.best_count), params, curve=curve)
    return fit.validated_on(folds[0].test, problem.threads)


def _folds(problem: Problem, examples: Examples, validation: Examples | None) -> list[Fold]:
    if validation is not None:
        return [Fold(examples, validation)]
    several = folds_to_decide_on(problem, examples) if len(examples.y) >= FEWEST_TO_STOP else []
    by_fold = several or [holdout(problem, examples, "stopping")]
    return [Fold.of(problem, examples, rows) for rows in by_fold]


def _grow(problem: Problem, params: Params, examples: Examples) -> Predictor:
    booster, n_trees = Booster(problem, params, examples, None), params.n_trees or 1
    while left := n_trees - len(booster.trees):
        booster.add_trees(min(left, TREES_PER_ROUND))
        problem.progress(len(booster.trees) / n_trees)
    booster.finish()
    return booster.predictor(n_trees)
