"""Choosing a class from its probabilities."""

import math

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel

CLASS_TIE = 1e-12


@allocating_kernel
def likeliest(probabilities: Array) -> Array:
    """Each row's most probable class: int64 [rows]. A tie goes to the later one."""
    chosen = np.empty(len(probabilities), np.int64)
    for row in range(len(probabilities)):
        best = -math.inf
        for at in range(probabilities.shape[1]):
            if probabilities[row, at] >= best - CLASS_TIE:
                best, chosen[row] = max(best, probabilities[row, at]), at
    return chosen
