"""Quick fits, whose test rows judge the variants of a fit and its number of trees."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from cattree.boosting.defaults import ENCODING, FEWEST_TO_STOP
from cattree.boosting.rates import quick
from cattree.boosting.stopping import FoldBoosters
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import (
    combining,
    seeks_combinations,
    with_combinations,
    without_combinations,
)
from cattree.learning.folds import Fold
from cattree.learning.problem import Problem
from cattree.learning.training_table import feature_blocks
from cattree.losses.loss import Scored
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.scoring.predictor import Predictor
from cattree.scoring.walk import add_leaf_values

_MOST_TREES = 128  # to judge by
_PATIENCE = 12
_FIRST_FOLDS = 2  # a variant that loses on these is not tried on the others
_MOST_ROWS = 200_000  # on each side of a fold that judges
_SHALLOW_LEAVES = 4
_SMALL_TABLE = 6_000  # rows, up to which shallow trees are tried
# Shares of the loss that a variant must save. Fewer test rows raise the price of all combinations.
_PRICE_OF_SHALLOW = 0.005  # a high rate favours shallow trees
_PRICE_OF_ALL = 0.005
_PRICE_OF_EACH = 0.005


class Trial(FoldBoosters):
    """A quick fit of one variant. Nothing is grown until it is asked for a loss."""

    patience_share = 0.5  # at a high rate, noise hides a slow descent for longer

    def __init__(
        self, problem: Problem, folds: list[Fold], params_of: Callable[[Fold], Params]
    ) -> None:
        super().__init__(problem, folds, lambda fold: quick(params_of(fold)))

    def loss(self, n_folds: int | None = None) -> float:
        """The least summed loss of the first folds' test rows, in a fit that is cut short."""
        most = min(self._params_of(self._folds[0]).n_trees or 1, _MOST_TREES)
        return float(self.run(most, _PATIENCE, n_folds).min())

    def beats(self, other: "Trial", price: float) -> bool:
        if len(self._folds) > _FIRST_FOLDS and self.loss(_FIRST_FOLDS) >= other.loss(_FIRST_FOLDS):
            return False
        to_beat = other.loss() * (1 - price)
        if len(self._folds[0].train.y) >= _MOST_ROWS:
            other.boosters.clear()  # To make room. A trial on a sample is not resumed.
        return self.loss() < to_beat


def best_variant(problem: Problem, params: Params, folds: list[Fold]) -> tuple[Params, Trial]:
    """The size of the trees and the automatic combinations, and the trial that won."""
    if any(len(rows.y) > _MOST_ROWS for fold in folds for rows in fold):
        samples = [Fold(*(_sample(problem, rows) for rows in fold)) for fold in folds]
        chosen = best_variant(problem, params, samples)[0]
        return chosen, Trial(problem, folds, lambda fold: chosen)
    n_rows = sum(len(rows.y) for rows in folds[0])
    trial = _plain_trial(problem, params, folds)
    is_free = "max_leaves" not in problem.params.model_fields_set and params.early_stopping_rounds
    if is_free and len(folds) > 1 and problem.outputs < _SHALLOW_LEAVES and n_rows <= _SMALL_TABLE:
        shallow = params.model_copy(update={"max_leaves": _SHALLOW_LEAVES})
        if (rival := _plain_trial(problem, shallow, folds)).beats(trial, _PRICE_OF_SHALLOW):
            params, trial = shallow, rival
    if seeks_combinations(problem) and n_rows >= FEWEST_TO_STOP:
        return _with_paying_combinations(problem, params, folds, trial)
    return without_combinations(params), trial


def _plain_trial(problem: Problem, params: Params, folds: list[Fold]) -> Trial:
    return Trial(problem, folds, lambda fold: without_combinations(params))


def _with_paying_combinations(
    problem: Problem, params: Params, folds: list[Fold], plain: Trial
) -> tuple[Params, Trial]:
    """Together they must beat the trial without them, and each must be missed when shuffled."""
    found: dict[int, Params] = {}

    def params_of(fold: Fold) -> Params:
        if id(fold) not in found:
            found[id(fold)] = with_combinations(problem, fold.train, params, ENCODING)
        return found[id(fold)]

    combined, paying = Trial(problem, folds, params_of), []
    price = max(_PRICE_OF_ALL, 0.5 / math.sqrt(sum(len(fold.test.y) for fold in folds)))
    has_any = any(params_of(fold).encoding.combinations for fold in folds[:_FIRST_FOLDS])
    if has_any and combined.beats(plain, price):
        savings: Counter[tuple[int, ...]] = Counter()
        for booster, fold in zip(combined.boosters, folds, strict=True):
            savings.update(_savings(problem, booster.predictor(combined.best_count), fold))
        most = max(len(own.encoding.combinations) for own in found.values())
        least = _PRICE_OF_EACH * combined.loss()
        paying = [parts for parts, saved in savings.most_common(most) if saved > least]
    return combining(problem, params, paying), combined if paying else plain


def _sample(problem: Problem, examples: Examples) -> Examples:
    """At most `_MOST_ROWS` of the rows: the latest, or else random ones."""
    n_rows = len(examples.y)
    if examples.times is not None or n_rows <= _MOST_ROWS:
        return examples.take(np.arange(max(n_rows - _MOST_ROWS, 0), n_rows))
    return examples.take(np.sort(problem.random("trials").choice(n_rows, _MOST_ROWS, False)))


def _savings(problem: Problem, predictor: Predictor, fold: Fold) -> dict[tuple[int, ...], float]:
    """How much the test rows' loss rises when a combination's values are shuffled among them."""
    encoders, test = predictor.encoders, fold.test
    weights, width = problem.weights(test, fold.train), len(encoders.statistics)
    shuffled = test.codes.take(problem.random("savings").permutation(len(test.y)))
    savings = {source.columns: 0.0 for source in encoders.sources if len(source.columns) > 1}

    def loss_of(features: Array, start: int) -> float:
        rows = slice(start, start + features.shape[1])
        scores = np.tile(predictor.base, (features.shape[1], 1))
        add_leaf_values(*predictor.forest[:4], features, scores)
        return problem.loss.total(Scored(test.y[rows], weights[rows], scores))

    pairs = zip(
        feature_blocks(encoders, test.codes), feature_blocks(encoders, shuffled), strict=True
    )
    for (start, features), (_, others) in pairs:
        loss = loss_of(features, start)
        for at, source in enumerate(encoders.sources):
            if source.columns in savings:
                own = slice(encoders.n_columns + at * width, encoders.n_columns + (at + 1) * width)
                kept, features[own] = features[own].copy(), others[own]
                savings[source.columns] += loss_of(features, start) - loss
                features[own] = kept
    return savings
