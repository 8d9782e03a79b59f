"""A seeded sample of a training set's rows, as the finished model would read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.data.schema import Feature, Schema
from cattree.learning.text_scores import FittedScores
from cattree.runtime.jit import Array


def sample_rows(n_rows: int, size: int, random: np.random.Generator) -> Array:
    """One row from each of `size` equal stretches, so that nothing is as long as the table."""
    if n_rows <= size:
        return np.arange(n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    return bounds[:-1] + (random.random(size) * np.diff(bounds)).astype(np.int64)


class TrainingRows(NamedTuple):
    """All or some of a training set's rows."""

    examples: Examples
    features: Sequence[Feature]  # those that its codes are of
    scores: FittedScores

    def codes_at(self, rows: Array, schema: Schema, *, left_out: bool = False) -> Array:
        """float64 [features of the finished model's `schema`, rows]

        The stored text scores know these rows' targets. `left_out` ones are like new rows'.
        """
        codes, examples = np.empty((len(schema.features), len(rows))), self.examples
        own = rows if examples.rows is None else examples.rows[rows]
        scores = self.scores.left_out(own) if left_out else [v[own] for v in self.scores.stored]
        # By identity, as a user's column may have the name of a derived feature.
        of_texts = dict(zip(map(id, self.scores.features), scores, strict=True))
        positions = {id(feature): at for at, feature in enumerate(self.features)}
        for at, key in enumerate(map(id, schema.features)):
            if key in of_texts:
                codes[at] = of_texts[key]
            else:
                codes[at] = examples.codes.at(positions[key], rows)
        return codes
