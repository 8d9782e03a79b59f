"""The serving form of a model: codes in, probabilities or values out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cattree.data.code_table import CodeTable
from cattree.encoders.counter import RequestCounts
from cattree.encoders.stored import Encoders
from cattree.losses.links import IDENTITY, answers_of
from cattree.params import CounterMode
from cattree.runtime.binding import bind
from cattree.runtime.jit import Array, with_first
from cattree.runtime.threads import map_in_threads, threads_for
from cattree.scoring.batch_scorer import NO_CATEGORIES, run_program
from cattree.scoring.program import build_program
from cattree.scoring.walk import add_leaf_values
from cattree.tree.forest import Forest

_CHUNK_ROWS = 2048  # their features stay in the processor's cache


@dataclass(frozen=True)
class Predictor:
    encoders: Encoders
    forest: Forest
    base: Array  # float64 [outputs], to which the leaves add
    link: int = IDENTITY
    boosted: bool = False  # then every split has two branches, and none shares a row

    @cached_property
    def _run_program(self) -> Callable[[Array, Array], Array] | None:
        program = build_program(self.forest, self.encoders, self.base) if self.boosted else None
        return program and bind(run_program, program, np.empty((0, 0)), NO_CATEGORIES)

    @cached_property
    def _add_leaf_values(self) -> Callable[[Array, Array], None]:
        return with_first(add_leaf_values, *self.forest[:4])

    def predict(
        self,
        codes: Array | CodeTable,
        mode: CounterMode | None = None,
        threads: int | None = None,
        counts: Sequence[RequestCounts] = (),
    ) -> Array:
        """Probabilities [rows, classes], or values [rows, 1]. Encoded as by `Encoders.features`."""
        is_encoded = self.encoders.rows_interact(mode)
        inputs = self.encoders.features(_whole(codes), mode, counts) if is_encoded else codes
        if inputs.shape[1] <= _CHUNK_ROWS:
            return self._answer(_whole(inputs), is_encoded)
        return self._answer_in_chunks(inputs, is_encoded, threads_for(threads))

    def predict_encoded(self, features: Array) -> Array:
        """`predict`, from the columns' codes followed by any encodings of them."""
        return self._answer(features, is_encoded=True)

    def _answer_in_chunks(self, inputs: Array | CodeTable, is_encoded: bool, threads: int) -> Array:
        def answer(start: int) -> Array:
            stop = start + _CHUNK_ROWS
            chunk = (
                inputs.matrix(start, stop)
                if isinstance(inputs, CodeTable)
                else inputs[:, start:stop]
            )
            return self._answer(chunk, is_encoded)

        starts = range(0, inputs.shape[1], _CHUNK_ROWS)
        return np.concatenate(map_in_threads(answer, starts, threads))

    def _answer(self, inputs: Array, is_encoded: bool) -> Array:
        """`inputs` are the columns' codes, followed by their encodings if `is_encoded`."""
        inputs = np.ascontiguousarray(inputs, np.float64)
        run, encoders = self._run_program, self.encoders
        if run is None:
            features = inputs if is_encoded else encoders.features(inputs, "SkipTest")
            scores = np.empty((features.shape[1], len(self.base)))
            scores[:] = self.base
            self._add_leaf_values(features, scores)
        elif is_encoded or not encoders.sources:
            scores = run(inputs, NO_CATEGORIES)
        else:
            scores = run(inputs, encoders.identify(inputs)[1])
        return answers_of(scores, self.link)


def _whole(codes: Array | CodeTable) -> Array:
    return codes.matrix() if isinstance(codes, CodeTable) else codes
