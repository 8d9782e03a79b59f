"""Setting rows aside to prune, stop or score a fit."""

from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.learning.problem import Problem
from cattree.runtime.jit import Array

_FOLDS = 5


class Split(NamedTuple):
    fitted: Examples
    aside: Examples


def take(examples: Examples, rows: Array) -> Examples:
    return Examples(examples.codes.take(rows, axis=1), examples.y[rows], examples.weights[rows])


def set_aside(problem: Problem, examples: Examples, purpose: str) -> Split:
    """A stratified `validation_fraction` of at least two rows, or without shuffling the last."""
    n_rows = len(examples.y)
    n_aside = min(max(round(n_rows * problem.validation_fraction), 1), n_rows - 1)
    if not problem.params.encoding.shuffle:
        return _split(problem, examples, np.arange(n_rows) >= n_rows - n_aside)
    spaced = ((np.arange(n_aside) + 0.5) * n_rows / n_aside).astype(np.int64)
    is_aside = np.zeros(n_rows, bool)
    is_aside[_stratified_order(problem, examples, purpose)[spaced]] = True
    return _split(problem, examples, is_aside)


def fold(problem: Problem, examples: Examples, index: int) -> Split:
    """One of five folds. From the sixth on, the rows are dealt anew."""
    n_rows = len(examples.y)
    if not problem.params.encoding.shuffle:
        # Rows in time order are only ever predicted from earlier ones.
        start, stop = (n_rows * (2 * _FOLDS - index - step) // (2 * _FOLDS) for step in (1, 0))
        return _split(problem, take(examples, np.arange(stop)), np.arange(stop) >= start)
    deal, position = divmod(index, _FOLDS)
    is_aside = np.zeros(n_rows, bool)
    is_aside[_stratified_order(problem, examples, f"folds {deal}")[position::_FOLDS]] = True
    return _split(problem, examples, is_aside)


def count_folds(problem: Problem, n_rows: int, rows_wanted: int) -> int:
    """Enough folds to score about `rows_wanted` rows, within two deals. 0 on a tiny table."""
    if n_rows < 2 * _FOLDS:
        return 0
    most = 2 * _FOLDS if problem.params.encoding.shuffle else _FOLDS
    return min(-(-rows_wanted * _FOLDS // n_rows), most)


def _stratified_order(problem: Problem, examples: Examples, purpose: str) -> Array:
    order = problem.random(purpose).permutation(len(examples.y))
    if not problem.n_classes:
        return order
    return order[np.argsort(examples.y[order].astype(np.uint16), kind="stable")]


def _split(problem: Problem, examples: Examples, is_aside: Array) -> Split:
    fitted, aside = (take(examples, np.flatnonzero(rows)) for rows in (~is_aside, is_aside))
    # A category that only the rows aside have must look unseen, as it would on new rows.
    for column, seen, codes in zip(problem.columns, fitted.codes, aside.codes, strict=True):
        if n_categories := len(column.categories):
            is_new = np.ones(n_categories + 1, bool)
            is_new[np.fmin(seen, n_categories).astype(np.int64)] = False
            codes[is_new[np.fmin(codes, n_categories).astype(np.int64)]] += n_categories
    return Split(fitted, aside)
