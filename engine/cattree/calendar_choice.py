"""Which calendar parts of the time column a forecast may use.

A part whose cycle the rows have seen just once only says when a row was. Trees then memorise each
day or month, and give later rows the answers of whichever happens to have the same number.
"""

from dataclasses import replace

import numpy as np

from cattree.boosting.defaults import FEWEST_TO_STOP, fill_defaults
from cattree.boosting.trials import Trial
from cattree.data.kinds.calendar import CalendarPart
from cattree.data.reading import Examples
from cattree.data.spellings.durations import DAY
from cattree.learning.encoding_plan import without_combinations
from cattree.learning.folds import Fold, folds_to_decide_on
from cattree.learning.problem import Problem
from cattree.learning.row_orders import follows_time
from cattree.params import Params

_CYCLE_DAYS = {
    "hour": 1,
    "time_of_day": 1,
    "weekday": 7,
    "day": 31,
    "month": 365,
    "day_of_year": 365,
}
_FEWEST_CYCLES = 1.2
# Parts that forward folds judge, and by what share they must lower the loss to stay. A year often
# matters and the folds see little of it, so its parts get the benefit of the doubt.
_TRIED = ((("day",), 0.05), (("month", "day_of_year"), -0.2))


def failing_calendar_parts(problem: Problem, examples: Examples) -> set[int]:
    """Their positions among the problem's features."""
    parts = {
        at: feature
        for at, feature in enumerate(problem.columns)
        if isinstance(feature, CalendarPart) and follows_time(examples, feature.sources[0])
    }
    failing = set()
    for at, feature in parts.items():
        days = np.ptp(examples.codes[feature.sources[0]]) / DAY
        if days < _FEWEST_CYCLES * _CYCLE_DAYS[feature.part]:
            failing.add(at)
    if parts.keys() <= failing or len(examples.y) < FEWEST_TO_STOP:
        return failing
    folds = [Fold.of(problem, examples, rows) for rows in folds_to_decide_on(problem, examples)]
    losses: dict[frozenset[int], float] = {}

    def loss_without(features: set[int]) -> float:
        if (key := frozenset(features)) not in losses:
            losses[key] = _trial_loss(problem, examples, folds, features)
        return losses[key]

    for names, price in _TRIED if folds else ():
        tried = {at for at, feature in parts.items() if feature.part in names} - failing
        if tried and loss_without(failing) >= loss_without(failing | tried) * (1 - price):
            failing |= tried
    return failing


def _trial_loss(
    problem: Problem, examples: Examples, folds: list[Fold], dropped: set[int]
) -> float:
    """Of default boosting, whichever the algorithm, as it is the steadier judge."""
    asked = problem.params
    plain = Params.model_validate({"algorithm": "boosting", "seed": asked.seed})
    plain = plain.model_copy(update={"class_weight": asked.class_weight})
    problem = replace(problem, params=plain).without(dropped)
    params = without_combinations(fill_defaults(problem, examples, has_validation=True))
    folds = [Fold(*(rows.without(dropped) for rows in fold)) for fold in folds]
    return Trial(problem, folds, lambda fold: params).loss()
