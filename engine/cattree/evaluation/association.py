"""How much of the target one column explains, measured without fitting a model."""

import math
from typing import NamedTuple

import numpy as np

from cattree.data.cells import unique_numbers
from cattree.runtime.jit import Array

_CLEAR_Z = 4.0
_FEWEST_EXPLAINED_ROWS = 6
_SAMPLE_ROWS = 4_000
_SAMPLE_SHARE = 0.1  # so that a large table's small groups still have pairs in the sample
_SAMPLED_UNUSUAL_ROWS = 200


class Association(NamedTuple):
    explained: float  # adjusted R²: about 0 by chance, and 1 if the cells settle the target
    is_clear: bool  # chance would hardly give it

    def reaches(self, explained: float) -> bool:
        return self.is_clear and self.explained >= explained


_NONE = Association(0.0, is_clear=False)


class TargetSample:
    """The target of some rows, in random order, so that the table's own order plays no part.

    A quantity is replaced by its ranks, so that a few outliers decide nothing.
    """

    def __init__(self, rows: Array, y: Array, *, is_classes: bool) -> None:
        self.rows = rows
        self._y, self._is_classes = y, is_classes
        places = unique_numbers(y)[1]
        counts = np.bincount(places)
        self._n_values = len(counts)
        centred_ranks = np.cumsum(counts) - counts / 2 - len(y) / 2
        self._values: Array = places if is_classes else centred_ranks[places]
        self.n_unusual = len(y) - int(counts.max(initial=0))  # rows without the commonest value
        self._total = len(y) - (counts**2).sum() / len(y) if is_classes else (self._values**2).sum()

    @classmethod
    def draw(cls, y: Array, random: np.random.Generator, *, is_classes: bool) -> "TargetSample":
        """More rows where nearly all have the same target, as the others carry the evidence."""
        n_rows, size = len(y), max(_SAMPLE_ROWS, int(len(y) * _SAMPLE_SHARE))
        while True:
            rows = random.choice(n_rows, min(size, n_rows), replace=False)
            sample = cls(rows, y[rows], is_classes=is_classes)
            if size >= n_rows or sample.n_unusual >= _SAMPLED_UNUSUAL_ROWS:
                return sample
            size *= 4

    def only(self, is_kept: Array) -> "TargetSample":
        if is_kept.all():
            return self
        return TargetSample(self.rows[is_kept], self._y[is_kept], is_classes=self._is_classes)

    def by_cells(self, cells: Array) -> Association:
        """An analysis of variance. `cells` numbers the cell of each sampled row, from 0."""
        sizes = np.bincount(cells)
        n_rows, n_cells = len(cells), np.count_nonzero(sizes)
        n_spare = n_rows - n_cells
        if n_cells < 2 or not n_spare or not self.n_unusual:
            return _NONE
        if self._n_values > 2 and self._is_classes:
            pairs, counts = np.unique(cells * self._n_values + self._values, return_counts=True)
            within = n_rows - (counts**2 / sizes[pairs // self._n_values]).sum()
        elif self._is_classes:
            ones = np.bincount(cells, self._values)
            within = 2 * (ones - ones**2 / np.maximum(sizes, 1)).sum()
        else:
            sums = np.bincount(cells, self._values)
            within = self._total - (sums**2 / np.maximum(sizes, 1)).sum()
        explained = float(1 - (within / n_spare) / (self._total / (n_rows - 1)))
        by_chance = math.sqrt(2 * (n_cells - 1) / (n_spare * (n_rows - 1)))
        is_clear = explained >= _CLEAR_Z * by_chance
        # With a rare class, two of its rows that meet in a cell would pass that test.
        has_rows = explained * self.n_unusual >= _FEWEST_EXPLAINED_ROWS
        return Association(explained, is_clear and has_rows)

    def by_values(self, values: Array) -> Association:
        """Rows of one category share a cell. So do missing ones, and so do all that occur once."""
        cells = unique_numbers(np.nan_to_num(values, nan=-1.0))[1]
        sizes = np.bincount(cells)
        is_single = (sizes[cells] == 1) & ~np.isnan(values)
        return self.by_cells(np.where(is_single, len(sizes), cells))

    def by_neighbours(self, values: Array, *run_lengths: int) -> Association:
        """The strongest, with the sorted rows cut into runs of each length. Missing sorts last."""
        places = np.empty(len(values), np.int64)
        places[np.argsort(values, kind="stable")] = np.arange(len(values))
        found = [self.by_cells(places // length) for length in run_lengths]
        return max(found, key=lambda each: (each.is_clear, each.explained))
