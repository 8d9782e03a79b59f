"""The kernel that scores a candidate combination, against numpy."""

import numpy as np
import pytest
from pytest import approx

from cattree.encoders.combinations import _explained

pytestmark = pytest.mark.kernel


def signals_of(ids, target, residual):
    """For each row: shrunk means of its category's earlier rows, its rarity, and a constant."""
    same = ids[:, None] == ids
    earlier = np.tril(same, -1)
    means = [earlier @ values / (earlier.sum(axis=1) + 5) for values in (residual, target)]
    return np.array([*means, same.sum(axis=1) ** -0.5, np.ones(len(ids))])


@pytest.mark.parametrize(("size", "outputs"), [(1, 1), (7, 1), (60, 3), (500, 2)])
@pytest.mark.parametrize("absorb", [False, True])
def test_a_candidate_is_scored_by_a_ridge_regression_on_ordered_statistics(size, outputs, absorb):
    random = np.random.default_rng(size)
    ids = random.integers(size, size=200).astype(np.uint32)
    targets, residuals = random.normal(size=(2, outputs, 200)) + random.normal(size=size)[ids]
    expected, left = 0.0, residuals.copy()
    for target, residual in zip(targets, left, strict=True):
        signals = signals_of(ids, target, residual)
        gram, products = signals @ signals.T + np.eye(4), signals @ residual
        slopes = np.linalg.solve(gram, products)
        expected += slopes @ products / (signals**2 @ residual**2 / np.diag(gram)).max()
        residual -= absorb * slopes @ signals
    assert _explained(ids, size, targets, residuals, np.empty((4, 200)), absorb) == approx(expected)
    assert residuals == approx(left)
