"""From a regression's held-out rows to what its intervals need."""

from collections.abc import Iterator

import numpy as np

from cattree.data.reading import Examples
from cattree.data.schema import Schema
from cattree.evaluation.held_out import HeldOut
from cattree.learning.problem import Problem
from cattree.learning.spread_fit import N_FOLDS, Candidate, fit_spread, of_categories, of_numbers
from cattree.runtime.jit import Array
from cattree.scoring.intervals import MOST_ROWS, Calibration
from cattree.scoring.spread import Spread

_MANY_GROUPS = 100
_FEWEST_AT_A_LIMIT, _SHARE_AT_A_LIMIT = 3, 0.01


def calibrate(
    problem: Problem, examples: Examples, held_out: HeldOut | None, schema: Schema
) -> Calibration:
    """`examples` are all the training rows. `schema` has those of the features that are kept."""
    least, greatest = float(examples.y.min()), float(examples.y.max())
    if held_out is None:
        nothing = np.empty(0)
        return Calibration(Spread(0.0, 1.0, []), nothing, nothing, nothing, least, greatest, False)
    random, n_rows = problem.random("intervals"), len(held_out.answers)
    chosen = random.choice(n_rows, min(n_rows, MOST_ROWS), replace=False)
    chosen = chosen[np.argsort(held_out.answers[chosen, 0], kind="stable")]
    rows, predictions = held_out.examples.take(chosen), held_out.answers[chosen, 0]

    by_group, by_time = _folds_by_group(rows, random), _folds_by_time(rows)
    at_random = random.permutation(len(chosen)) % N_FOLDS
    folds = next(each for each in (by_group, by_time, at_random) if each is not None)
    errors, candidates = rows.y - predictions, _candidates(problem, rows, schema)
    spread, spreads = fit_spread(predictions, errors, folds, candidates, grows=least >= 0)
    errors /= spreads
    # The next period is one more stretch of time, while new groups even each other out.
    errors *= (1 + _variation(errors, by_time) + _variation(errors, by_group) / N_FOLDS**0.5) ** 2
    for limit, error in ((least, -np.inf), (greatest, np.inf)):
        is_there = rows.y == limit
        if least < greatest and is_there.sum() >= max(
            _FEWEST_AT_A_LIMIT, _SHARE_AT_A_LIMIT * len(errors)
        ):
            errors[is_there] = error
    has_few_groups = rows.groups is not None and len(np.unique(rows.groups)) < _MANY_GROUPS
    clustered = rows.times is not None or has_few_groups
    return Calibration(spread, predictions, errors, rows.weights, least, greatest, clustered)


def _folds_by_group(rows: Examples, random: np.random.Generator) -> Array | None:
    if rows.groups is None:
        return None
    found, positions = np.unique(rows.groups, return_inverse=True)
    return np.asarray(random.permutation(len(found))[positions] % N_FOLDS)


def _folds_by_time(rows: Examples) -> Array | None:
    if rows.times is None:
        return None
    return np.asarray(np.sort(rows.times).searchsorted(rows.times) * N_FOLDS // len(rows.times))


def _candidates(problem: Problem, rows: Examples, schema: Schema) -> Iterator[Candidate]:
    """Text scores are left out, as each fit has its own."""
    positions = {feature.name: at for at, feature in enumerate(problem.columns[: len(rows.codes)])}
    for at, feature in enumerate(schema.features):
        if feature.name in positions:
            of_values = of_categories if feature.is_categorical else of_numbers
            yield of_values(at, rows.codes[positions[feature.name]])


def _variation(errors: Array, folds: Array | None) -> float:
    """The folds' relative standard deviation in the root of an error's size, beyond chance."""
    if folds is None or not errors.any() or folds.min() == folds.max():
        return 0.0
    roots, counts = np.sqrt(np.abs(errors)), np.bincount(folds)
    means = np.bincount(folds, roots)[counts > 0] / counts[counts > 0]
    by_chance = roots.var() * np.mean(1 / counts[counts > 0])
    return float(np.sqrt(max(means.var(ddof=1) - by_chance, 0)) / roots.mean())
