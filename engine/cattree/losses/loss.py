"""What a loss must say. Each has kernels of its own, so one that is not used is not compiled."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from cattree.losses.links import IDENTITY
from cattree.params import Params
from cattree.runtime.jit import Array, inlined, kernel

MIN_HESSIAN = 1e-12  # keeps a step finite where the model is certain


class Scored(NamedTuple):
    """Rows with their targets, and the scores that the trees so far give them."""

    y: Array  # float64 [rows]
    weights: Array  # float64 [rows]
    scores: Array  # float64 [at least the rows, outputs], before the link


class Gradients(NamedTuple):
    """Weighted derivatives by the scores, of rows or summed over nodes. They may be views."""

    descents: Array  # float64 [rows, outputs]: minus the gradient
    hessians: Array  # float64 [rows]: the mean over the outputs


class Leaves(NamedTuple):
    """The rows that a tree was fitted to, by node."""

    rows: Array  # uint32
    bounds: Array  # int64 [nodes, 2]: a leaf's slice of `rows`. A split's is empty
    sums: Gradients  # by node
    gradients: Gradients  # by row


class Loss(ABC):
    link = IDENTITY
    outputs = 1  # a regression's prediction is the first
    levels: tuple[float, ...] = ()  # of the quantiles that answers have, in ascending order
    average: Literal["mean", "median"] = "mean"  # which of them a regression predicts
    lowest = -math.inf  # no prediction is below it
    longest_step = math.inf  # of a leaf, before the learning rate
    metric: str | None = None  # what `row_metrics` adds to a regression's scores
    curve_name: str
    target_range = "any number"  # in words, for the refusal of a row

    @classmethod
    def of(cls, params: Params) -> "Loss":
        return cls()

    def out_of_range(self, y: Array) -> Array:
        """Flags the targets that the loss cannot take."""
        return np.zeros(len(y), bool)

    @abstractmethod
    def start(self, y: Array, weights: Array) -> Array:
        """The best constant scores: float64 [outputs]."""

    @abstractmethod
    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        """Write those of every row. Threads share out the rows, as slices of both arguments."""

    @abstractmethod
    def total(self, scored: Scored) -> float:
        """The weighted sum of the rows' losses."""

    def leaf_values(self, scored: Scored, leaves: Leaves, l2: float) -> Array:
        """float64 [nodes, outputs], before the learning rate. By default, Newton steps."""
        steps = leaves.sums.descents
        _newton_steps(steps, leaves.sums.hessians, l2, self.longest_step)
        return steps

    def stopping_total(self, scored: Scored) -> float:
        """What early stopping follows on validation rows."""
        return self.total(scored)

    def default_l2(self, y: Array, weights: Array) -> float:
        return float(weights.mean())

    def curve(self, mean_losses: Array) -> Array:
        """Means of `total`, as the metric that `curve_name` names."""
        return mean_losses

    def row_metrics(self, y: Array, answers: Array) -> Array:
        """Each row's part in `metric`. `answers` [rows, outputs] are past the link."""
        return np.asarray((answers[:, 0] - y) ** 2)

    def quantiles(self, answers: Array) -> Array:
        """float64 [rows, levels]"""
        return answers[:, : len(self.levels)]

    def outputs_of(self, level: float) -> tuple[int, ...]:
        """The outputs from the median's to this level's. Its quantile is the outermost of them."""
        return (self.levels.index(level),)

    def working_target(self, y: Array, weights: Array) -> Array:
        """What least squares should be fitted to, for text scores and to find combinations."""
        return y


@inlined
def newton_step(descent: float, hessian: float, l2: float, longest: float) -> float:
    return min(max(descent / max(hessian + l2, 1e-300), -longest), longest)


@kernel
def _newton_steps(descents: Array, hessians: Array, l2: float, longest: float) -> None:
    for node in range(len(hessians)):
        descents[node, 0] = newton_step(descents[node, 0], hessians[node], l2, longest)
