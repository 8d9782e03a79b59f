"""The serving form of a model: codes in, probabilities or values out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cattree.encoders.stored import Encoders
from cattree.params import CounterMode
from cattree.runtime.jit import Array, allocating_kernel, kernel, with_first
from cattree.runtime.threads import available_threads, map_in_threads
from cattree.scoring.batch_scorer import run_program
from cattree.scoring.program import build_program
from cattree.scoring.walk import add_leaf_values
from cattree.tree.forest import Forest

# How summed leaf values become answers. SIGMOID has one output, the second class's logit.
IDENTITY, SIGMOID, SOFTMAX = range(3)

_CHUNK_ROWS = 2048  # their features stay in the processor's cache
_CLASS_TIE = 1e-12
_NO_CATEGORIES = np.empty((0, 0), np.uint64)


@dataclass(frozen=True)
class Predictor:
    encoders: Encoders
    forest: Forest
    base: Array  # float64 [outputs], to which the leaves add
    link: int = IDENTITY

    @cached_property
    def _run_program(self) -> Callable[[Array, Array], Array] | None:
        program = build_program(self.forest, self.encoders) if self.forest.n_trees > 1 else None
        return program and with_first(run_program, program, self.base)

    def predict(
        self, codes: Array, mode: CounterMode | None = None, threads: int | None = None
    ) -> Array:
        """Probabilities [rows, classes], or values [rows, 1]. `codes` is one request."""
        n_rows, is_encoded = codes.shape[1], self.encoders.rows_interact(mode)
        source = self.encoders.features(codes, mode) if is_encoded else codes
        if n_rows <= _CHUNK_ROWS:
            return self._answer(source, is_encoded)

        def answer(start: int) -> Array:
            return self._answer(source[:, start : start + _CHUNK_ROWS], is_encoded)

        starts = range(0, n_rows, _CHUNK_ROWS)
        return np.concatenate(map_in_threads(answer, starts, threads or available_threads()))

    def _answer(self, source: Array, is_encoded: bool) -> Array:
        """`source` is the columns' codes, followed by their encodings if it `is_encoded`."""
        source = np.ascontiguousarray(source, np.float64)
        run, encoders = self._run_program, self.encoders
        if run is None:
            features = source if is_encoded else encoders.features(source, "SkipTest")
            scores = np.empty((features.shape[1], len(self.base)))
            scores[:] = self.base
            add_leaf_values(*self.forest[:4], features, scores)
        elif is_encoded or not encoders.sources:
            scores = run(source, _NO_CATEGORIES)
        else:
            scores = run(source, encoders.identify(source)[1])
        return scores if self.link == IDENTITY else probabilities_of(scores, self.link)


@allocating_kernel
def probabilities_of(scores: Array, link: int) -> Array:
    probabilities = np.empty((len(scores), 2 if link == SIGMOID else scores.shape[1]))
    for row in range(len(scores)):
        if link == SIGMOID:
            probabilities[row, 1] = 1 / (1 + math.exp(-scores[row, 0]))
            probabilities[row, 0] = 1 - probabilities[row, 1]
        else:
            softmax(scores[row], probabilities[row])
    return probabilities


@kernel
def softmax(scores: Array, probabilities: Array) -> None:
    largest, total = scores[0], 0.0
    for score in scores:
        largest = max(largest, score)
    for at in range(len(scores)):
        probabilities[at] = math.exp(scores[at] - largest)
        total += probabilities[at]
    for at in range(len(scores)):
        probabilities[at] /= total


@allocating_kernel
def likeliest(probabilities: Array) -> Array:
    """Each row's most probable class. A tie goes to the later one."""
    chosen = np.empty(len(probabilities), np.int64)
    for row in range(len(probabilities)):
        best = -math.inf
        for at in range(probabilities.shape[1]):
            if probabilities[row, at] >= best - _CLASS_TIE:
                best, chosen[row] = max(best, probabilities[row, at]), at
    return chosen
