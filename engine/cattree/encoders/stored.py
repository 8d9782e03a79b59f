"""Fitted encoders: the counts that a model keeps, and their values for new rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cattree.encoders.counter import RequestCounts, counts_with_request
from cattree.encoders.lookup import (
    COLUMN,
    FORMULA,
    SLOT,
    SOURCE,
    Lookup,
    features_of,
    identify,
    store_categories,
)
from cattree.encoders.statistics import COUNT, Statistic
from cattree.params import CounterMode
from cattree.runtime.binding import bind
from cattree.runtime.jit import Array


class EncodedSource(NamedTuple):
    """An encoded column or combination, with its categories in the training rows."""

    columns: tuple[int, ...]
    cells: Array  # uint32 [columns, categories]; see `category_ids`
    tallies: Array  # float64 [categories, tallies]


@dataclass(frozen=True)
class Encoders:
    """Feature `n_columns + s * len(statistics) + i` is statistic i of source s."""

    n_columns: int
    sources: list[EncodedSource]
    statistics: list[Statistic]
    edges: dict[int, Array]  # between the ranges of columns of numbers in combinations
    mode: CounterMode = "SkipTest"
    train_max: bool = False  # FullTest takes maxCount from the training rows alone

    @property
    def n_features(self) -> int:
        return self.n_columns + len(self.sources) * len(self.statistics)

    def describe(self, feature: int) -> tuple[EncodedSource, Statistic]:
        """What an encoded feature is made of."""
        source, statistic = divmod(feature - self.n_columns, len(self.statistics))
        return self.sources[source], self.statistics[statistic]

    def columns_of(self, feature: int) -> tuple[int, ...]:
        return (feature,) if feature < self.n_columns else self.describe(feature)[0].columns

    def features(
        self, codes: Array, mode: CounterMode | None = None, counts: Sequence[RequestCounts] = ()
    ) -> Array:
        """The columns, then their encodings: float64 [features, rows].

        `codes` is one request, or a piece of one whose `counts` are given for each source.
        """
        if not self.sources:
            return codes
        codes = np.ascontiguousarray(codes, np.float64)
        identified = self.identify(codes)
        features = self._features_of(codes, identified[1])
        if self.rows_interact(mode):
            prefix = (mode or self.mode) == "PrefixTest"
            self._set_counters(features, counts or self._count(identified, prefix), prefix)
        return features

    @cached_property
    def identify(self) -> Callable[[Array], Array]:
        """From contiguous float64 codes to each row's hash and its row of the lookup's tallies."""
        return bind(identify, self.lookup, np.empty((0, 0)))

    @cached_property
    def _features_of(self) -> Callable[[Array, Array], Array]:
        return bind(features_of, self.lookup, np.empty((0, 0)), np.empty((0, 0), np.uint64))

    def rows_interact(self, mode: CounterMode | None) -> bool:
        """Whether a row's features depend on the other rows of its request."""
        return (mode or self.mode) != "SkipTest" and any(
            statistic.type == "Counter" for statistic in self.statistics
        )

    def _count(self, identified: Array, prefix: bool) -> Iterator[RequestCounts]:
        lookup = self.lookup
        for keys, found, trained_max in zip(*identified, lookup.sources["max_count"], strict=True):
            trained = lookup.tallies[found, COUNT]
            yield counts_with_request(keys, trained, trained_max, prefix=prefix)

    def _set_counters(
        self, features: Array, counted: Iterable[RequestCounts], prefix: bool
    ) -> None:
        encodings = iter(features[self.n_columns :])
        maxima = self.lookup.sources["max_count"]
        for (counts, most), trained_max in zip(counted, maxima, strict=True):
            total = trained_max if self.train_max and not prefix else most
            for statistic, values in zip(self.statistics, encodings, strict=False):
                if statistic.type == "Counter":
                    values[:] = statistic.value(counts, total)

    @cached_property
    def lookup(self) -> Lookup:
        sources = np.zeros(len(self.sources), SOURCE)
        sources["n_parts"] = [len(source.columns) for source in self.sources]
        sources["n_slots"] = [2 << len(source.tallies).bit_length() for source in self.sources]
        sources["max_count"] = [source.tallies[:, COUNT].max() for source in self.sources]
        parts = np.array([c for source in self.sources for c in source.columns], np.int64)
        columns = np.zeros(self.n_columns, COLUMN)
        columns["used"][parts] = True
        for column, edges in self.edges.items():
            columns["ranged"][column], columns["n_edges"][column] = True, len(edges)
        for table, name in ((sources, "part"), (sources, "slot"), (columns, "edge")):
            table[f"first_{name}"] = np.cumsum(table[f"n_{name}s"]) - table[f"n_{name}s"]

        slots, first_category = np.zeros(sources["n_slots"].sum(), SLOT), 1
        for source, (_, _, first, n_slots, _) in zip(self.sources, sources.tolist(), strict=True):
            store_categories(source.cells, first_category, slots[first : first + n_slots])
            first_category += len(source.tallies)
        unseen = np.zeros((1, self.sources[0].tallies.shape[1]))
        return Lookup(
            sources,
            parts,
            columns,
            np.concatenate([[], *(self.edges[column] for column in sorted(self.edges))]),
            slots,
            np.concatenate([unseen, *(source.tallies for source in self.sources)]),
            np.array(
                [(s.tally, s.total, s.divisor, s.prior, s.prior_weight) for s in self.statistics],
                FORMULA,
            ),
        )
