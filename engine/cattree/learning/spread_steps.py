"""Dividing a feature's values among the slots that each get one value of a spread's factor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array
from cattree.scoring.spread import PREDICTION, Factor, cuts_near, edges_before

N_STEPS = 8  # of a number
N_SLOTS = 32  # the commonest categories, all the others, and missing values
_SAMPLE = 256  # rows that place a number's steps
_IN_ORDER = np.arange(N_STEPS + 1)


class Steps(NamedTuple):
    feature: int
    edges: Array  # as in `Factor`
    slots: Array  # int64 [steps + 1]: the slot of each of the factor's values
    of_rows: Array  # [rows]: each row's slot

    def factor(self, values: Array) -> Factor:
        return Factor(self.feature, self.edges, values[self.slots])


def of_predictions(predictions: Array) -> Steps:
    ordered = np.sort(predictions)
    edges = edges_before(ordered, cuts_near(ordered, len(ordered) * _IN_ORDER[1:-1] // N_STEPS))
    return Steps(PREDICTION, edges, np.arange(len(edges) + 2), edges.searchsorted(predictions))


def of_numbers(features: list[int], values: Array) -> Iterator[Steps]:
    """`values` is [features, rows]. A call for each feature would cost more than its work."""
    ordered = np.sort(values[:, :: max(values.shape[1] // _SAMPLE, 1)], axis=1)
    n_present = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
    edges = np.nan_to_num(np.take_along_axis(ordered, n_present * _IN_ORDER[1:-1] // N_STEPS, 1))
    # A value that most rows share is cut off from those below it too.
    is_repeat = edges[:, :-1] == edges[:, 1:]
    np.nextafter(edges[:, :-1], -np.inf, out=edges[:, :-1], where=is_repeat)
    edges.sort(axis=1)
    of_rows = np.isnan(values) * np.uint8(N_STEPS)
    for edge in edges.T:
        of_rows += (values > edge[:, None]).view(np.uint8)
    for feature, own_edges, own_rows in zip(features, edges, of_rows, strict=True):
        yield Steps(feature, own_edges.copy(), _IN_ORDER, own_rows)


def of_categories(feature: int, codes: Array, n_categories: int) -> Steps:
    """Rare categories share slot 0, which unseen ones get too. Missing values have the last."""
    positions = np.fmin(codes, n_categories).astype(np.intp)
    counts = np.bincount(positions, minlength=n_categories + 1)[:-1]
    common = counts.nonzero()[0]
    if len(common) > N_SLOTS - 2:
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[: N_SLOTS - 2]])
    slots, by_code = np.zeros(2 * len(common) + 2, np.int64), np.zeros(n_categories + 1, np.uint8)
    slots[1::2] = np.arange(1, len(common) + 2)
    by_code[common], by_code[-1] = slots[1:-1:2], slots[-1]
    return Steps(feature, (common[:, None] + (-0.5, 0.5)).ravel(), slots, by_code[positions])
