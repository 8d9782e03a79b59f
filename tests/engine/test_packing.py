"""Boosting's integer sums, against the floats that they stand for."""

import numpy as np
import pytest
from pytest import approx

from cattree.tree.binning import COLUMN_INFO, BinnedTable
from cattree.tree.grower import Grower
from cattree.tree.packing import SEGMENT_ROWS, packed_targets, quantise
from cattree.tree.sums import COUNT, HESSIAN, NEWTON, OUTPUTS, WEIGHT, Rules
from tests.engine.helpers import FEW_TREES, NATIVE, count_leaves, fit

pytestmark = pytest.mark.kernel


def table_of(codes):
    """A categorical column for each row of `codes`, in which 0 is missing."""
    columns, n_bins = np.zeros(len(codes), COLUMN_INFO), codes.max(axis=1) + 1
    columns["feature"] = columns["matrix_row"] = np.arange(len(codes))
    columns["categorical"], columns["n_bins"] = 1, n_bins
    return BinnedTable(columns, codes.astype(np.uint8), codes.astype(np.uint32), np.empty((0, 2)))


def grow(table, descents, hessians, weights, seed=0, **rules):
    """Each leaf's rows and sums, and the units."""
    rows, targets = (
        np.arange(len(weights), dtype=np.uint32),
        packed_targets(weights, descents.shape[1]),
    )
    quantise(descents, hessians, rows, seed, targets.words, targets.units)
    rules = Rules(
        NEWTON, descents.shape[1], l2=float(hessians.mean()), presence_splits=True, **rules
    )
    grower = Grower(table, rules, len(table.columns), 1, shared=False, packed=True)
    with grower.team:
        grower.grow(table.columns, targets, rows, rules)
    nodes, _, totals = grower.result()
    slices = grower.tree.node_states[["start", "stop"]].tolist()
    leaves = np.flatnonzero(nodes["n_children"] == 0)
    return [(grower.entries.rows[slice(*slices[at])], totals[at]) for at in leaves], targets.units


def assert_sums_match(leaves, units, descents, hessians, weights):
    lanes = slice(HESSIAN, OUTPUTS + descents.shape[1])
    for rows, total in leaves:
        assert total[COUNT] == len(rows)
        assert total[WEIGHT] == approx(weights[rows].sum(), rel=0, abs=1e-11 * weights.sum())
        exact = np.array([hessians[rows].sum(), *descents[rows].sum(axis=0)])
        # A row's rounding error has a standard deviation of at most half a unit.
        assert (abs(total[lanes] - exact) <= 2.5 * len(rows) ** 0.5 * units[lanes]).all()


@pytest.mark.parametrize("outputs", [1, 2, 5, 12])
@pytest.mark.parametrize("orders", [0, 6])
@pytest.mark.parametrize("n_columns", [1, 3, 6, 13])
def test_each_leafs_sums_are_those_of_its_rows(outputs, orders, n_columns):
    random, n_rows = np.random.default_rng([outputs, orders, n_columns]), 12_000
    sizes = np.resize([40, 300, 3, 256, 5000, 9], n_columns)
    codes = (random.random((n_columns, n_rows)) ** 2 * sizes[:, None]).astype(int)
    weights = 10 ** random.uniform(0, orders, n_rows)
    effects = random.normal(size=(5000, outputs))[codes].sum(axis=0)
    descents = weights[:, None] * (effects + random.standard_t(2, (n_rows, outputs)))
    sums = descents, weights * random.random(n_rows), weights
    leaves, units = grow(table_of(codes), *sums, max_leaves=30, min_category=10 * weights.mean())
    assert len(leaves) > 10
    assert_sums_match(leaves, units, *sums)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [1e-100, 0.87, 0.968, 1e100])
def test_no_bin_overflows_however_many_rows_it_has(sign, size):
    """All but a row are in one bin and of one sign, and one segment has nearly all of the sum."""
    n_rows = 3 * SEGMENT_ROWS + 7
    codes, hessians = np.ones((1, n_rows), int), np.full(n_rows, size / 100)
    codes[0, 0], hessians[SEGMENT_ROWS : 2 * SEGMENT_ROWS] = 2, size
    descents = sign * np.column_stack([hessians, hessians, -hessians])
    descents[0] *= -1e4
    sums = descents, hessians, np.ones(n_rows)
    leaves, units = grow(table_of(codes), *sums)
    assert len(leaves) == 2
    assert_sums_match(leaves, units, *sums)


def test_rounding_keeps_the_sum_of_values_far_below_the_unit():
    codes, ones = np.append(2, np.ones(100_000, int))[None], np.ones(100_001)
    descents = np.append(1e8, ones[1:])[:, None]
    for seed in range(3):
        leaves, units = grow(table_of(codes), descents, ones, ones, seed)
        assert units[OUTPUTS] > 10
        assert min(total[OUTPUTS] for _, total in leaves) == approx(100_000, rel=0.01)


@pytest.mark.parametrize("weight", [1, 0.1, 3e-7])
@pytest.mark.parametrize(("shortfall", "n_leaves"), [(0, 2), (1e-6, 1)])
def test_min_samples_leaf_is_exact(weight, shortfall, n_leaves):
    x = (np.arange(5000) < 7) * 2.5
    table = {
        "x": x,
        "y": x + 0.5,
        "w": np.where(x, weight, weight if weight == 1 else 1234 * weight),
    }
    limits = {"min_samples_leaf": 7 * weight * (1 + shortfall), "subsample": 1, "encoding": NATIVE}
    assert count_leaves(fit(table, {**FEW_TREES, **limits, "n_trees": 1})) == n_leaves


@pytest.mark.parametrize("outputs", [1, 2, 5, 12])
@pytest.mark.parametrize("seed", range(4))
def test_the_cut_is_the_best_over_all_outputs(outputs, seed):
    random = np.random.default_rng([outputs, seed])
    codes, ones = random.integers(30, size=(1, 500)), np.ones(500)
    table = table_of(codes)._replace(bounds=np.arange(60.0).reshape(30, 2))
    table.columns["categorical"] = 0
    descents, hessians = random.normal(size=(500, outputs)), random.random(500)

    def score(*sides):
        return sum(
            (descents[rows].sum(axis=0) ** 2).sum() / (hessians[rows].sum() + hessians.mean())
            for rows in sides
        )

    lacking, cuts = codes[0] == 0, [codes[0] <= code for code in range(30)]
    lefts = [left for cut in cuts for left in (cut, cut & ~lacking) if 40 <= left.sum() <= 460]
    leaves, _ = grow(table, descents, hessians, ones, max_leaves=2, min_leaf=40.0)
    best = max(score(left, ~left) for left in lefts)
    assert score(*(rows for rows, _ in leaves)) == approx(best, rel=1e-4)
