"""How the values of the most important columns move the answer: their partial dependence.

A few rows are predicted again with each of a column's values in place of their own. The values come
from a sample of the training rows, and bring with them the features that are derived from them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cattree.data.column import Reading
from cattree.explain.effect_subjects import Subject, subjects_of
from cattree.explain.effect_words import word_steps
from cattree.learning.sample import TrainingRows, sample_rows
from cattree.results import Effect
from cattree.runtime.jit import Array
from cattree.storage.trained import Trained
from cattree.text.score import TextScore


class _Effort(NamedTuple):
    """It follows the work of the fit, and so stays a small part of it."""

    columns: int
    sample_rows: int
    curve_points: int
    fewest_rows: int  # that are predicted again
    table_rows: int  # for each of those, past the fewest


# Holding rows out takes several fits. One fit alone may be over in a few milliseconds.
_MEASURED, _UNMEASURED = _Effort(6, 512, 16, 64, 128), _Effort(4, 256, 12, 24, 2048)
_FEWEST_ROWS, _MOST_ROWS = 16, 256
_MOST_CELLS = 2**19  # of one effect's codes and answers
_MOST_WHOLE = 24  # A curve of up to so many values has them all.
_TAIL = 100  # A curve leaves out one part in so many at each end.
_MOST_BARS = 10
_MOST_CLASSES = 3


class _Sample(NamedTuple):
    codes: Array  # float64 [features of the model, rows]
    weights: Array
    rows: Array | None  # as in `Examples`


def effects_of(
    trained: Trained,
    importances: Mapping[str, float],
    training: TrainingRows,
    held_out: TrainingRows | None,
    texts: Mapping[int, Reading],
    random: np.random.Generator,
) -> list[Effect]:
    """`texts` are those of the whole training set."""
    if not any(importances.values()):
        return []
    effort = _MEASURED if held_out else _UNMEASURED
    sample = _sample(trained, training, effort.sample_rows, random)
    pool = _sample(trained, held_out, effort.sample_rows, random) if held_out else sample
    width = trained.predictor.encoders.n_features + len(trained.predictor.base)
    n_rows = max(len(training.examples.y) // effort.table_rows, effort.fewest_rows)
    n_rows = min(n_rows, _MOST_ROWS, max(_MOST_CELLS // (_MOST_WHOLE * width), _FEWEST_ROWS))
    trial, effects = _Trial(trained, pool, n_rows), []
    for subject in subjects_of(trained, list(importances.values()), effort.columns, sample.codes):
        if subject.kind == "words":
            values, changes = _of_words(trial, subject, sample, texts[subject.column])
        else:
            values, changes = _of_values(trial, subject, sample, effort.curve_points)
        if values:
            effects.append(_effect(trial, subject, values, changes))
    return effects


def _sample(
    trained: Trained, source: TrainingRows, size: int, random: np.random.Generator
) -> _Sample:
    examples = source.examples
    taken = sample_rows(len(examples.y), size, random)
    rows = None if examples.rows is None else examples.rows[taken]
    return _Sample(source.codes_at(taken, trained.schema), examples.weights[taken], rows)


class _Trial:
    """A few rows that stand for a sample: at even steps of its weight, by their answers."""

    def __init__(self, trained: Trained, pool: _Sample, n_rows: int) -> None:
        self.trained, positive = trained, trained.target.positive
        is_one = trained.target.classes is None or positive is not None
        self._outputs = slice(positive or 0, (positive or 0) + 1) if is_one else slice(None)
        answers = self._answers(pool.codes)
        if len(answers) <= n_rows:
            taken, self._shares = np.arange(len(answers)), pool.weights / pool.weights.sum()
        else:
            ranks = answers[:, 0] if is_one else answers.argmax(axis=1) + answers.max(axis=1) / 2
            order = ranks.argsort(kind="stable")
            totals = pool.weights[order].cumsum()
            taken = order[totals.searchsorted(np.arange(0.5, n_rows) * (totals[-1] / n_rows))]
            self._shares = np.full(n_rows, 1 / n_rows)
        self._codes, self._own, self.n_rows = pool.codes[:, taken], answers[taken], len(taken)

    def changes(self, features: Sequence[int], values: Array) -> Array:
        """The mean change [points, outputs] when the features have `values` [features, points]."""
        n_points = values.shape[1]
        # A row's copies are adjacent, so that they take much the same way down a tree.
        codes = self._codes.repeat(n_points, axis=1)
        for feature, own in zip(features, values, strict=True):
            codes[feature].reshape(-1, n_points)[:] = own
        changes = self._answers(codes).reshape(self.n_rows, n_points, -1) - self._own[:, None]
        return np.asarray(np.einsum("r,rpo->po", self._shares, changes))

    def _answers(self, codes: Array) -> Array:
        return self.trained.predictor.predict(codes, "SkipTest", 1)[:, self._outputs]


def _of_values(
    trial: _Trial, subject: Subject, sample: _Sample, n_points: int
) -> tuple[list[Any], Array]:
    feature = trial.trained.schema.features[subject.features[0]]
    codes = sample.codes[subject.features[0]]
    ordered = np.sort(codes + 0.0)  # without -0.0, which sorts as the processor pleases
    n_present = int(ordered.searchsorted(np.nan))
    is_first = np.ones(n_present, bool)
    is_first[1:] = ordered[1:n_present] != ordered[:n_present][:-1]
    starts = is_first.nonzero()[0]
    if subject.kind == "categorical":
        starts = starts[: len(feature.categories)]  # A text may have none.
        if len(starts) > _MOST_BARS:
            counts = ordered.searchsorted(ordered[starts], "right") - starts
            starts = np.sort(starts[(-counts).argsort(kind="stable")[:_MOST_BARS]])
        values: list[Any] = [feature.categories[int(code)] for code in ordered[starts].tolist()]
    else:
        if len(starts) > _MOST_WHOLE:
            # Even steps among the different values, so that a common one takes only one point.
            tail = n_present // _TAIL
            low, high = (starts.searchsorted((tail, n_present - 1 - tail), "right") - 1).tolist()
            steps = (low + (high - low) * n // (n_points - 1) for n in range(n_points))
            starts = starts[sorted(set(steps))]
        values = ordered[starts].tolist()
    if n_present < len(codes):
        starts, values = np.append(starts, n_present), [*values, None]
    if len(subject.features) == 1:
        return values, trial.changes(subject.features, ordered[None, starts])
    donors = codes.argsort(kind="stable")[starts]  # the same rows on every processor
    return values, trial.changes(subject.features, sample.codes[np.ix_(subject.features, donors)])


def _of_words(
    trial: _Trial, subject: Subject, sample: _Sample, reading: Reading
) -> tuple[list[Any], Array]:
    """A word's step in each feature, times the answer's slope from its low to its high values."""
    assert reading.content is not None
    features = [trial.trained.schema.features[at] for at in subject.features]
    present = np.unique(reading.content.index[sample.rows]).tolist()
    words, steps = word_steps(features, [reading.content.values[at] for at in present if at >= 0])
    slopes = []
    for at, feature in zip(subject.features, features, strict=True):
        ends = np.array([0.0, 1.0])
        ordered = np.sort(sample.codes[at][~np.isnan(sample.codes[at])])
        if isinstance(feature, TextScore) and len(ordered):
            ends = ordered[[len(ordered) // _TAIL, -1 - len(ordered) // _TAIL]]
        low, high = trial.changes([at], ends[None])
        slopes.append((high - low) / (ends[1] - ends[0] or 1.0))
    changes = np.einsum("wf,fo->wo", steps, slopes)
    sizes = np.abs(changes).max(axis=1)
    kept = (-sizes).argsort(kind="stable")[: min(_MOST_BARS, np.count_nonzero(sizes))]
    return [words[at] for at in kept], changes[kept]


def _effect(trial: _Trial, subject: Subject, values: list[Any], changes: Array) -> Effect:
    """Of many classes, it keeps those that move most."""
    schema, target, classes = trial.trained.schema, trial.trained.target, None
    if target.classes and target.positive is not None:
        classes = [target.classes[target.positive]]
    elif target.classes:
        moved = np.sort((-np.abs(changes).max(axis=0)).argsort(kind="stable")[:_MOST_CLASSES])
        classes, changes = [target.classes[at] for at in moved], changes[:, moved]
    named = subject.column if subject.kind == "words" else subject.features[0]
    return {
        "column": schema.columns[subject.column].name,
        "feature": schema.features[named].name,
        "kind": subject.kind,
        "values": values,
        "classes": classes,
        "changes": changes.T.tolist(),
        "rows": trial.n_rows,
    }
