"""The numbers that trees hold, on the scale and in the outputs that users are given."""

import numpy as np

from cattree.losses.links import LOG, SIGMOID, answers_of
from cattree.results import Prediction, Scale
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest
from cattree.storage.trained import Trained


def scale_of(trained: Trained) -> Scale:
    if trained.target.classes is None:
        return "log" if trained.predictor.link == LOG else "target"
    return "logit" if trained.predictor.boosted else "probability"


def by_output(trained: Trained, values: Array) -> Array:
    """The last axis, as users are given it. Of quantiles they are given the median.

    Two boosted classes store only the second one's logit. The first's is 0.
    """
    if trained.target.classes is None:
        return values[..., :1]
    if trained.predictor.link != SIGMOID:
        return values
    return np.concatenate([np.zeros_like(values), values], axis=-1)


def node_answers(trained: Trained, values: Array) -> Array:
    """What a single tree's nodes with these values predict: a rate, if there is an exposure."""
    return answers_of(trained.predictor.base + values, trained.predictor.link)


def subject_outputs(trained: Trained, prediction: Prediction) -> Array:
    """The output that each row's reasons speak of: the positive class, else the predicted one."""
    positive = trained.target.positive
    if positive is None and prediction.probabilities is not None:
        return likeliest(prediction.probabilities)
    return np.full(len(prediction.predictions), positive or 0)


def towards(trained: Trained, values: Array, outputs: Array) -> Array:
    """From `values` [rows, outputs, ...], each row's for its own output."""
    rows = np.arange(len(outputs))
    own = values[rows, outputs]
    # What raises one of two classes' logits lowers the other's odds as much.
    return np.asarray(own - values[rows, 1 - outputs] if trained.predictor.link == SIGMOID else own)
