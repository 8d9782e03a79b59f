"""What the encoders count, and the ordered values that training sees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cattree.encoders.category_ids import CategoryIds, combine
from cattree.params import Encoder, EncoderType
from cattree.runtime.jit import Array, kernel

COUNT = 0  # the first tally of a category is its number of rows


class Statistic(NamedTuple):
    """One feature of every encoded column: (tally / divisor + prior w) / (total + w)."""

    type: EncoderType
    prior: float
    prior_weight: float
    level: int | None  # the border or bucket
    tally: int
    divisor: int
    total: int = COUNT  # the tally that it is a share of

    def value(self, tally: Array, total: Array | float) -> Array:
        numerator = tally / self.divisor + self.prior * self.prior_weight
        return np.asarray(numerator / (total + self.prior_weight))

    def of_categories(self, tallies: Array) -> Array:
        """Each category's value under SkipTest, from `tallies` [categories, tallies]."""
        totals = tallies[:, self.total]
        return self.value(tallies[:, self.tally], totals.max() if self.tally == COUNT else totals)


class RowOrder(NamedTuple):
    """`rows[at]` learns from `rows[:n_earlier[at]]`, less those of its own group."""

    rows: Array  # int64 [rows]
    n_earlier: Array  # int64 [rows], ascending
    groups: CategoryIds | None = None


def expand(encoders: Sequence[Encoder], last_class: int) -> tuple[list[Statistic], Array]:
    """The encoders' statistics, and what a row of each class adds: float64 [classes, tallies].

    FloatTargetMeanValue reads two more tallies, which `with_amounts` appends.
    """
    classes = np.arange(last_class + 1)
    tallies: dict[tuple[int, ...], int] = {(1,) * len(classes): COUNT}
    statistics = []
    for encoder in encoders:
        if encoder.type == "FloatTargetMeanValue":
            prior = encoder.prior, encoder.prior_weight
            statistics.append(Statistic(encoder.type, *prior, None, -1, 1, -2))
            continue
        additions: dict[int | None, Array]
        if encoder.type == "Borders":
            additions = {level: classes > level for level in range(last_class)}
        elif encoder.type == "Buckets":
            additions = {level: classes == level for level in range(last_class + 1)}
        else:
            additions = {None: np.ones_like(classes) if encoder.type == "Counter" else classes}
        divisor = last_class if encoder.type == "BinarizedTargetMeanValue" else 1
        for level, addition in additions.items():
            tally = tallies.setdefault(tuple(map(int, addition)), len(tallies))
            prior = encoder.prior, encoder.prior_weight
            statistics.append(Statistic(encoder.type, *prior, level, tally, divisor))
    width = len(tallies) + 2
    statistics = [s._replace(tally=s.tally % width, total=s.total % width) for s in statistics]
    return statistics, np.array(list(tallies), np.float64).T.copy()


def with_amounts(classes: Array, additions: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """Makes each row a class of its own, which also adds its weight and its weighted target."""
    by_row = np.column_stack([additions[classes], weights, weights * y])
    return np.arange(len(y), dtype=np.uint32), by_row


def target_classes(y: Array, borders: int | None) -> Array:
    """Each row's class, or given `borders` its bucket among that many quantiles."""
    if borders is None:
        return y.astype(np.uint32)
    edges = np.quantile(y, np.arange(1, borders + 1) / (borders + 1))
    return np.searchsorted(edges, y).astype(np.uint32)


def total_tallies(categories: CategoryIds, classes: Array, additions: Array) -> Array:
    """float64 [categories, tallies]"""
    columns = [
        np.bincount(categories.ids, addition[classes], categories.size) for addition in additions.T
    ]
    return np.stack(columns, axis=1)


def ordered_values(
    statistics: Sequence[Statistic],
    categories: CategoryIds,
    classes: Array,
    additions: Array,
    order: RowOrder,
) -> Iterator[Array]:
    """Each statistic of every row, from the rows that `order` lets it learn from."""

    def tally(by: CategoryIds) -> tuple[Array, Array]:
        totals = np.zeros((by.size, additions.shape[1]))
        earlier = np.empty((additions.shape[1], len(order.rows)))
        _tally_in_order(by.ids, classes, additions, order.rows, order.n_earlier, totals, earlier)
        return totals, earlier

    totals, earlier = tally(categories)
    if order.groups is not None:
        earlier -= tally(combine(categories, order.groups))[1]
    for statistic in statistics:
        if statistic.type == "Counter":
            yield statistic.value(totals[:, COUNT], totals[:, COUNT].max())[categories.ids]
        else:
            yield statistic.value(earlier[statistic.tally], earlier[statistic.total])


@kernel
def _tally_in_order(
    ids: Array,  # uint32 [rows]
    classes: Array,  # uint32 [rows]
    additions: Array,  # float64 [classes, tallies]
    order: Array,
    n_earlier: Array,
    totals: Array,  # float64 [categories, tallies], zeroed; ends with those of all the rows
    earlier: Array,  # float64 [tallies, rows], filled here
) -> None:
    n_added = 0
    for at, row in enumerate(order):
        for tally in range(totals.shape[1]):
            earlier[tally, row] = totals[ids[row], tally]
        n_wanted = n_earlier[at + 1] if at + 1 < len(order) else len(order)
        for added in order[n_added:n_wanted]:
            for tally in range(totals.shape[1]):
                totals[ids[added], tally] += additions[classes[added], tally]
        n_added = n_wanted
