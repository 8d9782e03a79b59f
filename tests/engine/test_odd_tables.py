"""Tables and options at the edges still give a model that answers, explains and reloads."""

import io
import json

import numpy as np
import pytest
from pytest import approx

import cattree
from tests.engine.helpers import (
    ALGORITHMS,
    FEW_TREES,
    answers,
    count_leaves,
    file_of,
    fit,
    labels,
    make_table,
    take,
)

pytestmark = pytest.mark.kernel

ENCODED = {"columns": ["c0"], "combinations": [["c0", "c1"]]}
STOPPING = {"algorithm": "boosting", "n_trees": 30, "early_stopping_rounds": 3}
FITS = {
    "tree": {},
    "c45": {"split": "multiway", "pruning": "post"},
    "encoded": {"encoding": {**ENCODED, "shuffle": False}},
    "boosting": {"algorithm": "boosting", "learning_rate": 0.5},
    "stopped": {**STOPPING, "encoding": ENCODED},
}
every_fit = pytest.mark.parametrize("params", FITS.values(), ids=list(FITS))
both_algorithms = pytest.mark.parametrize("params", ALGORITHMS.values(), ids=list(ALGORITHMS))
every_task = pytest.mark.parametrize("n_classes", [0, 2, 3])


def sound_answers(table, params):
    model = fit(table, params)
    found = answers(model, table)
    assert np.isfinite(found).all()
    assert np.isfinite(answers(model, [{}, {"c0": "never seen"}])).all()
    if model.classes:
        assert found.shape[1] == len(model.classes)
        assert found.min() >= 0
        assert found.sum(axis=1) == approx(1)
    assert np.isfinite(model.explain(take(table, [0])).contributions).all()
    json.dumps([model.params, model.metrics, model.importances, model.tree()], allow_nan=False)
    assert (answers(cattree.load(io.BytesIO(file_of(model))), table) == found).all()
    return found


@every_task
@every_fit
@pytest.mark.parametrize("n_rows", [2, 5, 11, 31, 70])
def test_a_few_rows(n_classes, params, n_rows):
    sound_answers(make_table(n_rows, n_rows, n_classes), params)


@both_algorithms
def test_one_row(params):
    assert sound_answers({"c0": ["a"], "y": [2.5]}, params) == approx(2.5)
    assert sound_answers({"c0": ["a"], "y": ["only"]}, params) == approx(1)


@every_fit
@pytest.mark.parametrize("value", ["only", 0.0, 7.25])
def test_a_constant_target(params, value):
    found = sound_answers({**make_table(0, 100), "y": [value] * 100}, params)
    assert found == approx(1 if value == "only" else value)


@every_fit
def test_classes_of_one_row(params):
    sound_answers({**make_table(0, 100), "y": ["usual"] * 99 + ["rare"]}, params)
    sound_answers({**make_table(0, 100), "y": ["first"] + ["usual"] * 98 + ["last"]}, params)


@every_task
@every_fit
def test_constant_and_empty_columns(n_classes, params):
    table = make_table(0, 100, n_classes, levels=(1, 1), numbers=(1,))
    table |= {"empty": [None] * 100, "once": [None] * 99 + ["here"]}
    assert np.ptp(sound_answers(table, params)[:99], axis=0) == approx(0)


@both_algorithms
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_unit_of_weights_changes_no_default_model(params, n_classes, scale):
    table = make_table(1, 300, n_classes, levels=(3, 60), missing=0.1)
    scaled = {**table, "w": [weight * scale for weight in table["w"]]}
    assert sound_answers(scaled, params) == approx(sound_answers(table, params), abs=1e-6)


@both_algorithms
@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_unit_of_the_target_changes_no_default_model(params, scale):
    table = make_table(1, 300, 0, levels=(3, 60), missing=0.1)
    scaled = {**table, "y": [value * scale for value in table["y"]]}
    assert sound_answers(scaled, params) / scale == approx(sound_answers(table, params), abs=1e-6)


@every_task
@every_fit
def test_weights_that_differ_by_thirty_orders(n_classes, params):
    table = make_table(2, 300, n_classes, missing=0.1)
    table["w"] = (10 ** np.random.default_rng(0).uniform(-15, 15, 300)).tolist()
    found = sound_answers(table, {**params, "min_samples_leaf": 0})
    assert np.abs(found).max() < 100


@both_algorithms
@pytest.mark.parametrize("column", ["w", "y"])
@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e99, 1e200, 1.7e308])
def test_numbers_at_the_ends_of_the_range_work_or_are_refused(params, column, size):
    table = make_table(3, 100, 0)
    table[column] = (size * np.random.default_rng(0).uniform(0.5, 1, 100)).tolist()
    try:
        sound_answers(table, params)
    except cattree.InputError as error:
        assert f'"{column}"' in str(error) or f"'{column}'" in str(error)


@every_task
@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 1e-9},
        {"subsample": 0.01},
        {"colsample": 1e-9},
        {"learning_rate": 1, "l2": 0, "min_samples_leaf": 0, "max_leaves": None, "n_trees": 60},
        {"l2": 1e300},
        {"n_trees": 1},
    ],
)
def test_boosting_at_the_ends_of_its_options(n_classes, params):
    found = sound_answers(make_table(4, 150, n_classes, missing=0.1), {**FEW_TREES, **params})
    assert np.abs(found).max() < 100


@every_task
@both_algorithms
@pytest.mark.parametrize(
    "limit", [{"max_depth": 0}, {"max_leaves": 1}, {"min_samples_leaf": 1e300}, {"min_gain": 1e300}]
)
def test_a_limit_that_allows_no_split(n_classes, params, limit):
    table = make_table(5, 100, n_classes)
    assert count_leaves(fit(table, {**params, **limit})) == 1
    assert np.ptp(sound_answers(table, {**params, **limit}), axis=0) == approx(0)


@every_fit
@pytest.mark.parametrize("fraction", [1e-9, 0.999])
def test_a_validation_fraction_at_its_ends(params, fraction):
    sound_answers(make_table(6, 100), {**params, "validation_fraction": fraction})


@pytest.mark.parametrize(
    "params",
    [{"max_depth": 3, "smoothing": 0, "pruning": "none"}, {**FEW_TREES, "n_trees": 3}],
    ids=list(ALGORITHMS),
)
def test_a_thousand_classes(params):
    y = np.arange(2000) % 1000
    table = {"c0": labels(y % 40), "x0": (y // 40).tolist(), "y": labels(y, "k")}
    assert sound_answers(table, params)[np.arange(2000), y].mean() > 1 / 1000


def test_a_tree_thousands_of_levels_deep():
    table = {"x0": list(range(1500)), "y": ["even", "odd"] * 750}
    params = {"smoothing": 0, "min_samples_leaf": 0, "max_bins": 1500, "validation_fraction": 0}
    found = sound_answers(table, {**params, "pruning": "none", "max_depth": None})
    assert found[:, 1].tolist() == [0, 1] * 750
