"""Quick fits at a high learning rate, whose test rows judge combinations and calendar parts."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from cattree.boosting.booster import Booster
from cattree.boosting.defaults import ENCODING
from cattree.boosting.stopping import boost_until_stopped
from cattree.learning.encoding_plan import combining, with_combinations, without_combinations
from cattree.learning.folds import Fold
from cattree.learning.problem import Problem
from cattree.losses.loss import Scored
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.scoring.predictor import Predictor
from cattree.scoring.walk import add_leaf_values

_RATE = 0.2
_MOST_TREES = 128
_PATIENCE = 12
# Shares of the loss that combinations must save. Fewer test rows raise the price of them all.
_PRICE_OF_ALL = 0.005
_PRICE_OF_EACH = 0.005


def trial(problem: Problem, each: list[Params], folds: list[Fold]) -> tuple[float, list[Booster]]:
    """The least summed loss of the folds' test rows, and each fold's booster."""
    reach = (each[0].n_trees or 1) * (each[0].learning_rate or 1)
    rate = max(_RATE, each[0].learning_rate or 0)
    quick = {
        "learning_rate": rate,
        "n_trees": min(math.ceil(reach / rate), _MOST_TREES),
        "early_stopping_rounds": _PATIENCE,
    }
    each = [
        own.model_copy(
            update={**quick, "encoding": own.encoding.model_copy(update={"permutations": 1})}
        )
        for own in each
    ]
    silent = replace(problem, progress=lambda done: None)
    boosters, losses = boost_until_stopped(silent, each, folds)
    return float(losses.min()), boosters


def with_paying_combinations(problem: Problem, params: Params, folds: list[Fold]) -> Params:
    """Keep the automatic combinations that clearly lower the loss of the folds' test rows.

    Together they must beat a trial without them, and each must be missed when it is shuffled.
    """
    plain = without_combinations(params)
    combined = [with_combinations(problem, fold.train, params, ENCODING) for fold in folds]
    if all(own == plain for own in combined):
        return plain
    loss, boosters = trial(problem, combined, folds)
    price = max(_PRICE_OF_ALL, 0.5 / math.sqrt(sum(len(fold.test.y) for fold in folds)))
    if loss >= trial(problem, [plain] * len(folds), folds)[0] * (1 - price):
        return plain
    savings: Counter[tuple[int, ...]] = Counter()
    for booster, fold in zip(boosters, folds, strict=True):
        savings.update(_savings(problem, booster.predictor(len(booster.trees)), fold))
    most = max(len(own.encoding.combinations) for own in combined)
    paying = [parts for parts, saved in savings.most_common(most) if saved > _PRICE_OF_EACH * loss]
    return combining(problem, params, paying)


def _savings(problem: Problem, predictor: Predictor, fold: Fold) -> dict[tuple[int, ...], float]:
    """How much the test rows' loss rises when a combination's values are shuffled among them."""
    encoders, test = predictor.encoders, fold.test
    features, weights = encoders.features(test.codes.matrix()), problem.weights(test, fold.train)
    shuffled = problem.random("savings").permutation(len(test.y))

    def loss_of(features: Array) -> float:
        scores = np.tile(predictor.base, (len(test.y), 1))
        add_leaf_values(*predictor.forest[:4], features, scores)
        return problem.loss.total(Scored(test.y, weights, scores))

    loss, savings, width = loss_of(features), {}, len(encoders.statistics)
    for at, source in enumerate(encoders.sources):
        if len(source.columns) > 1:
            own = features[encoders.n_columns + at * width :][:width]
            kept, own[:] = own.copy(), own[:, shuffled]
            savings[source.columns] = loss_of(features) - loss
            own[:] = kept
    return savings
