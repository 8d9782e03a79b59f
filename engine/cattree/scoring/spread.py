"""A row's spread: how large its error is likely to be, up to a constant factor."""

from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array

PREDICTION = -1  # in place of a feature


class Factor(NamedTuple):
    """A step function of one feature. A category's code lies between two edges of its own."""

    feature: int  # a row of the codes, or PREDICTION
    edges: Array  # float64 [steps - 1], ascending. Each belongs to the step below it
    values: Array  # float64 [steps + 1], above zero. The last is for a missing value


class Spread(NamedTuple):
    """`max(prediction, least) ** power`, times each factor."""

    power: float
    least: float  # above zero
    factors: list[Factor]

    def of(self, codes: Array, predictions: Array) -> Array:
        spreads = self.growth(predictions)
        for feature, edges, values in self.factors:
            inputs = predictions if feature == PREDICTION else codes[feature]
            spreads *= values[steps_of(edges, inputs)]
        return spreads

    def growth(self, predictions: Array) -> Array:
        return np.asarray(np.maximum(predictions, self.least) ** self.power)


CONSTANT = Spread(0.0, 1.0, [])


def steps_of(edges: Array, inputs: Array) -> Array:
    """Each input's position in a factor's `values`."""
    return np.asarray(edges.searchsorted(inputs) + np.isnan(inputs))


def cuts_near(ordered: Array, wanted: Array) -> Array:
    """For each wanted position, the nearest one at which the sorted values change, if they do."""
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if not len(changes):
        return changes
    return np.asarray(changes[((changes[:-1] + changes[1:]) / 2).searchsorted(wanted)])


def edges_before(ordered: Array, cuts: Array) -> Array:
    """Halfway, since a tree that is fitted again gives about the same values, but not the same."""
    return np.asarray(ordered[cuts - 1] / 2 + ordered[cuts] / 2)
