"""Dividing rows into those that a fit learns from and those that prune, stop, tune or score it.

Every division is made here. With times, the test rows are later than all the training rows. With
groups, no group is on both sides. Otherwise the division is random, and stratified by class.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cattree.data.reading import Examples
from cattree.errors import InputError
from cattree.learning.problem import Problem
from cattree.runtime.jit import Array

_FOLDS = 5
_FORWARD_SHARE = 0.1  # of the rows, in each fold by time
_FEWEST_HELD_OUT = 10  # rows, or groups
_ROWS_TO_DECIDE = 2000
_GROUPS_TO_DECIDE = 100
_MOST_TEST_ROWS = 100_000  # so the largest tables get one fold


class FoldRows(NamedTuple):
    """Ascending row numbers. With times, some rows may be on neither side."""

    train: Array
    test: Array


class Fold(NamedTuple):
    train: Examples
    test: Examples

    @classmethod
    def of(cls, problem: Problem, examples: Examples, rows: FoldRows) -> Self:
        train, test = examples.take(rows.train), examples.take(rows.test)
        # A category that only the test rows have must look unseen, as it would on new rows.
        codes = test.codes
        for at, column in enumerate(problem.columns):
            if n_categories := len(column.categories):
                is_new = np.ones(n_categories + 1, bool)
                for seen in train.codes.blocks(at):
                    is_new[np.fmin(seen, n_categories).astype(np.int64)] = False
                if is_new[:-1].any():
                    values = codes[at]
                    shifts = n_categories * is_new[np.fmin(values, n_categories).astype(np.int64)]
                    codes = codes.replaced(at, values + shifts)
        return cls(train, replace(test, codes=codes))


def holdout(problem: Problem, examples: Examples, purpose: str) -> FoldRows:
    """About `validation_fraction` of the rows to test on, of at least two."""
    n_rows, fraction = len(examples.y), problem.validation_fraction
    n_test = min(max(round(n_rows * fraction), 1), n_rows - 1)
    if examples.times is not None:
        rows = _forward(problem, examples, n_test, n_rows, purpose)
    elif examples.groups is not None:
        rows = rows_of(_whole_groups(problem, examples.groups, n_test, purpose))
    else:
        spaced = ((np.arange(n_test) + 0.5) * n_rows / n_test).astype(np.int64)
        rows = rows_of(_flags(n_rows, _stratified_order(problem, examples, purpose)[spaced]))
    if not _is_usable(rows):
        raise InputError(
            "invalid_data",
            "There are too few times or groups to test on later rows of other groups. Send rows "
            "of more of them, or leave out time or group.",
        )
    return rows


def held_out_folds(problem: Problem, examples: Examples) -> list[FoldRows]:
    """The rows that measure a model: none of a tiny table, and all in turn if groups are few."""
    fraction, n_rows = problem.validation_fraction, len(examples.y)
    if n_rows * min(fraction, 1 - fraction) < _FEWEST_HELD_OUT:
        return []
    folds, groups = [holdout(problem, examples, "held out")], examples.groups
    is_free = problem.params.validation_fraction is None and examples.times is None
    if is_free and groups is not None and len(np.unique(groups[folds[0].test])) < _FEWEST_HELD_OUT:
        numbers = fold_numbers(problem, examples, _FOLDS, "held out")
        folds = _without_lopsided([rows_of(numbers == fold) for fold in np.unique(numbers)])
    return folds if sum(len(rows.test) for rows in folds) >= _FEWEST_HELD_OUT else []


def cross_fitting(problem: Problem, examples: Examples, most: int) -> list[FoldRows]:
    """Folds that test each row once. By time, the earliest rows are in no test."""
    times, groups, n_rows = examples.times, examples.groups, len(examples.y)
    if times is None:
        # Not stratified, or a row's label would choose its fold.
        numbers = fold_numbers(replace(problem, n_classes=0), examples, most, "cross-fitting")
        return [rows_of(numbers == fold) for fold in range(most)]
    n_cuts = most if groups is None else most // 2
    cuts = np.searchsorted(times, times[n_rows * np.arange(1, n_cuts + 1) // (n_cuts + 1)])
    folds = [FoldRows(np.arange(a), np.arange(a, b)) for a, b in pairwise([*cuts, n_rows])]
    if groups is None:
        return folds
    half = fold_numbers(problem, examples, 2, "cross-fitting")
    return [
        FoldRows(train[half[train] != tested], test[half[test] == tested])
        for train, test in folds
        for tested in range(2)
    ]


def cross_validation(problem: Problem, examples: Examples, rows_wanted: int) -> list[FoldRows]:
    """Enough folds to test on about `rows_wanted` rows: at most ten, and none of a tiny table."""
    n_rows = len(examples.y)
    if n_rows < 2 * _FOLDS:
        return []
    if examples.times is not None:
        size = int(n_rows * _FORWARD_SHARE)
        stops = n_rows - size * np.arange(min(-(-rows_wanted // size), _FOLDS))
        folds = [_forward(problem, examples, size, stop, f"fold {stop}") for stop in stops.tolist()]
        # Where many rows share a time, several folds come out the same.
        folds = list({fold.test.tobytes(): fold for fold in folds}.values())
    else:
        count = min(-(-rows_wanted * _FOLDS // n_rows), 2 * _FOLDS)
        rounds = range(-(-count // _FOLDS))
        numbers = [fold_numbers(problem, examples, _FOLDS, f"folds {each}") for each in rounds]
        folds = [rows_of(numbers[at // _FOLDS] == at % _FOLDS) for at in range(count)]
    return _without_lopsided(list(filter(_is_usable, folds)))


def folds_to_decide_on(problem: Problem, examples: Examples) -> list[FoldRows]:
    """Several folds where one set of test rows would be too few to decide, and else none.

    One stretch of time may be an odd one however long it is.
    """
    n_rows, fraction, groups = len(examples.y), problem.validation_fraction, examples.groups
    has_few_groups = groups is not None and len(np.unique(groups)) * fraction < _GROUPS_TO_DECIDE
    if examples.times is not None or has_few_groups:
        return cross_validation(problem, examples, min(n_rows, _MOST_TEST_ROWS))
    if n_rows >= _FOLDS * _ROWS_TO_DECIDE:
        return []
    return cross_validation(problem, examples, min(n_rows, _ROWS_TO_DECIDE))


def fold_numbers(problem: Problem, examples: Examples, n_folds: int, purpose: str) -> Array:
    """Each row's fold, at random and with groups whole. It takes no account of time."""
    if examples.groups is None:
        numbers = np.empty(len(examples.y), np.int64)
        numbers[_stratified_order(problem, examples, purpose)] = np.arange(len(numbers)) % n_folds
        return numbers
    sizes = np.bincount(examples.groups)
    shuffled = problem.random(purpose).permutation(len(sizes))
    # Groups of like size take the folds in turn, so that the folds are of like size too.
    order = shuffled[np.argsort(-np.frexp(sizes[shuffled])[1], kind="stable")]
    return np.asarray(np.argsort(order)[examples.groups] % n_folds)


