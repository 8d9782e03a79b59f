"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cattree.data.heap import frugal_threads
from cattree.data.reading import Examples
from cattree.data.schema import Column, Feature
from cattree.encoders.stored import Encoders
from cattree.learning.monotone import trends_of
from cattree.losses import loss_for
from cattree.losses.loss import Loss
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.scoring.predictor import Predictor
from cattree.tree.forest import Forest


@dataclass(frozen=True)
class Problem:
    columns: tuple[Feature, ...]  # the user's columns, and then those derived from them
    n_classes: int  # 0 for regression
    params: Params
    threads: int
    validation_fraction: float
    progress: Callable[[float], None]
    positive: int | None = None  # as in Target
    is_draft: bool = False  # the fit is only measured, and its choices reused

    @property
    def own_columns(self) -> list[Column]:
        """Only these are encoded or combined."""
        return [column for column in self.columns if isinstance(column, Column)]

    @property
    def loss(self) -> Loss:
        return loss_for(self.params, self.n_classes)

    @property
    def outputs(self) -> int:
        """Two classes need only one output between them."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def trends(self) -> Array | None:
        """int64 [columns]: 1 or -1 where the scores may only rise or only fall with a feature."""
        if not self.params.monotone:
            return None
        # Two classes have the second's score.
        return trends_of(self.columns, self.params.monotone) * (-1 if self.positive == 0 else 1)

    def without(self, dropped: Container[int]) -> Self:
        """The same problem, less the features at these positions."""
        kept = (feature for at, feature in enumerate(self.columns) if at not in dropped)
        return replace(self, columns=tuple(kept))

    def random(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each use, so that no use shifts another's numbers."""
        return np.random.default_rng([self.params.seed, *purpose.encode()])

    def during(self, start: float, stop: float) -> Self:
        """The same problem, whose progress from 0 to 1 is reported as `start` to `stop`."""
        return replace(self, progress=lambda done: self.progress(start + done * (stop - start)))

    def weights(self, examples: Examples, reference: Examples | None = None) -> Array:
        """Row weights times class weights. `reference` has the classes that are to balance."""
        if self.params.class_weight is None:
            return examples.weights
        reference = reference or examples
        totals = np.bincount(reference.y.astype(np.int64), reference.weights, self.n_classes)
        fair = totals.sum() / np.count_nonzero(totals)
        factors = fair / np.where(totals > 0, totals, fair)
        return np.asarray(examples.weights * factors[examples.y.astype(np.int64)])


def commonest_classes(examples: Examples) -> Array:
    return np.argsort(-np.bincount(examples.y.astype(np.int64)), kind="stable")


class Fit(NamedTuple):
    predictor: Predictor
    params: Params  # with every default filled in
    validation: tuple[Examples, Array] | None = None  # rows that pruned or stopped, and answers
    curve: list[float] | None = None  # boosting: their loss after each tree

    def without_trees(self) -> Self:
        """All that a refit reads of it. The trees and encoders would only take its memory."""
        forest = Forest(*(array[:0].copy() for array in self.predictor.forest))
        empty = replace(self.predictor, forest=forest, encoders=Encoders(0, [], [], {}))
        return self._replace(predictor=empty)

    def validated_on(self, rows: Examples, threads: int) -> Self:
        threads = frugal_threads(threads, rows.codes.n_stored_rows)
        return self._replace(validation=(rows, self.predictor.predict(rows.codes, threads=threads)))
