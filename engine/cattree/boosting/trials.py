"""Quick fits, whose test rows judge combinations, calendar parts and the number of trees."""

import math
from collections import Counter

import numpy as np

from cattree.boosting.defaults import ENCODING
from cattree.boosting.rates import quick
from cattree.boosting.stopping import FoldBoosters
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import combining, with_combinations, without_combinations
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
_FIRST_FOLDS = 2  # combinations that lose on these are not tried on the others
_MOST_ROWS = 200_000  # on each side of a fold that judges combinations
# Shares of the loss that combinations must save. Fewer test rows raise the price of them all.
_PRICE_OF_ALL = 0.005
_PRICE_OF_EACH = 0.005


class Trial(FoldBoosters):
    """A quick fit of one variant, cut short."""

    def __init__(self, problem: Problem, params: Params) -> None:
        super().__init__(problem)
        self._most = min(quick(params).n_trees or 1, _MOST_TREES)

    def loss_with(self, each: list[Params], folds: list[Fold]) -> float:
        """Add these folds, and give the least summed loss of all the test rows so far."""
        self.add([quick(own) for own in each], folds)
        return float(self.run(self._most, _PATIENCE).min())


def with_paying_combinations(
    problem: Problem, params: Params, folds: list[Fold]
) -> tuple[Params, Trial | None]:
    """Keep the automatic combinations that clearly lower the loss of the folds' test rows.

    Together they must beat a trial without them, and each must be missed when it is shuffled.
    The trial that won comes second, if there was one on these very folds.
    """
    if any(len(rows.y) > _MOST_ROWS for fold in folds for rows in fold):
        samples = [Fold(*(_sample(problem, rows) for rows in fold)) for fold in folds]
        return _judge(problem, params, samples, is_resumed=False)[0], None
    return _judge(problem, params, folds, is_resumed=True)


def _judge(
    problem: Problem, params: Params, folds: list[Fold], *, is_resumed: bool
) -> tuple[Params, Trial | None]:
    plain, each = without_combinations(params), list[Params]()
    without, combined = Trial(problem, params), Trial(problem, params)
    price = max(_PRICE_OF_ALL, 0.5 / math.sqrt(sum(len(fold.test.y) for fold in folds)))
    for stage in filter(None, (folds[:_FIRST_FOLDS], folds[_FIRST_FOLDS:])):
        found = [with_combinations(problem, fold.train, params, ENCODING) for fold in stage]
        each += found
        if all(own == plain for own in each):
            return plain, None
        to_beat = without.loss_with([plain] * len(stage), stage)
        if len(each) == len(folds) and not is_resumed:
            without.boosters.clear()  # to make room for the others
        loss = combined.loss_with(found, stage)
        if loss >= to_beat * (1 - price * (len(each) == len(folds))):
            return plain, without
    savings: Counter[tuple[int, ...]] = Counter()
    for booster, fold in zip(combined.boosters, folds, strict=True):
        savings.update(_savings(problem, booster.predictor(combined.best_count), fold))
    most = max(len(own.encoding.combinations) for own in each)
    paying = [parts for parts, saved in savings.most_common(most) if saved > _PRICE_OF_EACH * loss]
    return combining(problem, params, paying), combined if paying else without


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
