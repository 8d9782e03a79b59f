"""What a model keeps of its training rows' distributions, and counting new rows into their bins.

Counts are one int64 vector: the number of rows, then `WIDTH` bins for each histogram of the
profile. Those of any two sets of rows add up to those of both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cattree.runtime.binding import bind
from cattree.runtime.jit import Array, kernel

MOST_EDGES = 11  # the least value, the deciles and the greatest
UNSEEN, MISSING, WIDTH = 14, 15, 16  # the bins before these are for known values

# Another processor may round a prediction differently, which must not take it out of its bin.
_SLACK, _TINY = 1e-12, 1e-300


@dataclass(frozen=True)
class Histogram:
    """Of one feature, or of one output of the answers."""

    source: int  # a position in `Schema.features`, or among the outputs
    edges: tuple[float, ...] = ()
    """Of numbers. A bin starts at each edge, but just above the last and any that is repeated."""
    category_bins: bytes = b""
    """Of categories: each code's bin. For answers, that of the likeliest class is counted."""
    shares: tuple[float, ...] = ()  # of the training rows, in each of the `WIDTH` bins
    size: float = 0.0  # how many independent rows the shares are worth
    design_effect: float = 1.0  # how many rows of one group are worth one independent row

    def starts_above(self, at: int) -> bool:
        """Whether the value of this edge belongs to the bin below it."""
        return at == len(self.edges) - 1 or (at > 0 and self.edges[at] == self.edges[at - 1])

    def cuts(self) -> list[float]:
        """A number's bin is the count of these that it exceeds."""
        return sorted(
            edge + (abs(edge) * _SLACK + _TINY) * (1 if self.starts_above(at) else -1)
            for at, edge in enumerate(self.edges)
        )

    def bins_of(self, values: Array) -> Array:
        """Each number's or code's bin."""
        if known := len(self.category_bins):
            table = np.frombuffer(self.category_bins + bytes([UNSEEN, MISSING]), np.uint8)
            return table.take(np.fmin(np.minimum(values, known), known + 1).astype(np.intp))
        return np.where(np.isnan(values), MISSING, np.searchsorted(self.cuts(), values))


class _Tables(NamedTuple):
    n_features: int  # the histograms after so many are of the answers
    sources: Array  # int64 [histograms]
    cuts: Array  # float64 [histograms, MOST_EDGES], padded with infinity
    starts: Array  # int64 [histograms + 1]: each one's run of `category_bins`
    category_bins: Array  # uint8


@dataclass(frozen=True)
class Profile:
    features: tuple[Histogram, ...]  # one or more for each column
    answers: tuple[Histogram, ...]
    """To held-out rows, if there were any, and then the final model's to its own rows."""

    @property
    def histograms(self) -> tuple[Histogram, ...]:
        return self.features + self.answers

    @cached_property
    def size(self) -> int:
        """The length of a vector of counts."""
        return 1 + WIDTH * len(self.histograms)

    def count(self, codes: Array, answers: Array, into: Array) -> None:
        """Add codes [features, rows] and their answers [rows, outputs] to a vector of counts."""
        if len(into) != self.size:  # The kernel would write past its end.
            raise ValueError("The counts are of another model.")
        self._count(np.ascontiguousarray(codes), np.ascontiguousarray(answers), into)

    @cached_property
    def _count(self) -> Callable[[Array, Array, Array], object]:
        histograms = self.histograms
        cuts = np.full((len(histograms), MOST_EDGES), np.inf)
        for own, histogram in zip(cuts, histograms, strict=True):
            own[: len(histogram.edges)] = histogram.cuts()
        tables = _Tables(
            len(self.features),
            np.array([each.source for each in histograms], np.int64),
            cuts,
            np.cumsum([0, *(len(each.category_bins) for each in histograms)], dtype=np.int64),
            np.frombuffer(b"".join(each.category_bins for each in histograms), np.uint8).copy(),
        )
        return bind(count_rows, tables, np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int64))


@kernel
def count_rows(tables: _Tables, codes: Array, answers: Array, counts: Array) -> None:
    counts[0] += len(answers)
    for at in range(len(tables.sources)):
        source, first_bin, is_answer = tables.sources[at], 1 + at * WIDTH, at >= tables.n_features
        start, known = tables.starts[at], tables.starts[at + 1] - tables.starts[at]
        for row in range(len(answers)):
            if not is_answer:
                value = codes[source, row]
            elif known:
                best = 0
                for output in range(answers.shape[1]):
                    if answers[row, output] > answers[row, best]:
                        best = output
                value = np.float64(best)
            else:
                value = answers[row, source]
            found = 0
            if value != value:
                found = MISSING
            elif not known:
                for edge in range(MOST_EDGES):
                    found += value > tables.cuts[at, edge]
            elif value < known:
                found = tables.category_bins[np.uint64(start + np.int64(value))]
            else:
                found = UNSEEN
            counts[np.uint64(first_bin + found)] += 1
