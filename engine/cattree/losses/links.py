"""Link functions: how summed leaf values become answers."""

import math

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, inlined, inner_kernel

# SIGMOID has one output, the second class's logit.
IDENTITY, SIGMOID, SOFTMAX, LOG = range(4)

_TAYLOR_SERIES = tuple(1 / math.factorial(power) for power in range(12))


def answers_of(scores: Array, link: int) -> Array:
    """Probabilities [rows, classes] or values [rows, outputs], from `scores` [rows, outputs]."""
    if link == IDENTITY:
        return scores
    return np.exp(scores) if link == LOG else _probabilities_of(scores, link)


@allocating_kernel
def _probabilities_of(scores: Array, link: int) -> Array:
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


@inlined
def quick_exp(score: float) -> float:
    """exp to 12 digits from -40 to 40. Unlike the library's, it vectorises."""
    small = min(max(score, -40.0), 40.0) / 2**7
    # By Estrin's scheme, as in Horner's each step would wait for the one before.
    fourth = (small * small) * (small * small)
    power = _four_terms(0, small) + fourth * (
        _four_terms(4, small) + fourth * _four_terms(8, small)
    )
    for _ in range(7):
        power *= power
    return power


@inlined
def _four_terms(first: int, small: float) -> float:
    a, b = _TAYLOR_SERIES[first], _TAYLOR_SERIES[first + 1]
    c, d = _TAYLOR_SERIES[first + 2], _TAYLOR_SERIES[first + 3]
    return (a + b * small) + (c + d * small) * (small * small)
