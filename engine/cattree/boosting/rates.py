"""The rate and the number of trees of a quick fit, a draft and the final fit.

A fit's reach is its rate times its trees. Fits of like reach overfit alike, so a quick one can
find the reach of a slower and more accurate one.
"""

from cattree.boosting.booster import most_chains
from cattree.boosting.defaults import patience_at
from cattree.learning.problem import Problem
from cattree.params import Params

_QUICK_RATE = 0.2
_DRAFT_RATE = 0.1
# A refit has more rows and a lower rate than the fit on folds, so it overfits later. Log loss on a
# small table is quick to punish too many trees.
_FURTHER = 1.5
_FURTHER_FOR_SMALL_CLASSIFICATION = 1.2
_SMALL_TABLE = 4000
_LONG_FIT = 1500  # trees. A longer one gets a higher rate, unless the caller set it


def quick(params: Params) -> Params:
    """One chain of few trees, for choosing."""
    params = _hastened(params, _QUICK_RATE, 1)
    return params.model_copy(
        update={"early_stopping_rounds": patience_at(params.learning_rate or 1)}
    )


def draft(params: Params) -> Params:
    """Fewer trees that are nearly as accurate, for measuring."""
    return _hastened(params, _DRAFT_RATE, None)


def for_refit(
    problem: Problem, n_rows: int, params: Params, tried: Params, best_count: int
) -> Params:
    """`best_count` trees were best on folds, at the rate of `tried`."""
    asked, rate, tried_rate = problem.params, params.learning_rate or 1, tried.learning_rate or 1
    is_small = problem.n_classes and n_rows < _SMALL_TABLE
    further = _FURTHER_FOR_SMALL_CLASSIFICATION if is_small else _FURTHER
    reach = best_count * tried_rate * further
    if asked.learning_rate is None and asked.n_trees is None:
        rate = max(rate, round(reach / _LONG_FIT, 3))
    n_trees = min(round(reach / rate), params.n_trees or 1)
    return _at_rate(params, rate, n_trees, asked.encoding.permutations)


def _hastened(params: Params, least_rate: float, orders: int | None) -> Params:
    """The same reach in fewer trees, and at least one."""
    rate, n_trees = params.learning_rate or 1, params.n_trees or 1
    higher = max(rate, min(least_rate, rate * n_trees))
    return _at_rate(params, higher, round(n_trees * rate / higher), orders)


def _at_rate(params: Params, rate: float, n_trees: int, orders: int | None) -> Params:
    """Without `orders`, it keeps no more than can each have a chain."""
    orders = orders or min(params.encoding.permutations or 1, most_chains(rate))
    encoding = params.encoding.model_copy(update={"permutations": orders})
    return params.model_copy(
        update={"learning_rate": rate, "n_trees": n_trees, "encoding": encoding}
    )
