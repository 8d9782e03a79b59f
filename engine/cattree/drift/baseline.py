"""From the counts of new rows to a verdict on each column, and on the answers."""

from typing import NamedTuple

import numpy as np

from cattree.drift.labels import Labels, answer_labels, feature_labels
from cattree.drift.sentences import what_changed
from cattree.drift.statistics import p_value, stability_terms
from cattree.errors import InputError
from cattree.explain.contributions import sources_of
from cattree.results import ColumnDrift, Drift, ThenAndNow
from cattree.runtime.jit import Array
from cattree.scoring.profile import MISSING, UNSEEN, WIDTH
from cattree.storage.trained import Trained

FEWEST_ROWS = 50
LARGE_SCORE = 0.2
FALSE_ALARMS = 0.01  # the most that chance may cause, in all of a report


class Bins(NamedTuple):
    """A histogram to draw, with the shares of the rows. Empty bins are left out."""

    of: str
    labels: list[str]
    then: list[float]
    now: list[float]


class _Reference(NamedTuple):
    at: int  # among the profile's histograms
    labels: Labels
    shares: Array
    size: float
    design_effect: float


class _Comparison(NamedTuple):
    reference: _Reference
    now: Array  # the shares
    terms: Array
    score: float
    drifted: bool


class Baseline:
    """A model's profile, in words. It holds nothing else of the model, so it is cheap to keep."""

    def __init__(self, trained: Trained) -> None:
        if (profile := trained.profile) is None:
            raise InputError(
                "no_profile",
                "Release 0.1.0 trained this model, and kept no profile of its rows to measure "
                "drift against. Train it again.",
            )
        self.size, self._target = profile.size, trained.target.name
        columns = trained.schema.columns
        self._columns: dict[str, list[_Reference]] = {column.name: [] for column in columns}
        self._answers: list[_Reference] = []
        for at, histogram in enumerate(profile.histograms):
            if at < len(profile.features):
                own = self._columns[columns[sources_of(trained, histogram.source)[0]].name]
                labels = feature_labels(trained, histogram)
            else:
                own, labels = self._answers, answer_labels(trained, histogram)
            shares = np.array(histogram.shares)
            own.append(_Reference(at, labels, shares, histogram.size, histogram.design_effect))
        self._level = FALSE_ALARMS / (len(profile.features) + 1)  # Bonferroni's correction

    def no_counts(self) -> Array:
        return np.zeros(self.size, np.int64)

    def report(self, counts: Array) -> Drift:
        n_rows, columns = int(counts[0]), []
        for name, own in self._columns.items():
            compared = [self._compare(each, counts) for each in own]
            columns.append(_entry(name, max(compared, key=_severity), compared[0], n_rows))
        columns.sort(key=lambda entry: (not entry["drifted"], -(entry["score"] or 0)))
        nearest = self._nearest(counts)
        return Drift(n_rows, columns, _entry(self._target, nearest, nearest, n_rows), [])

    def bins(self, counts: Array) -> tuple[dict[str, Bins], Bins]:
        """The histograms that `report` speaks of: each column's by its name, and the answers'."""
        columns = {name: _drawn(self._worst(own, counts)) for name, own in self._columns.items()}
        return columns, _drawn(self._nearest(counts))

    def _worst(self, references: list[_Reference], counts: Array) -> _Comparison:
        return max((self._compare(each, counts) for each in references), key=_severity)

    def _nearest(self, counts: Array) -> _Comparison:
        """The answers must differ from both of their histograms, as neither is without fault.

        The held-out answers are those of an earlier fit, whose leaves may differ, and the final
        model is too sure of its own rows.
        """
        return min((self._compare(each, counts) for each in self._answers), key=_severity)

    def _compare(self, reference: _Reference, counts: Array) -> _Comparison:
        n_rows = int(counts[0])
        now = counts[1 + reference.at * WIDTH :][:WIDTH] / max(n_rows, 1)
        if not n_rows:
            return _Comparison(reference, now, now, 0.0, False)
        terms = stability_terms(reference.shares, now, min(n_rows, reference.size))
        score, n_independent = float(terms.sum()), max(n_rows / reference.design_effect, 1)
        drifted = (
            score >= LARGE_SCORE
            and p_value(reference.shares, reference.size, now, n_independent) < self._level
        )
        return _Comparison(reference, now, terms, score, drifted)


def _severity(comparison: _Comparison) -> tuple[bool, float]:
    return comparison.drifted, comparison.score


def _entry(name: str, worst: _Comparison, first: _Comparison, n_rows: int) -> ColumnDrift:
    """`first` is of the column's own codes if they are categories."""

    def shares_in(at: int) -> ThenAndNow:
        now = float(first.now[at]) if n_rows else None
        return {"then": float(first.reference.shares[at]), "now": now}

    return {
        "name": name,
        "score": worst.score if n_rows else None,
        "drifted": worst.drifted if n_rows >= FEWEST_ROWS else None,
        "missing": shares_in(MISSING),
        "unseen": shares_in(UNSEEN) if first.reference.labels.has_unseen else None,
        "message": _message(worst, n_rows),
    }


def _message(comparison: _Comparison, n_rows: int) -> str:
    reference, now, terms, score, drifted = comparison
    if n_rows < FEWEST_ROWS:
        return f"A verdict needs {FEWEST_ROWS} rows, and there are too few: {n_rows}."
    if drifted:
        return what_changed(reference.labels, reference.shares, now, terms)
    if score >= LARGE_SCORE:
        return "It differs from training by no more than chance allows, with these rows."
    return reference.labels.aside or "It has changed little since training."


def _drawn(comparison: _Comparison) -> Bins:
    labels, then, now = comparison.reference.labels, comparison.reference.shares, comparison.now
    names = dict(enumerate(labels.bins)) | {UNSEEN: "unseen", MISSING: "missing"}
    filled = np.flatnonzero(then + now).tolist()
    return Bins(
        labels.of, [names[at] for at in filled], then[filled].tolist(), now[filled].tolist()
    )
