"""Fitting boosted trees: defaults, combinations, early stopping and the final fit."""

from dataclasses import replace

import numpy as np

from cattree.boosting.booster import Booster
from cattree.data.reading import Examples
from cattree.encoders.plan import Taste, indicators, plan_encoding, with_combinations
from cattree.jit import Array
from cattree.params import Params
from cattree.problem import Fit, Problem
from cattree.sampling import Split, count_folds, fold, set_aside
from cattree.threads import map_in_threads

_STOPPING_ROWS = 2_000  # with fewer rows aside, folds are added until this many are scored
_FEWEST_ROWS = 30
_TREES_A_ROUND = 20
X = dict(
    above=32,
    pw=(1.0, 10.0),
    counter=True,
    perms=4,
    combos=6,
    lr=0.05,
    l2=3.0,
    sub=0.8,
    col=0.5,
    leaf=10,
    leaves=None,
    bins=255,
    resid=True,
    depth=None,
)


def fit_boosting(
    problem: Problem, examples: Examples, validation: Examples | None, earlier: Fit | None
) -> Fit:
    """`earlier` is a fit on most of the same rows, whose choices are reused."""
    if earlier is not None and validation is None:
        return _refit(problem, examples, earlier)
    params = _defaults(problem, examples, has_validation=validation is not None)
    if not params.early_stopping_rounds:
        params = _with_combinations(problem, params, examples)
        fit = _fixed(problem, params, examples)
        return fit if validation is None else _scored(problem, fit, validation)
    if validation is not None:
        return _stopped(problem, params, [Split(examples, validation)])
    if (
        len(examples.y) * problem.validation_fraction >= _STOPPING_ROWS / 2
        or len(examples.y) < _FEWEST_ROWS
    ):
        return _stopped(problem, params, [set_aside(problem, examples, "stopping")])
    n_folds = min(count_folds(problem, len(examples.y), _STOPPING_ROWS), 5)
    return _stopped(problem, params, [fold(problem, examples, at) for at in range(n_folds)])


def _defaults(problem: Problem, examples: Examples, *, has_validation: bool) -> Params:
    asked, n_rows, a_row = problem.params, len(examples.y), float(examples.weights.mean())
    can_stop = has_validation or (
        problem.validation_fraction > 0 and n_rows >= _FEWEST_ROWS and asked.n_trees is None
    )
    stops = can_stop if asked.early_stopping_rounds is None else asked.early_stopping_rounds > 0
    rate = asked.learning_rate or X["lr"]
    defaults = {
        "n_trees": 3000 if stops else 200,
        "learning_rate": rate,
        "early_stopping_rounds": max(20, round(3 / rate)) if stops else 0,
        "l2": X["l2"] * a_row,
        "subsample": X["sub"],
        "colsample": X["col"],
        "min_samples_leaf": X["leaf"] * a_row,
        "max_bins": X["bins"],
    }
    update = {name: value for name, value in defaults.items() if getattr(asked, name) is None}
    if "max_leaves" not in asked.model_fields_set:
        update["max_leaves"] = X["leaves"] or int(np.clip(n_rows**0.5 / 4, 6, 64))
    if X["depth"]:
        update["max_depth"] = X["depth"]
    return asked.model_copy(
        update={**update, "encoding": plan_encoding(problem, examples, _taste())}
    )


def _taste() -> Taste:
    return Taste(X["above"], X["pw"], X["counter"], X["perms"], X["combos"])


def _with_combinations(problem: Problem, params: Params, examples: Examples) -> Params:
    def residuals_of(rows: Examples) -> Array:
        from cattree.predictor import probabilities_of

        alone = params.encoding.model_copy(update={"combinations": [], "permutations": 1})
        booster = Booster(
            problem, params.model_copy(update={"encoding": alone, "learning_rate": 0.2}), rows, None
        )
        for _ in range(30):
            booster.add_tree()
        fitted = booster.scores
        if problem.n_classes:
            fitted = probabilities_of(fitted, booster._link)[:, -problem.outputs :]
        return indicators(problem, rows.y) - fitted

    encoding = with_combinations(
        problem, examples, params.encoding, _taste(), residuals_of if X["resid"] else None
    )
    return params.model_copy(update={"encoding": encoding})


def _fixed(problem: Problem, params: Params, examples: Examples) -> Fit:
    booster, n_trees = Booster(problem, params, examples, None), params.n_trees or 1
    for done in range(n_trees):
        booster.add_tree()
        problem.progress((done + 1) / n_trees)
    return Fit(booster.predictor(n_trees), params)


def _refit(problem: Problem, examples: Examples, earlier: Fit) -> Fit:
    params = earlier.params
    if params.early_stopping_rounds:
        # More rows bear more trees.
        n_trees = min(
            round((params.n_trees or 1) * X.get("more", 1.2)), problem.params.n_trees or 10**9
        )
        params = params.model_copy(update={"n_trees": n_trees})
    return earlier._replace(predictor=_fixed(problem, params, examples).predictor, params=params)


def _scored(problem: Problem, fit: Fit, rows: Examples) -> Fit:
    return fit._replace(
        validation=(rows, fit.predictor.predict(rows.codes, threads=problem.threads))
    )


def _stopped(problem: Problem, params: Params, splits: list[Split]) -> Fit:
    """Boost on every split in step, until their summed loss stops falling. The first one is kept."""
    alone = replace(problem, threads=max(problem.threads // len(splits), 1))
    each = map_in_threads(
        lambda s: _with_combinations(alone, params, s.fitted), splits, problem.threads
    )
    boosters = [Booster(problem, own, *split) for own, split in zip(each, splits, strict=True)]
    most, patience = params.n_trees or 1, params.early_stopping_rounds or 1

    def advance(booster: Booster) -> None:
        for _ in range(min(_TREES_A_ROUND, most - len(booster.trees))):
            booster.add_tree()

    while True:
        map_in_threads(advance, boosters, problem.threads)
        losses = np.sum([booster.losses for booster in boosters], axis=0)
        n_trees = int(losses.argmin()) + 1
        problem.progress(len(losses) / (len(losses) + 5 * patience))
        if len(losses) >= min(most, n_trees + patience):
            break
    fit = Fit(boosters[0].predictor(n_trees), each[0].model_copy(update={"n_trees": n_trees}))
    weight = sum(problem.weights(split.aside, split.fitted).sum() for split in splits)
    curve = losses / weight if problem.n_classes else np.sqrt(2 * losses / weight)
    return _scored(problem, fit._replace(curve=curve.tolist()), splits[0].aside)
