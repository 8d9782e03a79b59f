"""Fitting a single tree: defaults, cross-validation, growth and pruning."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.learning.encoding_plan import (
    EncodingDefaults,
    plan_encoding,
    with_combinations,
    without_combinations,
)
from cattree.learning.folds import Fold, FoldRows, cross_validation, holdout
from cattree.learning.problem import Fit, Problem
from cattree.learning.recount import recount
from cattree.losses.links import IDENTITY, LOG, answers_of
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.scoring.predictor import Predictor
from cattree.single_tree.monotone import monotone_loss, monotone_tree
from cattree.single_tree.pruning import prune_on_validation, weakest_links
from cattree.single_tree.row_losses import judged_by
from cattree.single_tree.tuning import choose, grid_for, try_grid
from cattree.single_tree.unpruned import FEW_BINS, UnprunedTree, grow_unpruned
from cattree.tree.forest import LEAF, Forest, cut_back
from cattree.tree.sums import MANY_CLASSES

_SCORED_ROWS = 20_000  # cross-validation stops adding folds once it has scored this many
_RETUNED_ROWS = 5_000  # on fewer, the held-out rows are worth tuning again for
_STACKED_ROWS = 400_000  # several orders repeat the rows, up to this many
_MANY_MISSING = 0.25  # of the cells
_ENCODING = EncodingDefaults(
    encode_above=32,
    prior_weights=(1.0, 10.0),
    counter=False,
    permutations=4,
    combinations_per_size=2,
)
# The share of the loss that a variation must save. Combinations make a tree harder to read.
_GAIN_FOR_LARGER_LEAVES = -0.01
_GAIN_FOR_COMBINATIONS = 0.02
_GAIN_FOR_FEWER_BINS = 0.01
# With few bins, leaves share more thresholds and constrained splits come later, so less is pooled.
_BINS_WHEN_MONOTONE = (FEW_BINS, 16)


class _Trial(NamedTuple):
    """What cross-validation found for one set of options."""

    params: Params  # with the pruning and smoothing that it chose
    loss: float
    n_leaves: float  # after pruning, as a mean over the folds


def fit_tree(
    problem: Problem, examples: Examples, validation: Examples | None, earlier: Fit | None
) -> Fit:
    """`earlier` is a fit on most of the same rows, whose tuning may be reused."""
    on_validation = problem.params.pruning in ("pre", "post")
    if on_validation and validation is None:
        examples, validation = Fold.of(problem, examples, holdout(problem, examples, "pruning"))
    if earlier is None or len(examples.y) < _RETUNED_ROWS:
        params = _tuned(problem.during(0, 0.8), examples)
    else:
        params = earlier.params

    unpruned = grow_unpruned(problem, params, examples)
    tree = unpruned.smoothed(params.smoothing or 0.0)
    if on_validation and validation is not None:
        rows = unpruned.encoders.features(validation.codes.matrix()), validation.y
        weights, top_down = problem.weights(validation, examples), params.pruning == "pre"
        tree = prune_on_validation(
            tree, *rows, weights, judged_by(problem), top_down=top_down, on_tie=params.prune_on_tie
        )
    else:
        tree = cut_back(tree, weakest_links(tree.nodes, unpruned.risks, params.ccp_alpha or 0.0))
    if (trends := problem.trends) is not None:
        tree = monotone_tree(tree, trends)
    link = IDENTITY if problem.n_classes else problem.loss.link
    if link == LOG:
        tree = tree._replace(values=np.log(tree.values))
    predictor = Predictor(unpruned.encoders, tree, np.zeros(tree.values.shape[1]), link)
    fit = Fit(predictor, params)
    if trends is not None:
        fit = recount(problem, fit, examples)
    return fit if validation is None else fit.validated_on(validation, problem.threads)


def _tuned(problem: Problem, examples: Examples) -> Params:
    """The defaults, with each variation of them that cross-validation clearly prefers."""
    params = _defaults(problem, examples)
    weights = problem.weights(examples)
    grid = grid_for(params, _impurity(problem, params, examples.y, weights), float(weights.mean()))
    has_choice = len(grid.alphas) * len(grid.smoothings) > 1
    folds = cross_validation(problem, examples, _SCORED_ROWS) if has_choice else []
    if not folds:
        return _settled(without_combinations(params), grid.alphas[0], grid.smoothings[0])

    alone = replace(problem, threads=max(problem.threads // len(folds), 1))

    def cross_validate(candidate: Params) -> _Trial:
        def try_fold(rows: FoldRows) -> tuple[Array, UnprunedTree]:
            fold = Fold.of(problem, examples, rows)
            unpruned = grow_unpruned(alone, candidate, fold.train)
            return try_grid(problem, unpruned, fold, grid), unpruned

        losses, grown = zip(*map_in_threads(try_fold, folds, problem.threads), strict=True)
        alpha, smoothing, loss = choose(np.sum(losses, axis=0), grid)
        if problem.trends is not None:
            loss = sum(
                monotone_loss(problem, own, Fold.of(problem, examples, rows), alpha, smoothing)
                for own, rows in zip(grown, folds, strict=True)
            )
        n_leaves = [_count_leaves(own.tree, own.risks, alpha) for own in grown]
        return _Trial(_settled(candidate, alpha, smoothing), loss, float(np.mean(n_leaves)))

    plain = without_combinations(params)
    for limit in _limits_on_leaves(problem, examples, params):
        best = cross_validate(plain.model_copy(update={"max_leaves": limit}))
        if limit is None or 2 * best.n_leaves <= limit:
            break
    variations = _variations(problem, examples, params)
    for done, (update, gain_needed) in enumerate(variations):
        problem.progress((done + 1) / (len(variations) + 1))
        other = cross_validate(best.params.model_copy(update=update))
        if other.loss < best.loss * (1 - gain_needed):
            best = other
    return best.params


def _count_leaves(tree: Forest, risks: Array, alpha: float) -> int:
    pruned = cut_back(tree, weakest_links(tree.nodes, risks, alpha))
    return int(np.count_nonzero(pruned.nodes["kind"] == LEAF))


def _limits_on_leaves(problem: Problem, examples: Examples, params: Params) -> list[int | None]:
    """Rising values of `max_leaves`, to try until pruning removes half of the leaves allowed.

    Shared rows and many classes make deep nodes costly, and pruning would remove most of them.
    """
    has_many_missing = examples.codes.count_missing() > _MANY_MISSING * examples.codes.size
    is_costly = problem.n_classes > MANY_CLASSES or has_many_missing
    is_open = "max_leaves" not in problem.params.model_fields_set and params.split == "binary"
    if not (is_costly and is_open and params.pruning == "cost_complexity"):
        return [params.max_leaves]
    # A node's cost grows with the classes, so with very many the first limit is lower.
    first = max(round((len(examples.y) / max(problem.n_classes / (2 * MANY_CLASSES), 1)) ** 0.5), 2)
    return [*(limit for limit in (first, 4 * first) if 4 * limit < len(examples.y)), None]


def _defaults(problem: Problem, examples: Examples) -> Params:
    asked, n_rows = problem.params, len(examples.y)
    orders = int(np.clip(_STACKED_ROWS // n_rows, 1, _ENCODING.permutations))
    defaults = _ENCODING._replace(permutations=orders)
    # Poisson deviance is its own criterion.
    criterion = "entropy" if problem.n_classes else None if asked.loss == "poisson" else "mse"
    min_leaf = asked.min_samples_leaf
    if min_leaf is None:
        min_leaf = max(1, round(n_rows**0.5 / 20)) * float(examples.weights.mean())
    return asked.model_copy(
        update={
            "criterion": asked.criterion or criterion,
            "pruning": asked.pruning or "cost_complexity",
            "min_samples_leaf": min_leaf,
            "max_bins": asked.max_bins or 255,
            "encoding": plan_encoding(problem, examples, defaults),
        }
    )


def _variations(
    problem: Problem, examples: Examples, params: Params
) -> list[tuple[dict[str, object], float]]:
    """Changes to options that were left open, each with the share of the loss it must save."""
    variations: list[tuple[dict[str, object], float]] = []
    if problem.params.min_samples_leaf is None and len(examples.y) < _RETUNED_ROWS:
        variations.append(
            ({"min_samples_leaf": 5 * (params.min_samples_leaf or 0)}, _GAIN_FOR_LARGER_LEAVES)
        )
    if problem.params.monotone and problem.params.max_bins is None:
        variations += [({"max_bins": count}, _GAIN_FOR_FEWER_BINS) for count in _BINS_WHEN_MONOTONE]
    encoding = with_combinations(problem, examples, params, _ENCODING).encoding
    if encoding.combinations and encoding is not params.encoding:
        variations.append(({"encoding": encoding}, _GAIN_FOR_COMBINATIONS))
    return variations


def _settled(params: Params, alpha: float, smoothing: float) -> Params:
    ccp_alpha = float(alpha) if params.pruning == "cost_complexity" else None
    return params.model_copy(update={"ccp_alpha": ccp_alpha, "smoothing": float(smoothing)})


def _impurity(problem: Problem, params: Params, y: Array, weights: Array) -> float:
    if not problem.n_classes:
        loss = problem.loss
        constant = answers_of(loss.start(y, weights)[None], loss.link)
        return float(np.average(loss.row_metrics(y, constant), weights=weights))
    shares = np.bincount(y.astype(np.int64), weights) / weights.sum()
    shares = shares[shares > 0]
    return float(
        1 - (shares**2).sum() if params.criterion == "gini" else -(shares * np.log2(shares)).sum()
    )
