"""Link functions: how summed leaf values become answers."""

import math

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, inner_kernel

# SIGMOID has one output, the second class's logit.
IDENTITY, SIGMOID, SOFTMAX = range(3)


@allocating_kernel
def probabilities_of(scores: Array, link: int) -> Array:
    """float64 [rows, classes], from `scores` [rows, outputs]."""
    probabilities = np.empty((len(scores), 2 if link == SIGMOID else scores.shape[1]))
    for row in range(len(scores)):
        if link == SIGMOID:
            probabilities[row, 1] = 1 / (1 + math.exp(-scores[row, 0]))
            probabilities[row, 0] = 1 - probabilities[row, 1]
        else:
            softmax(scores[row], probabilities[row])
    return probabilities


@inner_kernel
def softmax(scores: Array, probabilities: Array) -> None:
    largest, total = scores[0], 0.0
    for score in scores:
        largest = max(largest, score)
    for at in range(len(scores)):
        probabilities[at] = math.exp(scores[at] - largest)
        total += probabilities[at]
    for at in range(len(scores)):
        probabilities[at] /= total
