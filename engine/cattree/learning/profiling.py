"""Making a model's profile, from a seeded sample of its training rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from cattree.data.kinds.tags import HasTag
from cattree.data.kinds.text import Length
from cattree.data.narrow import blocks
from cattree.data.reading import Examples, TrainingSet
from cattree.data.schema import Schema
from cattree.evaluation.held_out import HeldOut
from cattree.learning.ordered_encoders import left_out_features
from cattree.learning.problem import Fit
from cattree.learning.sample import TrainingRows, sample_rows
from cattree.learning.text_scores import FittedScores
from cattree.runtime.jit import Array
from cattree.scoring.profile import MISSING, MOST_EDGES, UNSEEN, WIDTH, Histogram, Profile
from cattree.text.score import TextScore

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 4096, 1024, 2**20  # of the sample
_ROWS_A_BIN = 10
_MOST_NAMED = 10  # of the categories of a column that has more than there are bins
_RAREST_NAMED = 0.01
_WATCHED_TAGS = 8
_LATEST = 0.15  # of the rows, which stand for those to come
_FOLLOWS_TIME = 0.9  # a correlation


def watched_features(schema: Schema) -> list[int]:
    """The derived features that stand for text and tags: lengths, and the commonest tags."""
    by_column: dict[int, list[int]] = {}
    for at, feature in enumerate(schema.derived, len(schema.columns)):
        if isinstance(feature, Length | HasTag):
            by_column.setdefault(feature.sources[0], []).append(at)
    return [at for own in by_column.values() for at in islice(own, 1 + _WATCHED_TAGS)]


def _word_scores(schema: Schema) -> list[int]:
    """One for each column of text or tags, where a split uses one. It moves if the words change."""
    return list(
        {
            feature.sources: at
            for at, feature in enumerate(schema.features)
            if isinstance(feature, TextScore)
            and len(feature.sources) == 1
            and feature.kind != "categorical"
        }.values()
    )


def make_profile(
    table: TrainingSet,
    scores: FittedScores,
    schema: Schema,
    fit: Fit,
    held_out: HeldOut | None,
    random: np.random.Generator,
) -> Profile:
    """`schema` and `fit` are the finished model's. Rows count alike, as requests do."""
    examples, positive = table.examples, table.target.positive
    n_rows, n_classes = len(examples.y), len(table.target.classes or ())
    size = min(max(_MOST_CELLS // len(schema.features), _FEWEST_ROWS), _MOST_ROWS)
    rows = sample_rows(n_rows, size, random)

    def outputs_of(answers: Array) -> Array:
        by_class = n_classes and positive is None
        return answers.argmax(1).astype(float) if by_class else answers[:, positive or 0]

    def read(rows: Array) -> list[Array]:
        """Each feature's values, and then the answers. No row's target has a say in its own."""
        source = TrainingRows(examples, table.schema.features, scores)
        codes = source.codes_at(rows, schema, left_out=True)
        answers = fit.predictor.predict_encoded(
            left_out_features(fit, n_classes, examples, rows, codes)
        )
        if examples.exposure is not None:
            answers = answers * examples.exposure[rows, None]
        return [*codes, outputs_of(answers)]

    values, pairs = read(rows), _Pairs(examples.groups, rows, read)
    watched = watched_features(schema)
    described = {schema.derived[at - len(schema.columns)].sources[0] for at in watched}
    features = []
    for at, column in enumerate(schema.columns):
        if column.categories:
            features.append(_of_column(at, values[at], len(column.categories), examples))
        elif column.type in ("text", "tags") or _moves_on(table, at, values[at], rows):
            features += [] if at in described else [_counted(Histogram(at), values[at])]
        else:
            features.append(_of_numbers(at, values[at]))
    features += [_of_numbers(at, values[at]) for at in watched]
    if examples.times is None:  # Else the out-of-fold scores are of fits on far fewer rows.
        features += [_of_numbers(at, values[at]) for at in _word_scores(schema)]

    outputs = [values[-1]]
    if held_out:
        totals = held_out.examples.as_totals(held_out.answers)[1]
        outputs.insert(0, outputs_of(totals[sample_rows(len(totals), size, random)]))
    if n_classes and positive is None:
        answers = [_of_categories(0, each, n_classes) for each in outputs]
    else:
        answers = [_of_numbers(positive or 0, each) for each in outputs]
    return Profile(
        tuple(pairs.allowed_for(each, values, each.source) for each in features),
        tuple(pairs.allowed_for(each, values, -1) for each in answers),
    )


def _moves_on(table: TrainingSet, at: int, values: Array, rows: Array) -> bool:
    """True for the time column, and for other dates that advance with it."""
    column, times = table.schema.columns[at], table.examples.times
    if times is None or column.type != "datetime" or column.name == table.time:
        return column.name == table.time
    is_present = ~np.isnan(values)
    both = values[is_present], times[rows][is_present]
    varies = is_present.any() and all(map(np.ptp, both))
    return bool(varies and np.corrcoef(*both)[0, 1] >= _FOLLOWS_TIME)


def _with_counts(histogram: Histogram, counts: Array) -> Histogram:
    size = float(counts.sum())
    return replace(histogram, shares=tuple((counts / size).tolist()), size=size)


def _counted(histogram: Histogram, values: Array) -> Histogram:
    return _with_counts(histogram, np.bincount(histogram.bins_of(values), minlength=WIDTH))


def _of_numbers(source: int, values: Array) -> Histogram:
    """Deciles. A value that fills several has its own bin, as has each side of the range."""
    ordered = np.sort(values)
    present = ordered[: ordered.searchsorted(np.nan)]
    n_steps = min(max(len(present) // _ROWS_A_BIN, 1), MOST_EDGES - 1)
    steps = np.arange(n_steps + 1) * (len(present) - 1) // n_steps
    found = (present[steps] + 0.0).tolist() if len(present) else []
    edges = tuple(edge for at, edge in enumerate(found) if at < 2 or edge != found[at - 2])
    return _counted(Histogram(source, edges), ordered)


def _category_bins(counts: Array) -> bytes:
    """A bin for each common category. The others share bins, in runs of their sorted labels."""
    if len(counts) <= UNSEEN:
        return bytes(range(len(counts)))
    common = np.flatnonzero(counts >= max(_RAREST_NAMED * counts.sum(), _ROWS_A_BIN))
    named = common[np.argsort(-counts[common], kind="stable")[:_MOST_NAMED]]
    others = counts.copy()
    others[named] = 0
    n_others = int(others.sum())
    rows_a_run = max(counts.sum() / (MOST_EDGES - 1), _ROWS_A_BIN)
    n_runs = min(max(math.floor(n_others / rows_a_run), 1), UNSEEN - len(named))
    bins = len(named) + (others.cumsum() - others) * n_runs // (n_others + 1)
    bins[named] = np.arange(len(named))
    return bytes(bins.astype(np.uint8))


def _tally(codes: Array, n_categories: int) -> Array:
    """The rows of each category, and then those that are missing."""
    return np.bincount(np.fmin(codes, n_categories).astype(np.intp), minlength=n_categories + 1)


def _of_categories(source: int, codes: Array, n_categories: int) -> Histogram:
    return _of_tally(source, _tally(codes, n_categories), 0)


def _of_tally(source: int, tally: Array, n_unseen: int) -> Histogram:
    bins = _category_bins(tally[:-1])
    counts = np.bincount(np.frombuffer(bins, np.uint8), tally[:-1], WIDTH)
    counts[UNSEEN], counts[MISSING] = n_unseen, tally[-1]
    return _with_counts(Histogram(source, category_bins=bins), counts)


def _of_column(at: int, codes: Array, n_categories: int, examples: Examples) -> Histogram:
    """No training row is unseen, but a row would be if its category had no other (Good, 1953)."""
    tally = _tally(codes, n_categories)
    n_unseen = 0
    if examples.groups is not None or tally[:-1].min() < 2:
        is_lone = _lone_categories(at, n_categories, examples)
        n_unseen = int(tally[:-1][is_lone].sum())
        tally[:-1][is_lone] = 0
    histogram = _of_tally(at, tally, n_unseen)
    shares = np.array(histogram.shares)
    if examples.times is None or not (known := shares[:UNSEEN].sum()):
        return histogram
    more = _late_share(at, n_categories, examples) * (1 - shares[MISSING]) - shares[UNSEEN]
    more = min(max(more, 0), known)
    shares[:UNSEEN] *= 1 - more / known
    shares[UNSEEN] += more
    return replace(histogram, shares=tuple(shares.tolist()))


def _lone_categories(at: int, n_categories: int, examples: Examples) -> Array:
    """Whether each category is confined to one row, or with groups to one group."""
    if (groups := examples.groups) is None:
        total = np.zeros(n_categories + 1, np.int64)
        for block in examples.codes.blocks(at):
            np.add.at(total, np.fmin(block, n_categories).astype(np.intp), 1)
        return np.equal(total[:-1], 1)
    least, greatest = _extremes(at, n_categories, examples, groups)
    return np.equal(least, greatest)


def _late_share(at: int, n_categories: int, examples: Examples) -> float:
    """Of the latest rows that have a category, the share whose category no earlier row has."""
    assert examples.times is not None
    start = np.quantile(examples.times, 1 - _LATEST)
    is_new = _extremes(at, n_categories, examples, examples.times)[0] > start
    tally = _tally(examples.codes[at][examples.times > start], n_categories)[:-1]
    return float(tally[is_new].sum() / max(tally.sum(), 1))


def _extremes(at: int, n_categories: int, examples: Examples, by_row: Array) -> tuple[Array, Array]:
    """For each category, the least and the greatest of its rows' numbers."""
    least, greatest = np.full(n_categories + 1, np.inf), np.full(n_categories + 1, -np.inf)
    for rows in blocks(len(by_row)):
        codes = np.fmin(examples.codes.block(at, rows), n_categories).astype(np.intp)
        np.minimum.at(least, codes, own := by_row[rows].astype(float))
        np.maximum.at(greatest, codes, own)
    return least[:-1], greatest[:-1]


class _Pairs:
    """Sampled rows, each with another row of its group. Rows that are alike are worth fewer."""

    def __init__(
        self, groups: Array | None, rows: Array, read: Callable[[Array], list[Array]]
    ) -> None:
        self._mates: list[Array] = []
        if groups is None:
            return
        sizes, own = np.bincount(groups), groups[rows]
        last = np.zeros(len(sizes), np.int64)
        np.maximum.at(last, groups, np.arange(len(groups)))
        self._has_mate = last[own] != rows
        self._group_size = float(sizes[own].mean())  # of the mean row's group
        self._n_rows = len(groups)
        if self._has_mate.any():
            self._mates = read(last[own][self._has_mate])

    def allowed_for(self, histogram: Histogram, values: list[Array], at: int) -> Histogram:
        """With Kish's design effect. Cohen's kappa of the pairs' bins is their correlation."""
        if not self._mates:
            return histogram
        bins, mates = (histogram.bins_of(each) for each in (values[at], self._mates[at]))
        bins = bins[self._has_mate]
        alike = np.bincount(bins, minlength=WIDTH) @ np.bincount(mates, minlength=WIDTH)
        by_chance = float(alike) / len(bins) ** 2
        kappa = (np.mean(bins == mates) - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0
        extra = float(max(kappa, 0)) * (self._group_size - 1)
        size = histogram.size / (1 + extra * histogram.size / self._n_rows)
        return replace(histogram, size=size, design_effect=1 + extra)
