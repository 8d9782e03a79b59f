"""What the encoders count, and the ordered values that training sees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cattree.data.narrow import blocks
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

    rows: Array  # uint32 [rows]
    n_earlier: Array | None = None  # uint32 [rows], ascending. None means all the rows before it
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
    tallies = _RunningTallies(categories, classes, additions)
    tallies.advance(slice(0, 1), np.array([len(classes)], np.uint32))
    return tallies.totals


class OrderedValues:
    """Each row's statistics, from the rows that `order` lets it learn from.

    `classes` are in that order already. `totals` are the categories' tallies over all the rows.
    """

    def __init__(
        self,
        statistics: Sequence[Statistic],
        totals: Array,
        categories: CategoryIds,
        classes: Array,
        additions: Array,
        order: RowOrder,
    ) -> None:
        self._statistics, self._order, self._added = statistics, order, (classes, additions)
        self._counts = {s: s.of_categories(totals) for s in statistics if s.type == "Counter"}
        self._categories = categories.take(order.rows)
        self._in_group = order.groups and combine(self._categories, order.groups.take(order.rows))

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """By blocks of the order: their rows, and float64 [statistics, rows]."""
        order, of_all = self._order, _RunningTallies(self._categories, *self._added)
        of_group = self._in_group and _RunningTallies(self._in_group, *self._added)
        for block in blocks(len(order.rows)):
            if order.n_earlier is None:
                n_earlier = np.arange(block.start, block.stop, dtype=np.uint32)
            else:
                n_earlier = order.n_earlier[block]
            earlier = of_all.advance(block, n_earlier)
            if of_group:
                earlier -= of_group.advance(block, n_earlier)
            values = np.empty((len(self._statistics), len(n_earlier)))
            for at, statistic in enumerate(self._statistics):
                if statistic.type == "Counter":
                    values[at] = self._counts[statistic].take(self._categories.ids[block])
                else:
                    values[at] = statistic.value(earlier[statistic.tally], earlier[statistic.total])
            yield order.rows[block], values


class _RunningTallies:
    """The categories' tallies over the first so many rows."""

    def __init__(self, categories: CategoryIds, classes: Array, additions: Array) -> None:
        self._rows, self._n_added = (categories.ids, classes, additions), 0
        self.totals = np.zeros((categories.size, additions.shape[1]))

    def advance(self, rows: slice, n_earlier: Array) -> Array:
        """The tallies of each of these rows' category, over `n_earlier` rows: [tallies, rows]."""
        earlier = np.empty((self.totals.shape[1], len(n_earlier)))
        _tally(*self._rows, self._n_added, rows.start, n_earlier, self.totals, earlier)
        self._n_added = int(n_earlier[-1])
        return earlier


@kernel
def _tally(
    ids: Array,  # uint32 [rows]
    classes: Array,  # uint32 [rows]
    additions: Array,  # float64 [classes, tallies]
    n_added: int,
    first_row: int,
    n_earlier: Array,
    totals: Array,
    earlier: Array,
) -> None:
    for at in range(len(n_earlier)):
        while n_added < n_earlier[at]:
            for tally in range(totals.shape[1]):
                totals[ids[n_added], tally] += additions[classes[n_added], tally]
            n_added += 1
        for tally in range(totals.shape[1]):
            earlier[tally, at] = totals[ids[first_row + at], tally]
