"""How far two histograms differ, and whether chance can explain it."""

import math

import numpy as np

from cattree.runtime.jit import Array


def stability_terms(then: Array, now: Array, n_rows: float) -> Array:
    """Each bin's part of the population stability index, from the shares.

    A share counts as at least half of one of `n_rows`, or an empty bin would make it infinite.
    """
    then, now = (np.maximum(shares, 0.5 / n_rows) for shares in (then, now))
    terms: Array = (now - then) * np.log(now / then)
    return terms


def p_value(then: Array, n_then: float, now: Array, n_now: float) -> float:
    """Of the G-test that two samples, with these shares and sizes, have one distribution."""
    pooled = (n_then * then + n_now * now) / (n_then + n_now)
    if (degrees := int(np.count_nonzero(pooled)) - 1) < 1:
        return 1.0
    g = 2 * (n_then * _divergence(then, pooled) + n_now * _divergence(now, pooled))
    return chi_squared_tail(max(g, 0.0), degrees)


def _divergence(shares: Array, pooled: Array) -> float:
    filled = shares > 0
    return float(shares[filled] @ np.log(shares[filled] / pooled[filled]))


def chi_squared_tail(x: float, degrees: int) -> float:
    """The chance of more than `x`. Each two degrees of freedom add a term."""
    half, is_odd = x / 2, degrees % 2
    powers = (at + is_odd / 2 for at in range(degrees // 2))
    series = sum(half**power / math.gamma(power + 1) for power in powers)
    return float(is_odd * math.erfc(math.sqrt(half)) + math.exp(-half) * series)
