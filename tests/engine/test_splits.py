"""Splits of categories against brute force, and the binning and sorting under them."""

import numba
import numpy as np
import pytest
from pytest import approx

from cattree.tree.binning import count_all_below, count_below
from cattree.tree.cuts import sort_by_key
from cattree.tree.table_builder import edges_between
from tests.engine.helpers import (
    WHOLE_TREE,
    answers,
    binned_table,
    fit,
    labels,
    make_table,
    nodes_of,
    whole_tree,
)
from tests.engine.twin import as_numbers, outputs_of

pytestmark = pytest.mark.kernel


def best_of_all_partitions(table, criterion):
    codes, categories = as_numbers(table["c0"])
    y, weights = outputs_of(table["y"]), np.array(table["w"])
    of_category = np.equal.outer(np.arange(len(categories)), codes) * weights
    left = np.arange(1, 2 ** (len(categories) - 1))[:, None] >> np.arange(len(categories)) & 1

    def risk(members):
        weight = members @ of_category.sum(axis=1)
        means = members @ (of_category @ y) / weight[:, None]
        if criterion == "entropy":
            return -weight * (means * np.log2(np.where(means > 0, means, 1))).sum(axis=1)
        return members @ (of_category @ (y**2).sum(axis=1)) - weight * (means**2).sum(axis=1)

    return (risk(np.ones_like(left)) - risk(left) - risk(1 - left)).max() / weights.sum()


def found_and_best(seed, n_categories, n_classes, criterion):
    shape = {"levels": (n_categories,), "numbers": (), "missing": 0.2 * (seed % 2)}
    table = make_table(seed, 30 * n_categories, n_classes, **shape)
    split = nodes_of(whole_tree(table, criterion=criterion, max_depth=1))[0]["split"]
    return split["gain"] if split else 0.0, best_of_all_partitions(table, criterion)


@pytest.mark.parametrize(("criterion", "n_classes"), [("mse", 0), ("gini", 2), ("entropy", 2)])
def test_the_order_of_mean_targets_holds_the_best_of_all_partitions(criterion, n_classes):
    for seed in range(66):
        found, best = found_and_best(seed, 2 + seed % 11, n_classes, criterion)
        assert found == approx(best, abs=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_many_classes_get_the_best_partition_of_up_to_ten_categories(criterion):
    for seed in range(36):
        found, best = found_and_best(seed, 2 + seed % 9, 3 + seed % 5, criterion)
        assert found == approx(best, abs=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_many_classes_nearly_always_get_the_best_partition_of_twelve(criterion):
    found, best = np.array([found_and_best(s, 12, 3 + s % 4, criterion) for s in range(100)]).T
    assert (found <= best + 1e-12).all()
    assert (found >= best - 1e-12).mean() >= 0.95
    assert (found >= 0.95 * best).all()


def test_there_is_no_limit_on_categories():
    codes = np.random.default_rng(0).permutation(70_000)
    table = {"c": labels(codes), "y": (codes % 3 == 0).astype(float).tolist()}
    assert np.allclose(answers(whole_tree(table, max_depth=1), table)[:, 0], table["y"])


def test_the_earliest_feature_wins_a_tie():
    table = {"a": [1, 1, 2, 2], "b": ["p", "p", "q", "q"], "y": ["no", "no", "yes", "yes"]}
    for features in (["a", "b"], ["b", "a"]):
        root = nodes_of(fit(table, WHOLE_TREE, features=features))[0]
        assert root["split"]["feature"] == features[0]


@numba.njit
def sort_from_python(order, keys):
    """An inner kernel has no entry from Python."""
    sort_by_key(order, keys, np.empty(3 * len(order) + 1, order.dtype))


@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 9, 16, 17, 100, 1000])
def test_sorting_is_stable(size):
    random = np.random.default_rng(size)
    keys = random.integers(size // 3 + 1, size=size).astype(float)
    order = random.permutation(size).astype(np.uint32)
    expected = sorted(order, key=lambda at: keys[at])
    sort_from_python(order, keys)
    assert order.tolist() == expected


@numba.njit
def search_from_python(edges, values):
    counts = np.empty(len(values), np.int64)
    count_all_below(edges, values, counts)
    return counts, [count_below(edges, value) for value in values]


def test_binary_searches_agree_with_numpy():
    for size in [*range(70), 255, 256, 257]:
        edges = np.sort(np.random.default_rng(size).integers(2 * size + 1, size=size)) * 1.0
        values = np.arange(-1, 2 * size + 2, 0.5)
        together, singly = search_from_python(edges, values)
        assert together.tolist() == singly == np.searchsorted(edges, values).tolist()


def test_bins_cover_the_values_in_order():
    random = np.random.default_rng(0)
    for _ in range(300):
        values = random.zipf(random.uniform(1.1, 3), random.integers(1, 400)) * random.choice(
            [-1, 1]
        )
        values = np.where(random.random(len(values)) < 0.1, np.nan, values)
        max_bins, known = int(random.integers(2, 40)), ~np.isnan(values)
        _, (bins,), _, bounds = binned_table([values], max_bins)
        distinct = np.unique(values[known])
        assert ((bins == 0) == ~known).all()
        assert len(bounds) - 1 == min(len(distinct), max_bins)
        assert (bounds[1:-1, 1] < bounds[2:, 0]).all()
        for at in range(1, len(bounds)):
            assert bounds[at].tolist() == [values[bins == at].min(), values[bins == at].max()]
        assert (bins[known] == 1 + np.searchsorted(edges_between(bounds), values[known])).all()


def test_quantile_bins_are_even():
    values = np.random.default_rng(0).lognormal(size=10_000)
    assert np.bincount(binned_table([values], 100).narrow[0])[1:] == approx(100, abs=1)


@pytest.mark.parametrize(
    "pair", [(1.0, np.nextafter(1.0, 2)), (-1.7e308, 1.7e308), (1.6e308, 1.7e308), (0.0, 5e-324)]
)
def test_a_threshold_separates_any_two_numbers(pair):
    table = {"x": [float(value) for value in pair], "y": ["low", "high"]}
    assert whole_tree(table).predict(table).predictions == table["y"]


def test_max_bins_bounds_the_cuts_of_a_column():
    values = np.arange(1000.0).tolist()
    nodes = nodes_of(whole_tree({"x": values, "y": values}, max_bins=4))
    assert sorted(n["split"]["threshold"] for n in nodes if n["split"]) == [249.5, 499.5, 749.5]