def _forward(
    problem: Problem, examples: Examples, n_test: int, stop: int, purpose: str
) -> FoldRows:
    """Test on about the last `n_test` of the first `stop` rows, which are in time order."""
    times, groups = examples.times, examples.groups
    assert times is not None
    # With groups only some of the late rows are tested, since the others' groups must train.
    n_late = n_test if groups is None else min(2 * n_test, stop // 2)
    stop = int(np.searchsorted(times, times[stop - 1], "right"))
    changes = np.flatnonzero(np.diff(times[:stop])) + 1
    # A last time of very few rows is not tested alone, unless training would keep only one time.
    if len(changes) > 2 and stop - changes[-1] < min(n_late, _FEWEST_HELD_OUT):
        changes = changes[:-1]
    start = changes[np.abs(changes - (stop - n_late)).argmin()] if len(changes) else 0
    train, test = np.arange(start), np.arange(start, stop)
    if groups is None or not start:
        return FoldRows(train, test)
    # Groups that have no earlier rows are tested first, as they take nothing from training.
    is_tested = ~np.isin(groups[test], groups[train])
    if (n_lacking := n_test - is_tested.sum()) > n_test / 2:
        is_tested[~is_tested] = _whole_groups(problem, groups[test][~is_tested], n_lacking, purpose)
    return FoldRows(train[~np.isin(groups[train], groups[test][is_tested])], test[is_tested])


def _whole_groups(problem: Problem, groups: Array, n_rows: int, purpose: str) -> Array:
    """Flags about `n_rows` rows, of random groups, but not all the groups if there are several."""
    sizes = np.bincount(groups)
    order = problem.random(purpose).permutation(np.flatnonzero(sizes))
    # Beside one very large group, the small ones would otherwise all be tested.
    most = min(int(len(order) * (1 + n_rows / max(len(groups), 1)) / 2), len(order) - 1)
    order = order[np.argsort(sizes[order] > 2 * n_rows, kind="stable")][: max(most, 1)]
    count = np.abs(np.cumsum(sizes[order]) - n_rows).argmin() + 1 if len(order) else 0
    return np.asarray(_flags(len(sizes), order[:count])[groups])


def _stratified_order(problem: Problem, examples: Examples, purpose: str) -> Array:
    order = problem.random(purpose).permutation(np.arange(len(examples.y), dtype=np.uint32))
    if not problem.n_classes:
        return order
    return order[np.argsort(examples.y.astype(np.uint16)[order], kind="stable")]


def _flags(size: int, positions: Array) -> Array:
    flags = np.zeros(size, bool)
    flags[positions] = True
    return flags


def rows_of(is_test: Array) -> FoldRows:
    return FoldRows(*(np.flatnonzero(flags).astype(np.uint32) for flags in (~is_test, is_test)))


def _without_lopsided(folds: list[FoldRows]) -> list[FoldRows]:
    """A fold that tests most rows, as of one huge group, fits badly yet outweighs the others."""
    return [rows for rows in folds if len(rows.test) <= 2 * len(rows.train)] or folds


def _is_usable(rows: FoldRows) -> bool:
    return len(rows.train) > 0 and len(rows.test) > 0
