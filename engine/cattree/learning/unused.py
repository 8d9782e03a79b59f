"""Dropping from a fitted model what no split reads, so that prediction does not compute it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cattree.data.schema import Schema
from cattree.scoring.predictor import Predictor
from cattree.tree.forest import LEAF, copy_nodes


def without_unused(
    schema: Schema, predictor: Predictor, watched: Sequence[int], *, keep_combinations: bool
) -> tuple[Schema, Predictor]:
    """Without such derived features unless `watched`, and such combinations unless kept."""
    encoders, nodes = predictor.encoders, copy_nodes(predictor.forest.nodes)
    is_split, n_columns = nodes["kind"] != LEAF, encoders.n_columns
    is_kept = np.zeros(encoders.n_features, bool)
    is_kept[: len(schema.columns)] = is_kept[nodes["feature"][is_split]] = True
    is_kept[list(watched)] = True
    sources = []
    for at, source in enumerate(encoders.sources):
        own = is_kept[n_columns + at * len(encoders.statistics) :][: len(encoders.statistics)]
        own[:] = keeps = own.any() or keep_combinations or len(source.columns) == 1
        sources += [source] if keeps else []
    nodes["feature"][is_split] = (np.cumsum(is_kept) - 1)[nodes["feature"][is_split]]
    schema = schema.without(set(np.flatnonzero(~is_kept[:n_columns]).tolist()))
    encoders = replace(encoders, n_columns=len(schema.features), sources=sources)
    return schema, replace(
        predictor, encoders=encoders, forest=predictor.forest._replace(nodes=nodes)
    )
