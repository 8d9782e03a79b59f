"""Fitting a single tree: defaults, cross-validation, growth and pruning."""

import os
from dataclasses import replace

import numpy as np

from cattree.data.reading import Examples
from cattree.encoders.plan import Taste, plan_encoding, with_combinations
from cattree.jit import Array
from cattree.params import Params
from cattree.predictor import Predictor
from cattree.problem import Fit, Problem
from cattree.sampling import count_folds, fold, set_aside
from cattree.threads import map_in_threads
from cattree.tree.forest import cut_back
from cattree.tree.grown import grow_tree
from cattree.tree.prune import prune_on_validation, weakest_links
from cattree.tree.tuning import choose, grid_for, try_grid

_SCORED_ROWS = 20_000  # cross-validation stops adding folds once it has scored this many
_RETUNED_ROWS = 5_000  # on fewer, the held-out rows are worth tuning again for
X = dict(above=32, pw=(8.0,), counter=False, perms=4, combos=0, leaf=None)


def fit_tree(
    problem: Problem, examples: Examples, validation: Examples | None, earlier: Fit | None
) -> Fit:
    """`earlier` is a fit on most of the same rows, whose tuning may be reused."""
    on_validation = problem.params.pruning in ("pre", "post")
    if on_validation and validation is None:
        examples, validation = set_aside(problem, examples, "pruning")
    if earlier is None or len(examples.y) < _RETUNED_ROWS:
        params = _tuned(problem.during(0, 0.8), examples)
    else:
        params = earlier.params

    grown = grow_tree(problem, params, examples)
    tree = grown.smoothed(params.smoothing or 0.0)
    if on_validation and validation is not None:
        rows = grown.encoders.features(validation.codes), validation.y
        weights, top_down = problem.weights(validation, examples), params.pruning == "pre"
        tree = prune_on_validation(
            tree, *rows, weights, top_down=top_down, on_tie=params.prune_on_tie
        )
    else:
        tree = cut_back(tree, weakest_links(tree.nodes, grown.risks, params.ccp_alpha or 0.0))
    predictor = Predictor(grown.encoders, tree, np.zeros(tree.values.shape[1]))
    if validation is None:
        return Fit(predictor, params)
    return Fit(
        predictor,
        params,
        (validation, predictor.predict(validation.codes, threads=problem.threads)),
    )


def _tuned(problem: Problem, examples: Examples) -> Params:
    params = _defaults(problem, examples)
    weights = problem.weights(examples)
    grid = grid_for(params, _impurity(problem, params, examples.y, weights), float(weights.mean()))
    n_folds = count_folds(problem, len(examples.y), _SCORED_ROWS)
    alpha, smoothing = float(grid.alphas[0]), float(grid.smoothings[0])
    if n_folds and len(grid.alphas) * len(grid.smoothings) > 1:
        alone = replace(problem, threads=max(problem.threads // n_folds, 1))

        def losses_of(index: int) -> Array:
            split = fold(problem, examples, index)
            losses = try_grid(problem, grow_tree(alone, params, split.fitted), split, grid)
            problem.progress((index + 1) / n_folds)
            return losses

        by_fold = map_in_threads(losses_of, range(n_folds), problem.threads)
        alpha, smoothing, _ = choose(np.sum(by_fold, axis=0), grid)
    ccp_alpha = alpha if params.pruning == "cost_complexity" else None
    return params.model_copy(update={"ccp_alpha": ccp_alpha, "smoothing": smoothing})


def _defaults(problem: Problem, examples: Examples) -> Params:
    asked, n_rows = problem.params, len(examples.y)
    taste = Taste(
        X["above"], X["pw"], X["counter"], X["perms"] if n_rows < 100000 else 1, X["combos"]
    )
    encoding = with_combinations(problem, examples, plan_encoding(problem, examples, taste), taste)
    min_leaf = (X["leaf"] or max(1, round(n_rows**0.5 / 20))) * float(examples.weights.mean())
    return asked.model_copy(
        update={
            "criterion": asked.criterion or (X.get("crit", "gini") if problem.n_classes else "mse"),
            "pruning": asked.pruning or "cost_complexity",
            "min_samples_leaf": min_leaf
            if asked.min_samples_leaf is None
            else asked.min_samples_leaf,
            "max_bins": asked.max_bins or 255,
            "encoding": encoding,
        }
    )


def _impurity(problem: Problem, params: Params, y: Array, weights: Array) -> float:
    if not problem.n_classes:
        return float(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights))
    shares = np.bincount(y.astype(np.int64), weights) / weights.sum()
    shares = shares[shares > 0]
    return float(
        1 - (shares**2).sum() if params.criterion == "gini" else -(shares * np.log2(shares)).sum()
    )
