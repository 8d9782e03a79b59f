"""Fitting a score to each column of text, tags or untidy categories.

Trees must not see a score that knows the row's own label. So a training row's score comes from a
fit on other folds, and the model keeps one more fit, on all the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from cattree.data.cells import Distinct
from cattree.data.reading import Examples, TrainingSet
from cattree.data.values import key_of
from cattree.learning.folds import FoldRows, cross_fitting, rows_of
from cattree.learning.problem import Problem, commonest_classes
from cattree.params import DerivedKind
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.text.matrix import N_FITS, TermMatrix
from cattree.text.ridge import Ridge
from cattree.text.score import TextScore, content_of
from cattree.text.terms import is_tags

_ALL_ROWS = N_FITS - 1  # the fit that the model keeps. Those before it are the folds'.
_FIRST_PENALTY = 2.5
_LEAST_PENALTY = 0.1
_PENALTY_OF_NOISE = 4  # the best penalty is near this times the unexplained share of the variance
_SIGNIFICANCE = 2.0  # standard errors
_FEWEST_TEXTS = 8  # different ones
_FEWEST_SETS = 64  # of tags. Trees tell fewer apart by their single tags.
_MOST_CLASSES = 32
_MOST_TERMS = 2**17  # words and pairs of a column, and half as many n-grams
_MOST_WEIGHTS = 2**20  # so each class has fewer, if there are many

Sources = tuple[int, ...]
Penalties = Mapping[tuple[Sources, int], float]
"""By columns and output, for the scores that are worth having."""


class FittedScores(NamedTuple):
    features: list[TextScore]
    penalties: Penalties
    out_of_fold: list[Array]  # each feature's values for the fitted rows
    stored: list[Array]  # and for all the rows of the training set, as prediction gives them
    fitted_rows: Array | None = None  # their positions in the training set

    def left_out(self, rows: Array) -> list[Array]:
        """Values of these fitted rows of the training set, distributed as new rows' will be.

        A text that no other row has stands for a new one, so its value is out of fold. A text that
        repeats will come again, and then get exactly its stored value.
        """
        if self.fitted_rows is None:
            return []
        positions = np.argsort(self.fitted_rows)[rows]
        return [
            np.where(_repeats(stored, rows), stored[rows], out_of_fold[positions])
            for stored, out_of_fold in zip(self.stored, self.out_of_fold, strict=True)
        ]

    def as_predicted(self, examples: Examples) -> Examples:
        """Any rows of the training set, with the scores that prediction would give them."""
        return with_features(examples, [values[examples.rows] for values in self.stored])


def _repeats(values: Array, rows: Array) -> Array:
    """Whether another row has each of these rows' values."""
    ordered, own = np.sort(values), values[rows]
    return np.asarray(ordered.searchsorted(own, "right") - ordered.searchsorted(own) > 1)


class _ColumnFit(NamedTuple):
    feature: TextScore
    penalty: float
    out_of_fold: Array
    stored: Array


