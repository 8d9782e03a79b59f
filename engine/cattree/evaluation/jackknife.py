"""Standard errors from leaving out one block of rows at a time.

With few groups, or groups of unequal size, a bootstrap's intervals are too narrow. The jackknife's
hold up much better, with Student's t for the number of blocks, and they take few resamples.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cattree.data.reading import Examples
from cattree.evaluation.metrics import Metrics
from cattree.results import SplitMethod
from cattree.runtime.jit import Array

_BLOCKS = 30
_STRETCHES = 6  # few and long, since errors that are close in time are alike
_BATCH_WEIGHTS = 2**17

# Student's t at 97.5%, for 1, 2, ... 29 degrees of freedom.
_T = (
    *(12.71, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160),
    *(2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086, 2.080, 2.074, 2.069, 2.064, 2.060, 2.056),
    *(2.052, 2.048, 2.045),
)


@dataclass(frozen=True)
class Jackknife:
    weights: Array
    blocks: Array  # int64 [rows], from 0 with no gaps
    units: Array  # int64 [rows]: the row, group or stretch that is independent of the others
    labels: Array | None = None  # int64 [rows]: the classes, if the rows were stratified by them
    share: float = 1.0  # of the table, that the stratified rows are

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1

    @property
    def t(self) -> float:
        """How many standard errors a 95% interval reaches to each side."""
        return _T[self.n_blocks - 2]

    def standard_errors(self, measure: Callable[[Array], Metrics]) -> dict[str, float]:
        """NaN for a metric that is undefined without some block."""
        n_blocks, factors = self.n_blocks, self._class_factors()
        size = max(_BATCH_WEIGHTS // len(self.blocks), 1)
        batches = []
        for start in range(0, n_blocks, size):
            left_out = np.arange(start, min(start + size, n_blocks))
            weights = self.weights * (self.blocks != left_out[:, None])
            if factors is not None:
                weights *= factors[left_out][:, self.labels]
            batches.append(measure(weights))
        names = list(batches[0])
        values = np.hstack([list(batch.values()) for batch in batches])
        with np.errstate(invalid="ignore", over="ignore"):
            errors = values.std(axis=1) * math.sqrt(n_blocks - 1)
        return dict(zip(names, errors.tolist(), strict=True))

    def _class_factors(self) -> Array | None:
        """[blocks, classes]: weights that keep the classes' shares nearly as they are.

        Stratified rows have the shares of the whole table, which vary less than a sample's would.
        """
        if self.labels is None:
            return None
        n_classes = int(self.labels.max()) + 1
        cells = self.blocks * n_classes + self.labels
        by_block = np.bincount(cells, self.weights, self.n_blocks * n_classes)
        by_block = by_block.reshape(-1, n_classes)
        totals = by_block.sum(axis=0)
        rest = totals - by_block
        restoring = np.divide(totals, rest, out=np.ones_like(rest), where=rest > 0)
        return np.asarray(restoring ** (1 - math.sqrt(self.share)))


def split_method(rows: Examples) -> SplitMethod:
    if rows.times is None:
        return "random" if rows.groups is None else "group"
    return "time" if rows.groups is None else "time_and_group"


def of_table(
    rows: Examples, random: np.random.Generator, share: float | None = None
) -> list[Jackknife]:
    """One for each way in which rows depend on each other. None, of a single group or time.

    With a `share`, the rows are that much of a table, and were drawn from it class by class.
    """
    found = []
    if rows.groups is not None:
        found.append(of_groups(rows.weights, rows.groups, random))
    if rows.times is not None:
        found.append(of_stretches(rows.weights, rows.times))
    return [each for each in found or [of_rows(rows, random, share)] if each.n_blocks > 1]


def of_rows(rows: Examples, random: np.random.Generator, share: float | None) -> Jackknife:
    units = random.permutation(len(rows.y))
    labels = None if share is None else rows.y.astype(np.int64)
    return Jackknife(rows.weights, units % _BLOCKS, units, labels, share or 1.0)


def of_groups(weights: Array, groups: Array, random: np.random.Generator) -> Jackknife:
    distinct, units = np.unique(groups, return_inverse=True)
    return Jackknife(weights, random.permutation(len(distinct))[units] % _BLOCKS, units)


def of_stretches(weights: Array, times: Array) -> Jackknife:
    """Stretches of about equal numbers of rows. Rows of the same time stay together."""
    n_earlier = np.searchsorted(np.sort(times), times)
    stretches = np.unique(n_earlier * _STRETCHES // len(times), return_inverse=True)[1]
    return Jackknife(weights, stretches, stretches)
