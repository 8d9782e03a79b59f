"""Ridge regressions of a target on a TermMatrix, `N_FITS` at once, each on rows of its own.

They are solved in the dual, (X V X' + penalty / weight) a = y, by conjugate gradients. V holds the
prior variances of the terms' weights, and those weights are V X' a. No fit reads another's numbers.
"""

import numpy as np

from cattree.runtime.jit import Array
from cattree.text.matrix import TermMatrix

_TOLERANCE = 0.04  # of the residual's norm, beside the target's. A closer fit scores no better.
_MOST_STEPS = 60
_OWN_VARIANCE = 0.05  # what terms cannot explain of a text, however many rows have it
_EVIDENCE_POWER = 0.35
# A common term's weight is hardly shrunk at this eigenvalue, and a higher one only costs steps.
_MOST_EIGENVALUE = 10


class Ridge:
    """Arrays by text are float32 [N_FITS, texts]."""

    def __init__(self, matrix: TermMatrix, weights: Array, sums: Array, threads: int) -> None:
        """By text, the weight of each fit's rows and their weighted sum of targets."""
        self._matrix, self._weights, self._threads = matrix, weights, threads
        self._shares = _ratio(weights, weights.sum(axis=1, keepdims=True))
        self._y = self._centred(_ratio(sums, weights)) * (weights > 0)
        self._variances = self._prior_variances()
        self._dual, self._fitted = np.zeros((2, *weights.shape), np.float32)

    def solve(self, penalty: float, *, roughly: bool = False) -> Array:
        """Every text's score in each fit, with a mean of 0. It starts from the last solution."""
        noise = _OWN_VARIANCE + _ratio(penalty, self._weights)
        preconditioner = (self._weights > 0) / (1 + noise)
        enough = (_TOLERANCE * (4 if roughly else 1)) ** 2 * _dot(self._y, self._y * preconditioner)
        residual = self._y - self._fitted - noise * self._dual
        direction = residual * preconditioner
        size = _dot(residual, direction)
        for _ in range(_MOST_STEPS):
            if not (is_moving := size > enough).any():
                break
            scores = self._centred(self._matrix.times(self._term_weights(direction), self._threads))
            change = scores + noise * direction
            step = _ratio(size, _dot(direction, change)) * is_moving
            self._dual += step * direction
            self._fitted += step * scores
            residual -= step * change
            descent, last_size = residual * preconditioner, size
            size = _dot(residual, descent)
            direction = descent + _ratio(size, last_size) * direction
        return np.array(self._fitted)

    def linear_model(self, fit: int) -> tuple[Array, float]:
        """One fit's weight for each term, a word's with those of its n-grams, and its intercept."""
        weights = self._term_weights(self._dual)
        intercept = -_dot(self._matrix.times(weights, self._threads), self._shares)[fit, 0]
        return weights[:, fit], float(intercept)

    def _term_weights(self, dual: Array) -> Array:
        balanced = dual - self._shares * dual.sum(axis=1, keepdims=True)
        weights = self._matrix.transposed_times(balanced, self._threads)
        weights *= self._variances
        return weights

    def _centred(self, by_text: Array) -> Array:
        return np.asarray(by_text - _dot(by_text, self._shares))

    def _prior_variances(self) -> Array:
        """Higher for a term that goes with the target by itself, so that a few words can decide."""
        matrix, is_fitted = self._matrix, self._weights > 0
        covariance = matrix.transposed_times(self._y, self._threads)
        squares = matrix.transposed_times(is_fitted * matrix.scales, self._threads)
        n_texts = is_fitted.sum(axis=1)
        z_squared = _ratio(covariance**2, squares * _ratio(_dot(self._y, self._y)[:, 0], n_texts))
        variances = matrix.variances[:, None] * (1 + z_squared) ** _EVIDENCE_POWER
        # The mean of the diagonal of X V X' becomes 1, so that a penalty means the same everywhere.
        variances *= _ratio(n_texts, np.einsum("ij,ij->j", variances, squares))
        return _ratio(variances, 1 + variances * squares / _MOST_EIGENVALUE)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


def _ratio(numerator: Array | float, denominator: Array) -> Array:
    """As float32, and 0 where the denominator is."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf), np.float32)