class TextScorer:
    """Holds the terms of a training set's texts, for fits on any of its rows."""

    def __init__(self, problem: Problem, table: TrainingSet) -> None:
        self._problem, self._table = problem, table
        most_terms = min(_MOST_TERMS, _MOST_WEIGHTS // min(problem.outputs, _MOST_CLASSES))
        # Several texts also get one score together, as trees are poor at adding scores up.
        texts = tuple(at for at in table.texts if table.schema.columns[at].type == "text")
        self._contents = {
            sources: content_of([table.texts[at] for at in sources])
            for sources in [*((at,) for at in table.texts), texts]
            if sources
        }
        self._matrices = {
            sources: _matrix(content, most_terms)
            for sources, content in self._contents.items()
            if len(content.values) >= (_FEWEST_SETS if is_tags(content.values) else _FEWEST_TEXTS)
        }

    def fit(self, examples: Examples, penalties: Penalties | None) -> FittedScores:
        """Without `penalties`, the rows also choose them, and which scores to keep."""
        problem = self._problem
        if penalties is not None:
            wanted = list(penalties)
        else:
            outputs = [int(problem.n_classes == 2)]
            if problem.outputs > 1:
                outputs = sorted(commonest_classes(examples)[:_MOST_CLASSES].tolist())
            wanted = [(sources, output) for sources in self._matrices for output in outputs]
        if not wanted:
            return FittedScores([], {}, [], [])
        folds = cross_fitting(problem, examples, _ALL_ROWS)

        def fit_one(key: tuple[Sources, int]) -> _ColumnFit | None:
            penalty = penalties[key] if penalties else None
            return self._fit_one(
                examples, folds, *key, penalty, max(problem.threads // len(wanted), 1)
            )

        fits = zip(wanted, map_in_threads(fit_one, wanted, problem.threads), strict=True)
        kept = {key: fit for key, fit in fits if fit is not None}
        return FittedScores(
            [fit.feature for fit in kept.values()],
            {key: fit.penalty for key, fit in kept.items()},
            [fit.out_of_fold for fit in kept.values()],
            [fit.stored for fit in kept.values()],
            examples.rows,
        )

    def _fit_one(
        self,
        examples: Examples,
        folds: list[FoldRows],
        sources: Sources,
        output: int,
        penalty: float | None,
        threads: int,
    ) -> _ColumnFit | None:
        problem, content, matrix = self._problem, self._contents[sources], self._matrices[sources]
        columns = [self._table.schema.columns[at] for at in sources]
        kind = cast(DerivedKind, columns[0].type)
        weights = problem.weights(examples)
        if problem.n_classes:
            y = 1.0 * (examples.y == output)
        else:
            y = _rescaled(problem.loss.working_target(examples.y, weights))
        rows = _Rows(content.index[examples.rows], y, weights / weights.mean())
        ridge = _ridge(matrix, rows, folds, threads)
        if penalty is None and kind == "categorical":
            # Its encoding knows each category already, so its words must help with unseen ones.
            by_category = [rows_of(rows.texts % _ALL_ROWS == fold) for fold in range(_ALL_ROWS)]
            penalty = _best_penalty(_ridge(matrix, rows, by_category, threads), rows, by_category)
        elif penalty is None:
            penalty = _best_penalty(ridge, rows, folds)
        if penalty is None:
            return None
        scores = ridge.solve(penalty)
        term_weights, intercept = ridge.linear_model(_ALL_ROWS)
        names = " and ".join(column.name for column in columns)
        name = f"{'tag' if kind == 'tags' else 'word'} score of {names}"
        if classes := self._table.target.classes:
            name += f" for class {key_of(classes[output])}"
        has_weight = matrix.variances > 0
        feature = TextScore(
            name,
            sources,
            kind,
            output,
            intercept,
            matrix.hashes[has_weight],
            term_weights[has_weight],
        )
        stored = content.spread(matrix.exact_times(term_weights) + intercept)
        return _ColumnFit(feature, penalty, _out_of_fold(scores, rows, folds), stored)


def with_features(examples: Examples, values: Sequence[Array]) -> Examples:
    return replace(examples, codes=examples.codes.extended(values)) if values else examples


class _Rows(NamedTuple):
    texts: Array  # int64 [rows]: which of the different texts each has, or -1
    y: Array
    weights: Array


def _matrix(content: Distinct, most_terms: int) -> TermMatrix:
    """A tag counts by its rows. A word counts by its texts, as one that repeats is a category."""
    values, index = content.values, content.index
    frequency = np.bincount(index[index >= 0], minlength=len(values))
    return TermMatrix(
        values, frequency if is_tags(values) else np.minimum(frequency, 1), most_terms
    )


def _rescaled(y: Array) -> Array:
    """To a spread near 1, which float32 weights can hold. A power of two loses no digits."""
    return np.asarray(np.ldexp(y, -np.frexp(y.std())[1]))


def _ridge(matrix: TermMatrix, rows: _Rows, folds: list[FoldRows], threads: int) -> Ridge:
    weights, sums = np.zeros((2, N_FITS, len(matrix.scales)))
    fitted = dict(enumerate(fold.train for fold in folds)) | {_ALL_ROWS: np.arange(len(rows.y))}
    for fit, own in fitted.items():
        own = own[rows.texts[own] >= 0]
        weights[fit] = np.bincount(rows.texts[own], rows.weights[own], weights.shape[1])
        sums[fit] = np.bincount(rows.texts[own], (rows.weights * rows.y)[own], weights.shape[1])
    return Ridge(matrix, weights, sums, threads)


def _out_of_fold(scores: Array, rows: _Rows, folds: list[FoldRows]) -> Array:
    """The earliest rows are in no fold's test, and get the mean score, which is 0."""
    values = np.zeros(len(rows.y))
    for fit, fold in enumerate(folds):
        values[fold.test] = scores[fit, rows.texts[fold.test]]
    return np.where(rows.texts >= 0, values, np.nan)


def _best_penalty(ridge: Ridge, rows: _Rows, folds: list[FoldRows]) -> float | None:
    """By the scores' correlation with the target, or None if that could well be chance."""
    present = rows.texts >= 0
    if not present.any():
        return None
    texts, y, weights = (each[present] for each in rows)
    y = y - np.average(y, weights=weights)
    chosen, least_left, is_significant, penalty = None, np.inf, False, _FIRST_PENALTY
    while chosen is None or penalty < chosen / 2:
        scores = _out_of_fold(ridge.solve(penalty, roughly=chosen is None), rows, folds)[present]
        by_text = np.bincount(texts, weights * scores * y)
        covariance, variances = max(by_text.sum(), 0), (weights @ scores**2) * (weights @ y**2)
        left = 1 - covariance**2 / variances if variances else 1.0
        if left >= least_left:
            break
        chosen, least_left = penalty, left
        is_significant = covariance > _SIGNIFICANCE * np.linalg.norm(by_text)
        penalty = max(_PENALTY_OF_NOISE * float(left), _LEAST_PENALTY)
    return chosen if is_significant else None
