"""From a regression's held-out rows to what its intervals need."""

from collections.abc import Iterator

import numpy as np

from cattree.data.reading import Examples
from cattree.data.schema import Schema
from cattree.evaluation.held_out import HeldOut
from cattree.learning.folds import fold_numbers
from cattree.learning.problem import Problem
from cattree.learning.spread_fit import N_FOLDS, fit_spread
from cattree.learning.spread_steps import Steps, of_categories, of_numbers
from cattree.runtime.jit import Array
from cattree.scoring.intervals import MOST_ROWS, Calibration
from cattree.scoring.spread import CONSTANT

_MANY_GROUPS = 100
_FEWEST_AT_A_LIMIT, _SHARE_AT_A_LIMIT = 3, 0.01
_NUMBERS_AT_ONCE = 64
_ROUNDING = 1e-15


def calibrate(
    problem: Problem, examples: Examples, held_out: HeldOut | None, schema: Schema
) -> Calibration:
    """`examples` are all the training rows. `schema` has those of the features that are kept."""
    targets = examples.y if examples.exposure is None else examples.y * examples.exposure
    limits = float(targets.min()), float(targets.max())
    if held_out is None:
        nothing = np.empty(0)
        return Calibration(CONSTANT, nothing, nothing, nothing, *limits, clustered=False)
    rows, answers = held_out.examples, held_out.answers
    if len(answers) > MOST_ROWS:
        chosen = np.sort(problem.random("intervals").choice(len(answers), MOST_ROWS, replace=False))
        rows, answers = rows.take(chosen), answers[chosen]
    rows, answers = rows.as_totals(answers)
    predictions = answers[:, 0]

    # Rows of one group, or else of one stretch of time, share a fold.
    folds = fold_numbers(problem, rows, N_FOLDS, "spread")
    by_group, by_time = None if rows.groups is None else folds, _stretches(rows)
    if by_group is None and by_time is not None:
        folds = by_time
    errors, features = rows.y - predictions, _features(problem, rows, schema)
    spread, spreads = fit_spread(predictions, errors, folds, features, grows=limits[0] >= 0)
    errors /= spreads
    # The next period is one more stretch of time, while new groups even each other out.
    errors *= (1 + _variation(errors, by_time) + _variation(errors, by_group) / N_FOLDS**0.5) ** 2
    errors[_is_at_a_limit(rows.y, limits[0])] = -np.inf
    if examples.exposure is None:  # or a longer one may bring a greater total
        errors[_is_at_a_limit(rows.y, limits[1])] = np.inf

    has_few_groups = rows.groups is not None and len(np.unique(rows.groups)) < _MANY_GROUPS
    order = np.argsort(predictions, kind="stable")
    kept = predictions[order], errors[order], rows.weights[order]
    return Calibration(spread, *kept, *limits, clustered=rows.times is not None or has_few_groups)


def _is_at_a_limit(y: Array, extreme: float) -> Array:
    """Flags the targets that equal an extreme one, if so many do that it is a limit."""
    is_there = np.abs(y - extreme) <= _ROUNDING * abs(extreme)  # totals come back from rates
    enough = max(_FEWEST_AT_A_LIMIT, _SHARE_AT_A_LIMIT * len(y))
    return np.asarray(is_there & (np.count_nonzero(is_there) >= enough))


def _stretches(rows: Examples) -> Array | None:
    if rows.times is None:
        return None
    return np.asarray(np.sort(rows.times).searchsorted(rows.times) * N_FOLDS // len(rows.times))


def _features(problem: Problem, rows: Examples, schema: Schema) -> Iterator[Steps]:
    """Text scores are left out, as each fit has its own."""
    positions = {feature.name: at for at, feature in enumerate(problem.columns[: len(rows.codes)])}
    numbers = {}
    for at, feature in enumerate(schema.features):
        if (position := positions.get(feature.name)) is None:
            continue
        if feature.is_categorical:
            yield of_categories(at, rows.codes[position], len(feature.categories))
        else:
            numbers[at] = position
    listed = list(numbers)
    for start in range(0, len(listed), _NUMBERS_AT_ONCE):
        own = listed[start : start + _NUMBERS_AT_ONCE]
        yield from of_numbers(own, rows.codes.select(numbers[at] for at in own).matrix())


def _variation(errors: Array, folds: Array | None) -> float:
    """The folds' relative standard deviation in the root of an error's size, beyond chance."""
    if folds is None or not errors.any() or folds.min() == folds.max():
        return 0.0
    roots, counts = np.sqrt(np.abs(errors)), np.bincount(folds)
    means = np.bincount(folds, roots)[counts > 0] / counts[counts > 0]
    by_chance = roots.var() * np.mean(1 / counts[counts > 0])
    return float(np.sqrt(max(means.var(ddof=1) - by_chance, 0)) / roots.mean())
