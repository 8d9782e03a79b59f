"""Dropping from a fitted model what no split reads, so that prediction does not compute it."""

from dataclasses import replace

import numpy as np

from cattree.scoring.predictor import Predictor
from cattree.tree.forest import LEAF


def without_unused_combinations(predictor: Predictor) -> Predictor:
    encoders, nodes = predictor.encoders, predictor.forest.nodes.copy()
    is_encoded = (nodes["kind"] != LEAF) & (nodes["feature"] >= encoders.n_columns)
    width = max(len(encoders.statistics), 1)
    source, statistic = np.divmod(nodes["feature"][is_encoded] - encoders.n_columns, width)
    kept = np.array([len(source.columns) == 1 for source in encoders.sources], bool)
    kept[source] = True
    place = np.cumsum(kept) - 1
    nodes["feature"][is_encoded] = encoders.n_columns + place[source] * width + statistic
    sources = [encoders.sources[at] for at in np.flatnonzero(kept)]
    forest = predictor.forest._replace(nodes=nodes)
    return replace(predictor, encoders=replace(encoders, sources=sources), forest=forest)
