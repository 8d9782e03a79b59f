"""The numbers that trees hold, on the scale and in the outputs that users are given."""

import numpy as np

from cattree.results import Scale
from cattree.runtime.jit import Array
from cattree.scoring.links import SIGMOID
from cattree.storage.trained import Trained


def scale_of(trained: Trained) -> Scale:
    if trained.target.classes is None:
        return "target"
    return "logit" if trained.predictor.boosted else "probability"


def by_output(trained: Trained, values: Array) -> Array:
    """Two boosted classes store only the second one's logit, in the last axis. The first's is 0."""
    if trained.predictor.link != SIGMOID:
        return values
    return np.concatenate([np.zeros_like(values), values], axis=-1)
