"""What the encoders count, and the ordered values that training sees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cattree.encoders.category_ids import Groups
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

    def value(self, tally: Array, total: Array | float) -> Array:
        numerator = tally / self.divisor + self.prior * self.prior_weight
        return np.asarray(numerator / (total + self.prior_weight))


def expand(encoders: Sequence[Encoder], last_class: int) -> tuple[list[Statistic], Array]:
    """The encoders' statistics, and what a row of each class adds: int64 [classes, tallies]."""
    classes = np.arange(last_class + 1)
    tallies: dict[tuple[int, ...], int] = {(1,) * len(classes): COUNT}
    statistics = []
    for encoder in encoders:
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
    return statistics, np.array(list(tallies), np.int64).T.copy()


def target_classes(y: Array, borders: int | None) -> Array:
    """Each row's class, or given `borders` its bucket among that many quantiles."""
    if borders is None:
        return y.astype(np.uint32)
    edges = np.quantile(y, np.arange(1, borders + 1) / (borders + 1))
    return np.searchsorted(edges, y).astype(np.uint32)


def total_tallies(groups: Groups, classes: Array, additions: Array) -> Array:
    """float64 [groups, tallies]"""
    columns = [np.bincount(groups.ids, addition[classes], groups.size) for addition in additions.T]
    return np.stack(columns, axis=1)


def ordered_values(
    statistics: Sequence[Statistic], groups: Groups, classes: Array, additions: Array, order: Array
) -> Iterator[Array]:
    """Each statistic of every row, from the rows strictly before it in `order`."""
    totals = np.zeros((groups.size, additions.shape[1]), np.int64)
    earlier = np.empty((additions.shape[1], len(order)))
    _tally_in_order(groups.ids, classes, additions, order, totals, earlier)
    for statistic in statistics:
        if statistic.type == "Counter":
            yield statistic.value(totals[:, COUNT], totals[:, COUNT].max())[groups.ids]
        else:
            yield statistic.value(earlier[statistic.tally], earlier[COUNT])


@kernel
def _tally_in_order(
    ids: Array, classes: Array, additions: Array, order: Array, totals: Array, earlier: Array
) -> None:
    for row in order:
        for tally in range(totals.shape[1]):
            earlier[tally, row] = totals[ids[row], tally]
            totals[ids[row], tally] += additions[classes[row], tally]
